//===- Prologue.h - Row statistics from a GEMM's own operand ----*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_PLANNING_PROLOGUE_H
#define GPUFUSE_LIB_FUSION_PLANNING_PROLOGUE_H

#include "Planning/GraphPlan.h"

namespace gpufuse::fusion {

/// For a contraction whose row scale was deferred, a kernel that loads the raw
/// tensor as its left operand, and derives from each element both the value to
/// multiply and the statistics, in the order of `gemm.statistics`. Nothing if
/// they need more than that one tensor and vectors along k.
std::optional<Kernel> matchPrologue(GraphPlan &plan, const Node &gemm);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_PLANNING_PROLOGUE_H
