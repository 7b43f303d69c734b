//===- PlanState.h - The IR behind a FusedPlan ------------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_COMPILER_PLANSTATE_H
#define GPUFUSE_LIB_COMPILER_PLANSTATE_H

#include "Configurator.h"
#include "SourceState.h"

namespace gpufuse {

struct FusedPlan::State {
  /// Declared first, since its context must outlive the IR below.
  Source source;
  CompileOptions options;
  const Gpu *gpu;
  std::vector<int64_t> symbols;
  OwnedFunction fused;
  std::vector<FusionChoice> choices;
  /// As in PlannedFunction.
  mlir::OwningOpRef<mlir::func::FuncOp> settled;
  std::vector<KernelOp> ops, settledOps;
};

} // namespace gpufuse

#endif // GPUFUSE_LIB_COMPILER_PLANSTATE_H
