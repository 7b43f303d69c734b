//===- Approximate.h - Fast math where a rounding hides it ------*- C++ -*-===//

#ifndef GPUFUSE_CODEGEN_APPROXIMATE_H
#define GPUFUSE_CODEGEN_APPROXIMATE_H

#include "gpufuse/Dialect/Ops.h"

namespace gpufuse {

/// Marks an op that is emitted as a call into device/FastMath.cuh. Holds that
/// call, with $0 and $1 for the operands.
inline constexpr llvm::StringLiteral kApproximationAttrName =
    "gpufuse.approximation";

/// Rewrites the math of `copy`, a clone of `original`, into forms that are
/// shorter and cancel less, and marks each op that may be approximated. The
/// original tells how its partials are used. Returns whether any op is marked.
bool approximateMath(KernelOp copy, KernelOp original);

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_APPROXIMATE_H
