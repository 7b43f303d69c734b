//===- Distributions.h - Random values that suit an argument ----*- C++ -*-===//

#ifndef GPUFUSE_LIB_COMPILER_DISTRIBUTIONS_H
#define GPUFUSE_LIB_COMPILER_DISTRIBUTIONS_H

#include "gpufuse/Runtime/RandomArguments.h"

#include "mlir/IR/Value.h"

namespace gpufuse {

/// Looks at how kernels use a tensor. A weight is scaled by its depth, so that
/// values keep their size through many layers. An index stays within its table,
/// and a lone number, or what goes under a root, a logarithm or a fraction bar,
/// is positive.
Distribution chooseDistribution(mlir::Value tensor);

} // namespace gpufuse

#endif // GPUFUSE_LIB_COMPILER_DISTRIBUTIONS_H
