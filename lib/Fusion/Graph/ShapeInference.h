//===- ShapeInference.h - Which dynamic dimensions are equal ----*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_GRAPH_SHAPEINFERENCE_H
#define GPUFUSE_LIB_FUSION_GRAPH_SHAPEINFERENCE_H

#include "gpufuse/Dialect/Shapes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gpufuse::fusion {

/// The shapes of a function's tensors in terms of the fewest symbols. Every
/// dynamic dimension starts as an unknown of its own, and each op that needs
/// two extents to be equal, or a reshape that multiplies some, removes one.
class ShapeInference {
public:
  /// A symbol is this dimension of an argument, divided by `factor`.
  struct Source {
    mlir::BlockArgument argument;
    unsigned dimension;
    int64_t factor;
  };

  /// Fails with a diagnostic. The function has one block.
  static mlir::FailureOr<ShapeInference> run(mlir::func::FuncOp function);

  /// Nothing if an extent does not follow from the arguments' shapes.
  std::optional<Shape> lookup(mlir::Value tensor) const;
  llvm::ArrayRef<Source> getSymbols() const { return symbols; }
  /// Writes the shapes of the dynamic arguments and results on the function.
  void annotate(mlir::func::FuncOp function) const;

private:
  llvm::SmallVector<Source> symbols;
  llvm::DenseMap<mlir::Value, Shape> dynamicShapes;
};

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_GRAPH_SHAPEINFERENCE_H
