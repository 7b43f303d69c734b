//===- ScalarProgram.h - An interpreter for scalar regions ------*- C++ -*-===//

#ifndef GPUFUSE_LIB_REFERENCE_SCALARPROGRAM_H
#define GPUFUSE_LIB_REFERENCE_SCALARPROGRAM_H

#include "Scope.h"
#include "mlir/IR/AffineExpr.h"

#include <deque>

namespace gpufuse::reference {

/// Scalar ops, translated once into steps over registers and then run for each
/// element. A value from outside is computed when the first op uses it. Within
/// a region, a tensor of rank 0 is a scalar.
class ScalarProgram {
public:
  /// `scope` is used only while ops are added.
  explicit ScalarProgram(const Scope &scope) : scope(scope) {}

  /// Gives `value` a register for the caller to fill before each run.
  Number *addInput(mlir::Value value, const Origins &origins = {});
  void addAlias(mlir::Value value, Number *reg) { registers[value] = reg; }
  absl::Status addOp(mlir::Operation *op);
  /// Adds all ops but the terminator, and returns the registers of its
  /// operands.
  absl::StatusOr<llvm::SmallVector<Number *>> addBlock(mlir::Block &block);

  absl::StatusOr<Number *> getRegister(mlir::Value value);
  Origins getOrigins(Number *reg) const { return origins.lookup(reg); }
  size_t getNumSteps() const { return steps.size(); }

  /// A tensor.extract may miss.
  void run() const { run(steps); }

  /// What linalg.index reads.
  Shape loopIndices;

private:
  using Steps = std::vector<std::function<void()>>;
  using Registers = llvm::SmallVector<Number *>;

  static void run(const Steps &steps) {
    for (const std::function<void()> &step : steps)
      step();
  }

  absl::StatusOr<Registers> getRegisters(mlir::ValueRange values);
  /// The register of a value that is computed from `operands`.
  Number *addResult(mlir::Value value, llvm::ArrayRef<Number *> operands);
  absl::Status addArithmetic(mlir::Operation *op);
  absl::Status addAffineApply(mlir::Operation *op);
  absl::Status addExtract(mlir::Operation *op);
  absl::Status addDim(mlir::Operation *op);
  absl::Status addIf(mlir::Operation *op);
  absl::Status addCall(mlir::Operation *op);

  const Scope &scope;
  int callDepth = 0;
  Steps steps;
  /// A deque never moves its elements.
  std::deque<Number> storage;
  llvm::DenseMap<mlir::Value, Number *> registers;
  llvm::DenseMap<Number *, Origins> origins;
};

/// `operands` are the dimensions and then the symbols. Dividing by a number
/// that is not positive gives 0.
int64_t evaluateAffine(mlir::AffineExpr expr, Index operands, unsigned numDims);

} // namespace gpufuse::reference

#endif // GPUFUSE_LIB_REFERENCE_SCALARPROGRAM_H
