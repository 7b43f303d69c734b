//===- Recompute.h - Store less, and compute it again -----------*- C++ -*-===//
//
// Autograd keeps whatever its formulas mention: for a SiLU, the input, its
// sigmoid and that one's slope. The backward epilogue loads the input anyway,
// and the rest are a few instructions away from that.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_LIB_FUSION_PLANNING_RECOMPUTE_H
#define GPUFUSE_LIB_FUSION_PLANNING_RECOMPUTE_H

#include "Decisions.h"
#include "Planning/GraphPlan.h"

namespace gpufuse::fusion {

/// Marks the nodes of `graph` that `plan`, which was made from it, stores only
/// for kernels that load all that they are computed from. Returns whether there
/// were any.
bool markRecomputed(Graph &graph, const GraphPlan &plan, Decisions &decisions);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_PLANNING_RECOMPUTE_H
