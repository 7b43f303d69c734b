//===- Pipeline.h - The compiler's front half as passes ---------*- C++ -*-===//

#ifndef GPUFUSE_COMPILER_PIPELINE_H
#define GPUFUSE_COMPILER_PIPELINE_H

namespace gpufuse {

/// Registers `--gpufuse-plan`, which fuses and configures each function, and
/// `--gpufuse-pipeline`, which imports first. Their options are those of the
/// command line.
void registerPipeline();

} // namespace gpufuse

#endif // GPUFUSE_COMPILER_PIPELINE_H
