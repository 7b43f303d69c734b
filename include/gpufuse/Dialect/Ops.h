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

/// How many values `gpufuse.combine` gives for this kind.
inline unsigned getNumCombinedValues(ReduceKind kind) {
  return kind == ReduceKind::ExpSum || kind == ReduceKind::Moments ? 2 : 1;
}

} // namespace gpufuse

#endif // GPUFUSE_DIALECT_OPS_H
