//===- Passes.cpp - Passes on kernel ops ----------------------------------===//

#include "gpufuse/Dialect/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace gpufuse {

#define GEN_PASS_DEF_EXPANDMATHPASS
#define GEN_PASS_DEF_APPROXIMATEMATHPASS
#define GEN_PASS_DEF_LOWERTOLINALGPASS
#include "gpufuse/Dialect/Passes.h.inc"

namespace {

struct ExpandMath : impl::ExpandMathPassBase<ExpandMath> {
  void runOnOperation() override {
    llvm::for_each(getOperation().getOps<KernelOp>(), expandMath);
  }
};

struct ApproximateMath : impl::ApproximateMathPassBase<ApproximateMath> {
  void runOnOperation() override {
    llvm::for_each(getOperation().getOps<KernelOp>(), approximateMath);
  }
};

struct LowerToLinalg : impl::LowerToLinalgPassBase<LowerToLinalg> {
  void runOnOperation() override {
    if (failed(lowerToLinalg(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace gpufuse
