//===- Indexing.h - Index expressions and sizes in the IR -------*- C++ -*-===//
//
// The IR stores an index expression as an affine map (b, m, n, k)[s0, ...] with
// one result, and a size as such a map that uses no dimension.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_DIALECT_INDEXING_H
#define GPUFUSE_DIALECT_INDEXING_H

#include "gpufuse/Dialect/IndexExpr.h"
#include "mlir/IR/AffineMap.h"

namespace mlir {
class Operation;
} // namespace mlir

namespace gpufuse {

/// Converts `expr`, given the value of each of its dimensions. Fails if it
/// multiplies two coordinates, or divides by anything but a positive size.
std::optional<IndexExpr> convertAffineExpr(mlir::AffineExpr expr,
                                           llvm::ArrayRef<IndexExpr> dims);

/// These two take the maps of verified ops.
IndexExpr toIndexExpr(mlir::AffineMap map, const Domain &domain);
Size toSize(mlir::AffineMap map);

mlir::AffineExpr toAffineExpr(const IndexExpr &expr,
                              mlir::MLIRContext *context);
mlir::AffineMap toAffineMap(mlir::AffineExpr expr);
mlir::AffineMap toAffineMap(const IndexExpr &expr, mlir::MLIRContext *context);

/// The extents at `op`, which lies within a kernel. Outside a section there is
/// one column, and with no GEMM the depth is 1.
Domain getDomain(mlir::Operation *op);

} // namespace gpufuse

#endif // GPUFUSE_DIALECT_INDEXING_H
