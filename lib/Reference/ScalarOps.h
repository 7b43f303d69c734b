//===- ScalarOps.h - What arith and math ops mean ---------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_REFERENCE_SCALAROPS_H
#define GPUFUSE_LIB_REFERENCE_SCALAROPS_H

#include "Number.h"
#include "mlir/IR/Operation.h"

#include <functional>

namespace gpufuse::reference {

/// Takes up to three operands and ignores the rest.
using ScalarFunction = std::function<Number(Number, Number, Number)>;

/// What `op` does to one element, or null if it is no arithmetic op.
/// `isCorrelated` says whether its operands' errors have a common cause.
ScalarFunction getScalarFunction(mlir::Operation *op, const Contract &contract,
                                 bool isCorrelated);

/// An integer or float attribute as an exact number.
Number toNumber(mlir::Attribute scalar);

} // namespace gpufuse::reference

#endif // GPUFUSE_LIB_REFERENCE_SCALAROPS_H
