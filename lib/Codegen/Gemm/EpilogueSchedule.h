//===- EpilogueSchedule.h - A section as passes over a tile -----*- C++ -*-===//
//
// A reduction or shuffle needs its input at other columns, so it cuts a scalar
// program into passes. Row values are computed between them. For LayerNorm:
//
//     pass 0   h = acc + bias          keeps h     sums h
//     rows 1   mean = sum / N
//     pass 1   d = h - mean            keeps d     sums d * d
//     rows 2   r = rsqrt(sum / N)
//     pass 2   stores d * r
//
// A value is computed in the first pass that needs it. If a later one needs it
// too, it is kept in registers when it comes from an accumulator, whose place
// it takes, and is otherwise computed again.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_CODEGEN_GEMM_EPILOGUESCHEDULE_H
#define GPUFUSE_CODEGEN_GEMM_EPILOGUESCHEDULE_H

#include "gpufuse/Dialect/Ops.h"

namespace gpufuse {

/// How often a thread computes a value.
enum class Scope : uint8_t { Tile, Row, Element };

class EpilogueSchedule {
public:
  /// Each list is in the order of the section.
  struct Pass {
    /// The ops of row scope, and the stores of rows, that come before the pass.
    llvm::SmallVector<mlir::Operation *> rowOps;
    /// The ops whose results it computes for each element.
    llvm::SmallVector<mlir::Operation *> ops;
    /// The stores, partials, reductions and shuffles whose input it supplies.
    llvm::SmallVector<mlir::Operation *> sinks;
    llvm::SmallVector<mlir::Value> kept;
  };

  explicit EpilogueSchedule(SectionOp section);

  Scope getScope(mlir::Value value) const { return lookup(value).scope; }
  /// Whether anything but the row ops beside its own needs a row value.
  bool outlivesRowOps(mlir::Value value) const;
  /// The value that a sink consumes. A store rounds its fragments itself.
  static mlir::Value getInput(mlir::Operation *sink);

  /// The ops of tile scope.
  llvm::SmallVector<mlir::Operation *> tileOps;
  llvm::SmallVector<Pass, 1> passes;

private:
  struct Facts {
    /// The default is that of a row statistic, which comes from outside.
    Scope scope = Scope::Row;
    /// The first pass that can use it.
    unsigned pass = 0;
    bool comesFromAccumulator = false;
  };

  Facts lookup(mlir::Value value) const { return facts.lookup(value); }
  Facts analyze(mlir::Operation *op) const;
  Pass &getPass(unsigned number);
  void place(mlir::Operation *op);
  void require(mlir::Value value, unsigned pass);

  llvm::DenseMap<mlir::Value, Facts> facts;
  /// The latest pass that computes a value.
  llvm::DenseMap<mlir::Value, unsigned> computedIn;
};

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_GEMM_EPILOGUESCHEDULE_H
