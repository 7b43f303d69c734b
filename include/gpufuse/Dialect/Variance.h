//===- Variance.h - Which coordinates a value depends on --------*- C++ -*-===//

#ifndef GPUFUSE_DIALECT_VARIANCE_H
#define GPUFUSE_DIALECT_VARIANCE_H

#include "gpufuse/Dialect/IndexExpr.h"
#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"

namespace gpufuse {

/// Whether a value may change along each axis.
using Variance = PerAxis<bool>;

/// Finds the variance of every scalar in a kernel's operands and sections, so
/// that a value is computed once per row, once per column or once in all.
class VarianceAnalysis {
public:
  /// Takes a kernel, or a section of one with no GEMM. With `coordinates`, the
  /// axes are those in whose terms it gives the section's.
  explicit VarianceAnalysis(mlir::Operation *root,
                            const PerAxis<IndexExpr> *coordinates = nullptr);

  Variance lookup(mlir::Value value) const { return variances.lookup(value); }

private:
  llvm::DenseMap<mlir::Value, Variance> variances;
};

} // namespace gpufuse

#endif // GPUFUSE_DIALECT_VARIANCE_H
