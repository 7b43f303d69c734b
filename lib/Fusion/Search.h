//===- Search.h - Which plan pays -------------------------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_SEARCH_H
#define GPUFUSE_LIB_FUSION_SEARCH_H

#include "Graph.h"
#include "ShapeInference.h"
#include "gpufuse/Fusion/Fusion.h"

namespace gpufuse::fusion {

/// Starts from the default of every decision, changes one at a time, and keeps
/// each change that the cost model prefers. Returns those changes together with
/// the forced choices. Equal layers share their decisions, so the number of
/// plans tried does not grow with the depth of a model.
FusionChoices searchChoices(const Graph &graph, const ShapeInference &shapes,
                            const FusionOptions &options);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_SEARCH_H
