//===- RowPasses.h - The order of a kernel with no GEMM ---------*- C++ -*-===//
//
// A reduction ends a pass over the row. LayerNorm takes three: the sum, the sum
// of squared distances from the mean, and the result. Between passes come the
// values that a whole row shares.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_CODEGEN_ROWPASSES_H
#define GPUFUSE_CODEGEN_ROWPASSES_H

#include "gpufuse/Dialect/Ops.h"
#include "gpufuse/Dialect/Variance.h"
#include "llvm/ADT/DenseSet.h"

namespace gpufuse {

/// Each list is in the order of the section, and holds no constants.
struct RowPass {
  /// Ops that do not vary with the column, and need no later pass.
  llvm::SmallVector<mlir::Operation *> rowOps;
  /// Then what is done for each element: first loads and gathers, which fetch
  /// a whole tile at once.
  llvm::SmallVector<mlir::Operation *> loads;
  llvm::SmallVector<mlir::Operation *> elementOps;
  llvm::SmallVector<StoreOp> stores;
  /// Reductions and folds.
  llvm::SmallVector<mlir::Operation *> reductions;

  bool visitsElements() const { return !stores.empty() || !reductions.empty(); }
};

struct RowPasses {
  llvm::SmallVector<RowPass, 3> passes;
  /// Those whose offset leaves out the column. They come last.
  llvm::SmallVector<StoreOp> rowStores;
  /// Values that one pass computes for each element and a later one uses.
  llvm::DenseSet<mlir::Value> held;
};

/// The ops for each element between a gather's offset and the loads and gathers
/// before it. The gather computes them itself.
llvm::SmallVector<mlir::Operation *>
getOffsetOps(GatherOp gather, const VarianceAnalysis &variance);

/// If the row is `resident` in registers, nothing is loaded or computed twice.
/// Otherwise each pass starts again from memory.
RowPasses planRowPasses(SectionOp section, const VarianceAnalysis &variance,
                        bool resident);

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_ROWPASSES_H
