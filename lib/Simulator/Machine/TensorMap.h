//===- TensorMap.h - What the simulator keeps in a CUtensorMap --*- C++ -*-===//

#ifndef GPUFUSE_SIMULATOR_MACHINE_TENSORMAP_H
#define GPUFUSE_SIMULATOR_MACHINE_TENSORMAP_H

#include "Ptx/Syntax.h"

namespace gpufuse::sim {

/// XORs the index of each 16-byte chunk with that of its 128-byte line.
///
/// With a span of 64 bytes, chunks 0 1 2 3 of line 0 stay in place, and those
/// of line 1 go to 1 0 3 2. A span of 16 is no swizzle. It depends only on the
/// shared address, so TMA and wgmma agree wherever a tile starts.
constexpr uint32_t swizzle(uint32_t address, uint32_t spanBytes) {
  return address ^ (address >> 3 & (spanBytes - 1) & ~15u);
}

struct TensorMap {
  static constexpr uint64_t kMagic = 0x70616D2D726F736E;
  static constexpr unsigned kMaxRank = 5;
  static constexpr unsigned kAlignment = 64;

  uint64_t address;
  /// CUTLASS clears a bit of this word to work round a bug in some drivers.
  uint64_t unused;
  uint64_t magic;
  std::array<uint64_t, kMaxRank> sizes;
  /// In bytes, from the second dimension.
  std::array<uint64_t, kMaxRank - 1> strides;
  std::array<uint16_t, kMaxRank> box;
  std::array<uint8_t, kMaxRank> steps;
  uint8_t rank;
  uint8_t swizzleSpan;
  bool fillsWithNaN;
  ptx::Type type;
};

static_assert(sizeof(TensorMap) <= 128);

} // namespace gpufuse::sim

#endif // GPUFUSE_SIMULATOR_MACHINE_TENSORMAP_H
