//===- Compiler.h - From a source to a program ------------------*- C++ -*-===//

#ifndef GPUFUSE_COMPILER_COMPILER_H
#define GPUFUSE_COMPILER_COMPILER_H

#include "gpufuse/Compiler/Source.h"
#include "gpufuse/Runtime/Program.h"

namespace gpufuse {

/// Fuses, configures and compiles a plan for each target and bucket. The same
/// source, options and tuning cache give the same program. Thread-safe.
absl::StatusOr<Program> compile(const Source &source,
                                const CompileOptions &options);

enum class ReportFormat : uint8_t { Text, Json };

/// Describes the plan for the first target, and why each op was or was not
/// fused. Of several buckets it takes the last. Nothing is compiled.
absl::StatusOr<std::string> explain(const Source &source,
                                    const CompileOptions &options,
                                    ReportFormat format);

} // namespace gpufuse

#endif // GPUFUSE_COMPILER_COMPILER_H
