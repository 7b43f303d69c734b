//===- KernelConfig.h - How a kernel is laid over the GPU -------*- C++ -*-===//
//
// A configuration never changes what a kernel computes, apart from the order of
// its sums. Its text form lists knobs by name:
//
//     schedule=pingpong,tile_m=128,tile_n=192,tile_k=64,stages=4,warps=8
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_TARGET_KERNELCONFIG_H
#define GPUFUSE_TARGET_KERNELCONFIG_H

#include "absl/status/statusor.h"

#include <compare>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpufuse {

enum class Schedule : uint8_t {
  /// A kernel with no GEMM. RowLayout.h says what its knobs mean.
  Rows,
#define GPUFUSE_MAIN_LOOP(Name, name, Folder) Name,
#include "gpufuse/Target/MainLoops.def"
};

std::string_view getName(Schedule schedule);

/// Knobs that a schedule does not use keep their defaults. Switches are 0 or 1.
struct KernelConfig {
  Schedule schedule = Schedule::Rows;
  int tileM = 0;
  /// Shared by a section's accumulators: with two, a tile of 256 covers 128 of
  /// the section's columns.
  int tileN = 0;
  int tileK = 0;
  int stages = 0;
  /// Those that compute. A loop may add some that only load.
  int warps = 0;
  /// How many of the warps lie side by side along the columns.
  int warpsN = 1;
  /// Blocks of a cluster along the rows and the columns. They share loads by
  /// multicast, and those along the columns share row reductions.
  int clusterM = 1;
  int clusterN = 1;
  int splitK = 1;
  /// Computes the transposed product, so that a tile may have under 64 rows.
  int swap = 0;
  /// Tiles are visited in bands of this many row tiles, column by column.
  int raster = 1;
  /// How many blocks an SM must be able to hold. This bounds the registers.
  int blocksPerSm = 1;
  /// Narrow results leave through shared memory, in whole lines.
  int staged = 0;
  /// TMA fetches the epilogue's full-tile operands during the main loop.
  int prefetch = 0;
  /// Programmatic dependent launch.
  int pdl = 0;

  int getClusterSize() const { return clusterM * clusterN; }
  /// Leaves out the knobs that have their defaults.
  std::string str() const;

  auto operator<=>(const KernelConfig &) const = default;
};

/// A numeric knob: every member of KernelConfig but the schedule.
struct Knob {
  /// As `--config` and replay files spell it, such as "tile_m".
  std::string_view name;
  int KernelConfig::*member;
};

std::span<const Knob> getKnobs();

/// Values for some of the knobs, as `--config` gives them.
struct PartialConfig {
  struct Setting {
    const Knob *knob;
    int value;
  };

  std::optional<Schedule> schedule;
  std::vector<Setting> settings;

  bool empty() const { return !schedule && settings.empty(); }
  std::optional<int> lookup(int KernelConfig::*member) const;
  /// Overwrites the knobs that are set here.
  KernelConfig applyTo(KernelConfig config) const;
  /// What is meant for one kind of kernel. Settings are for GEMMs unless the
  /// schedule is `rows`, except that `pdl` is for all.
  PartialConfig restrictTo(bool hasGemm) const;
  std::string str() const;
};

/// The error names the knob, and lists the known ones.
absl::StatusOr<PartialConfig> parsePartialConfig(std::string_view text);
/// The inverse of KernelConfig::str.
absl::StatusOr<KernelConfig> parseConfig(std::string_view text);

} // namespace gpufuse

#endif // GPUFUSE_TARGET_KERNELCONFIG_H
