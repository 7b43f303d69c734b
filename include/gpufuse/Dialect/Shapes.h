//===- Shapes.h - Symbolic shapes of a fused function -----------*- C++ -*-===//
//
// A function's dynamic sizes are numbered once, and each of its kernels takes
// all of them in that order. An argument or result with a dynamic dimension
// carries its shape in terms of them:
//
//     %x: tensor<?x64xf16> {gpufuse.shape = affine_map<()[s0] -> (s0, 64)>}
//
// On the arguments of an input, the attribute states which extents are equal.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_DIALECT_SHAPES_H
#define GPUFUSE_DIALECT_SHAPES_H

#include "gpufuse/Support/Size.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace gpufuse {

using Shape = llvm::SmallVector<Size, 4>;

inline constexpr llvm::StringLiteral kShapeAttrName = "gpufuse.shape";
/// On an argument or result of bytes, the four-bit type that callers see.
inline constexpr llvm::StringLiteral kPackedAttrName = "gpufuse.packed";

/// These fail, with no diagnostic, for a type that is not a ranked tensor and
/// for a dynamic one with no well-formed attribute.
std::optional<Shape> getArgumentShape(mlir::FunctionOpInterface function,
                                      unsigned position);
std::optional<Shape> getResultShape(mlir::FunctionOpInterface function,
                                    unsigned position);

mlir::AffineMapAttr getShapeAttr(llvm::ArrayRef<Size> shape,
                                 unsigned numSymbols,
                                 mlir::MLIRContext *context);

Size getNumElements(llvm::ArrayRef<Size> shape);

/// The number of elements of a tensor that a verified kernel writes.
Size getNumElements(mlir::OpResult kernelResult);

} // namespace gpufuse

#endif // GPUFUSE_DIALECT_SHAPES_H
