//===- Thrift.h - Fitting a plan into --max-workspace -----------*- C++ -*-===//

#ifndef GPUFUSE_LIB_COMPILER_THRIFT_H
#define GPUFUSE_LIB_COMPILER_THRIFT_H

#include "Configurator.h"

#include "gpufuse/Fusion/Fusion.h"

namespace gpufuse {

/// What a plan gives up to need less workspace.
struct Thrift {
  /// It fuses all that it can, and splits no sum between blocks.
  bool isLean = false;
  std::optional<PieceLimit> pieces;
};

mlir::FailureOr<PlannedFunction> planFunction(mlir::func::FuncOp function,
                                              const CompileOptions &options,
                                              const Gpu &gpu,
                                              std::span<const int64_t> symbols,
                                              const Thrift &thrift);

/// The least thrift under which the plan fits. If none will do, the error gives
/// the least workspace that would. It leaves `function` as it is.
mlir::FailureOr<Thrift> findThrift(mlir::func::FuncOp function,
                                   const CompileOptions &options,
                                   const Gpu &gpu,
                                   std::span<const int64_t> symbols);

} // namespace gpufuse

#endif // GPUFUSE_LIB_COMPILER_THRIFT_H
