//===- Sweep.h - Recorded timings, and searching them again -----*- C++ -*-===//
//
// A sweep is CSV with one row for each configuration of each problem:
//
//     gpu,dtype,m,n,k,tile_m,tile_n,tile_k,stages,warps,time_us
//     H100,bf16,1152,2048,10112,64,128,64,3,4,97.9
//
// The columns before `time_us` are knobs, and those after it counters.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_TUNER_SWEEP_H
#define GPUFUSE_TUNER_SWEEP_H

#include "gpufuse/Tuner/Search.h"
#include "gpufuse/TuningCache/Entry.h"

namespace gpufuse {

struct SweepRow {
  /// Its schedule is `Rows` if the sweep names none, as for another library.
  KernelConfig config;
  /// Nothing for a candidate that failed.
  std::optional<Measurement> measurement;

  /// The configuration as text, with no schedule if it has none.
  std::string getKnobs() const;
};

struct SweepProblem {
  /// As the file spells them.
  std::string gpu, dtype;
  int64_t m = 0, n = 0, k = 0;
  /// Tells apart kernels of one shape. May be empty.
  std::string kernel;
  std::vector<SweepRow> rows;
};

/// Problems come in the order of their first rows. `path` is for messages.
absl::StatusOr<std::vector<SweepProblem>> parseSweep(std::string_view text,
                                                     const std::string &path);
std::string writeSweep(std::span<const SweepProblem> problems);

/// The card that a sweep's `gpu` column names, such as "NVIDIA H100 PCIe".
absl::StatusOr<const Gpu *> findSweepGpu(const std::string &name);
/// What that column says of a card, which tells a rehearsal from a GPU.
std::string getSweepGpuName(const Gpu &gpu, Provenance source);
Provenance getProvenance(const SweepProblem &problem);
/// The problem as a GEMM with no epilogue.
absl::StatusOr<KernelSummary> summarize(const SweepProblem &problem);

struct ReplayResult {
  int trials = 0;
  /// The fastest row that the search looked at, unless all of those failed.
  std::optional<size_t> best;
  /// The row that it looked at first.
  size_t first = 0;
};

/// Searches the rows, and sees one's measurement only by spending a trial on
/// it. Adds what it sees to `experience`.
absl::StatusOr<ReplayResult> replay(const SweepProblem &problem, const Gpu &gpu,
                                    int trials, Experience &experience);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_SWEEP_H
