//===- Alignment.h - Running a node over a section's points -----*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_PLANNING_ALIGNMENT_H
#define GPUFUSE_LIB_FUSION_PLANNING_ALIGNMENT_H

#include "Planning/GraphPlan.h"

namespace gpufuse::fusion {

/// Given that `reader` has the Read `anchor` of a node with a home, finds
/// values for the reader's `m` and `n` as functions of that home's (b, m, n)
/// that visit every point of the reader once. At those, the anchor reads
/// exactly what is held or, as in RoPE, an element near it. The columns that a
/// reader packs into one word all visit that word.
std::optional<PerAxis<IndexExpr>>
align(const GraphPlan &plan, const Node &reader, const Scalar *anchor);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_PLANNING_ALIGNMENT_H
