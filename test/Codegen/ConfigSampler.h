//===- ConfigSampler.h - Legal configurations, drawn at random --*- C++ -*-===//

#ifndef GPUFUSE_TEST_CODEGEN_CONFIGSAMPLER_H
#define GPUFUSE_TEST_CODEGEN_CONFIGSAMPLER_H

#include "gpufuse/Target/Legality.h"

namespace gpufuse {

/// Some thousands of configurations that are legal for all of `kernels`: every
/// shape of tile and warps, with the other knobs at random. Many are ones that
/// `enumerateConfigs` would never propose.
std::vector<KernelConfig> drawConfigs(std::span<const KernelSummary> kernels,
                                      Arch arch, uint32_t seed);

/// Picks from `pool` until each pair of knob values that occurs in it, the
/// schedule included, occurs in a pick, or until there are `limit` picks.
std::vector<KernelConfig> coverPairs(std::span<const KernelConfig> pool,
                                     size_t limit = SIZE_MAX);

} // namespace gpufuse

#endif // GPUFUSE_TEST_CODEGEN_CONFIGSAMPLER_H
