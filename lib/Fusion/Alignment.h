//===- Alignment.h - Running a node over a section's points -----*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_ALIGNMENT_H
#define GPUFUSE_LIB_FUSION_ALIGNMENT_H

#include "Plan.h"

namespace gpufuse::fusion {

/// Given that `reader` has the Read `anchor` of a node with a home, proposes
/// values for the reader's `m` and `n` as functions of that home's (b, m, n).
/// Each proposal visits every point of the reader once. The first makes the
/// anchor read exactly what is held. The second, for a pointwise reader of the
/// same size, gives it the same placement, and so suits one that reads other
/// columns of the row.
SmallVector<PerAxis<IndexExpr>, 2>
proposeAlignments(const Plan &plan, const Node &reader, const Scalar *anchor);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_ALIGNMENT_H
