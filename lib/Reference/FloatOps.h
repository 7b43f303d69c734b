//===- FloatOps.h - Float arithmetic that follows its error -----*- C++ -*-===//

#ifndef GPUFUSE_LIB_REFERENCE_FLOATOPS_H
#define GPUFUSE_LIB_REFERENCE_FLOATOPS_H

#include "ScalarOps.h"

namespace gpufuse::reference {

/// The op called `name`, if it takes and gives floats. Otherwise null.
ScalarFunction getFloatFunction(llvm::StringRef name, const Rounding &rounding,
                                bool isCorrelated);

/// Applies a function such as floor. A step is taken whole or not at all, so
/// its sigma is that of a choice.
Number applyStep(double (*f)(double), Number x);

} // namespace gpufuse::reference

#endif // GPUFUSE_LIB_REFERENCE_FLOATOPS_H
