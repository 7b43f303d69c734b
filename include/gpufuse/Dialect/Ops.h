//===- Ops.h - The gpufuse dialect ------------------------------*- C++ -*-===//

#ifndef GPUFUSE_DIALECT_OPS_H
#define GPUFUSE_DIALECT_OPS_H

#include "gpufuse/Dialect/Indexing.h"
#include "gpufuse/Support/ElementType.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "gpufuse/Dialect/Dialect.h.inc"
#include "gpufuse/Dialect/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "gpufuse/Dialect/Attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "gpufuse/Dialect/Types.h.inc"
#define GET_OP_CLASSES
#include "gpufuse/Dialect/Ops.h.inc"

namespace gpufuse {

/// How a scalar type, or a tensor's elements, lie in memory. Returns nothing
/// for a type that kernels cannot hold.
std::optional<ElementType> getStorageType(mlir::Type type);

/// Whether a GEMM takes operands of this element type, and of these two.
bool isTensorCoreType(mlir::Type type);
bool canMultiply(mlir::Type lhs, mlir::Type rhs);

/// Whether a main loop can address a GEMM operand whose axes are `free` and k:
/// the offset is linear in both, and contiguous along one.
bool isMatrixLayout(const IndexExpr &offset, Axis free);

/// How many values `gpufuse.combine` gives for this kind.
inline unsigned getNumCombinedValues(ReduceKind kind) {
  return kind >= ReduceKind::ExpSum ? 2 : 1;
}

} // namespace gpufuse

#endif // GPUFUSE_DIALECT_OPS_H
