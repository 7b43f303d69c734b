//===- GraphBuilder.h - From an imported function to a graph ----*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_GRAPH_GRAPHBUILDER_H
#define GPUFUSE_LIB_FUSION_GRAPH_GRAPHBUILDER_H

#include "Graph/Graph.h"
#include "Graph/ShapeInference.h"

namespace gpufuse::fusion {

/// Changes nothing in the function but the refusal attributes of the ops that
/// stay.
Graph buildGraph(func::FuncOp function, const ShapeInference &shapes,
                 ScalarPool &pool, Numerics numerics);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_GRAPH_GRAPHBUILDER_H
