//===- Passes.td - Passes on kernel ops --------------------*- tablegen -*-===//

#ifndef GPUFUSE_DIALECT_PASSES_TD
#define GPUFUSE_DIALECT_PASSES_TD

include "mlir/Pass/PassBase.td"

def ExpandMathPass : Pass<"gpufuse-expand-math", "::mlir::func::FuncOp"> {
  let summary = "Rewrite the scalar ops of kernels that are no single expression";
  let description = [{
    Splits each op with two results, and turns the constant powers -1 and 1 to 4
    into quotients and products. No accuracy is lost.
  }];
  let dependentDialects = ["::mlir::math::MathDialect"];
}

def ApproximateMathPass
    : Pass<"gpufuse-approximate-math", "::mlir::func::FuncOp"> {
  let summary = "Use fast math in kernels where a rounding hides it";
  let description = [{
    Works out how accurate each value has to be, rewrites those that may have an
    error into forms that are shorter and cancel less, and gives each op that may
    be approximated the attribute `gpufuse.approximation`. [Math
    functions](math.md) lists the rewrites and their errors.

    The compiler runs this pass and `--gpufuse-expand-math` on a plan before it
    prices and emits it. `--gpufuse-pipeline` leaves them out of its output, so
    that stored IR does not depend on which approximations a release has.
  }];
  let dependentDialects = ["::mlir::math::MathDialect"];
}

def LowerToLinalgPass : Pass<"gpufuse-lower-to-linalg", "::mlir::func::FuncOp"> {
  let summary = "Turn kernel ops back into linalg, tensor and arith";
  let description = [{
    Each accumulator, reduction and result of a `gpufuse.kernel` becomes one
    `linalg.generic`, which holds the scalar ops that lead to it. An access that
    only permutes or broadcasts is an operand with an indexing map, and any other
    is a `tensor.extract`. Partials become tensors of finished slots.

    The output computes what the kernels say, so it keeps the numerics that
    fusion applied.
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect"];
}

#endif // GPUFUSE_DIALECT_PASSES_TD
