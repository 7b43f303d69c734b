//===- Check.h - Asking the reference ---------------------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_COMPILER_CHECK_H
#define GPUFUSE_LIB_COMPILER_CHECK_H

#include "SourceState.h"

namespace gpufuse {

/// Compares `results` with the float64 value of a function, which may hold
/// kernel ops.
absl::StatusOr<Verdict> checkFunction(Source::State &source,
                                      const OwnedFunction &function,
                                      std::span<const HostTensor> arguments,
                                      std::span<const HostTensor> results,
                                      const CompileOptions &options,
                                      int64_t workLimit);

} // namespace gpufuse

#endif // GPUFUSE_LIB_COMPILER_CHECK_H
