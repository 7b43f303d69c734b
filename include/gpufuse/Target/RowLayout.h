//===- RowLayout.h - Threads of a kernel with no GEMM -----------*- C++ -*-===//
//
// A block covers `tile_m` rows and, in one step, `tile_n` columns. Its threads
// form a grid, and each holds a small patch of neighbouring elements, repeated
// along the columns. Four threads A to D with 1x2 patches cover a 2x8 tile so:
//
//     A A B B A A B B
//     C C D D C C D D
//
// A patch is one vector long along each axis on which some operand is
// contiguous. For a transpose that is both axes: a thread loads an 8x8 patch by
// columns and stores it by rows, and no element changes threads. Only an
// operand too poorly aligned for that is turned round in shared memory.
//
// Without reductions, the tiles of a row go to different blocks. With them, a
// block takes whole rows. It keeps a row in registers if `tile_n` spans it, and
// otherwise reads it once for each reduction that needs the one before.
// `split_k` blocks share the first such pass, and the last to finish goes on.
//
// If it leaves partials over the rows, a block takes a band of `raster` row
// tiles in turn, so that there are few partials.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_TARGET_ROWLAYOUT_H
#define GPUFUSE_TARGET_ROWLAYOUT_H

#include "gpufuse/Target/Gpu.h"
#include "gpufuse/Target/KernelConfig.h"
#include "gpufuse/Target/KernelSummary.h"

namespace gpufuse {

/// A load across the lanes is staged if its vectors have fewer bytes than this.
constexpr int kMinUnstagedBytes = 8;

/// Every count but `repeats` and `blocks` is a power of two.
struct RowLayout {
  /// The grid of threads.
  int threadsM = 1;
  int threadsN = 1;
  /// The elements of a patch, and how many patches a thread holds.
  int vectorM = 1;
  int vectorN = 1;
  int repeats = 1;
  /// Whether neighbouring lanes hold neighbouring rows, and not columns.
  bool rowsFastest = false;
  /// The shared memory for turning operands round, or 0 if none is.
  int stagingBytes = 0;
  /// The row tiles that a block takes in turn.
  int bandTiles = 1;
  /// At the summary's sizes.
  int64_t blocks = 0;

  /// The bits of a lane's number that tell the threads of one row apart.
  int getLaneBitsOfRow() const;
  int getWarpsPerRow() const;
};

/// These three take a legal configuration. The layout and the exchange are
/// those of a kernel with one section, or of one of its parts.
RowLayout getRowLayout(const KernelSummary &kernel, const KernelConfig &config);
BlockResources getRowResources(const KernelSummary &kernel,
                               const KernelConfig &config);
/// The shared memory through which the warps of a row merge one reduction. A
/// kernel has two such buffers.
int getRowExchangeBytes(const KernelSummary &kernel,
                        const KernelConfig &config);

absl::Status checkRowConfig(const KernelSummary &kernel,
                            const KernelConfig &config, Arch arch);

/// Legal configurations: a best guess, then its neighbours.
std::vector<KernelConfig> enumerateRowConfigs(const KernelSummary &kernel,
                                              const Gpu &gpu);

} // namespace gpufuse

#endif // GPUFUSE_TARGET_ROWLAYOUT_H
