//===- LowerToLinalg.td - Kernels back to upstream ops -----*- tablegen -*-===//

#ifndef GPUFUSE_FUSION_LOWERTOLINALG_TD
#define GPUFUSE_FUSION_LOWERTOLINALG_TD

include "mlir/Pass/PassBase.td"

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
}

#endif // GPUFUSE_FUSION_LOWERTOLINALG_TD
