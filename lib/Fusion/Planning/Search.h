//===- Search.h - Which plan pays -------------------------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_PLANNING_SEARCH_H
#define GPUFUSE_LIB_FUSION_PLANNING_SEARCH_H

#include "Decisions.h"
#include "Graph/Graph.h"
#include "Graph/ShapeInference.h"

namespace gpufuse::fusion {

/// Starts from the default of every decision, changes one at a time, and keeps
/// each change that the cost model prefers. Returns those changes together with
/// the forced choices. Equal layers share their decisions, so the number of
/// plans tried does not grow with the depth of a model.
Answers searchAnswers(const Graph &graph, const ShapeInference &shapes,
                      const FusionOptions &options);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_PLANNING_SEARCH_H
