//===- CacheKeys.h - Where a tuning cache keeps a choice --------*- C++ -*-===//

#ifndef GPUFUSE_LIB_COMPILER_CACHEKEYS_H
#define GPUFUSE_LIB_COMPILER_CACHEKEYS_H

#include "gpufuse/Compiler/Options.h"
#include "gpufuse/Dialect/Ops.h"
#include "gpufuse/TuningCache/Entry.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gpufuse {

/// The key of a kernel's configuration.
CacheKey getKernelKey(KernelOp kernel, const Gpu &gpu,
                      std::span<const int64_t> symbols);

/// The key of a function's PlanChoices. The function is imported, has its
/// shapes annotated and is not yet fused. Only `--fusion auto` has a plan to
/// look up, so the key leaves the mode out.
CacheKey getPlanKey(mlir::func::FuncOp function, const CompileOptions &options,
                    const Gpu &gpu, std::span<const int64_t> symbols);

} // namespace gpufuse

#endif // GPUFUSE_LIB_COMPILER_CACHEKEYS_H
