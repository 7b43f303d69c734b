//===- LowerToLinalg.h - Kernels back to upstream ops -----------*- C++ -*-===//

#ifndef GPUFUSE_FUSION_LOWERTOLINALG_H
#define GPUFUSE_FUSION_LOWERTOLINALG_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace gpufuse {

/// Replaces every kernel op of `function`. The linalg, tensor and math dialects
/// must be loaded. On failure there is a diagnostic, and the kernels remain.
mlir::LogicalResult lowerToLinalg(mlir::func::FuncOp function);

#define GEN_PASS_DECL
#include "gpufuse/Fusion/LowerToLinalg.h.inc"

inline void registerLowerToLinalgPass() {
  mlir::registerPass([] { return createLowerToLinalgPass(); });
}

} // namespace gpufuse

#endif // GPUFUSE_FUSION_LOWERTOLINALG_H
