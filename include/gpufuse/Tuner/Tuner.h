//===- Tuner.h - Finding a program's fastest plan and kernels ---*- C++ -*-===//

#ifndef GPUFUSE_TUNER_TUNER_H
#define GPUFUSE_TUNER_TUNER_H

#include "gpufuse/Compiler/Source.h"
#include "gpufuse/Tuner/Shard.h"
#include "gpufuse/Tuner/Worker.h"
#include "gpufuse/TuningCache/TuningCache.h"

namespace gpufuse {

struct TuneOptions {
  /// Where candidates run, and what its figures are called. With no runner the
  /// model's choices are stored.
  TrialRunner *runner = nullptr;
  Provenance source = Provenance::Modelled;
  /// Gets each result, and each trial, as soon as it is known. May be null.
  TuningCache *cache = nullptr;

  /// For each kernel.
  int trials = 12;
  /// Sample the candidates evenly, as for a sweep, and do not search.
  bool explore = false;
  /// A sweep to write every GEMM's trials to.
  std::string recordPath;
  Shard shard;
  std::function<void(const std::string &)> progress = [](const auto &) {};
};

struct TuneResult {
  /// Of the kernel, or of the function for a plan.
  std::string name;
  CacheEntry entry;
  /// Whether the cache held it already.
  bool isReused = false;
};

struct TuneReport {
  std::vector<TuneResult> results;
  /// Each candidate that was rejected, and why.
  std::vector<std::string> rejections;
  /// Why there are no counters, if they were tried for and could not be had.
  std::string whyNoCounters;
};

/// Tunes each source for `gpu`, at each of its typical sizes. Equal kernels are
/// tuned once. What was finished before an error stays in the cache.
absl::StatusOr<TuneReport> tune(std::span<const Source> sources, const Gpu &gpu,
                                const CompileOptions &compileOptions,
                                const TuneOptions &options);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_TUNER_H
