//===- TrialLog.h - Every trial so far --------------------------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_SEARCH_TRIALLOG_H
#define GPUFUSE_TUNER_SEARCH_TRIALLOG_H

#include "gpufuse/Tuner/Sweep.h"
#include "gpufuse/Tuner/Tuner.h"

namespace gpufuse {

/// Holds one card's trials, and keeps the cache and the sweep up to date with
/// them, so that an interrupt loses at most the trial that is running.
class TrialLog {
public:
  /// Starts with the trials that the cache holds.
  static absl::StatusOr<TrialLog> open(const TuneOptions &options,
                                       const Gpu &gpu);

  /// The outcome of each configuration that was tried for a kernel.
  using Outcomes = std::map<KernelConfig, std::optional<Measurement>>;
  Outcomes getOutcomes(const CacheKey &kernel) const;
  /// What the trials of all other kernels have taught.
  Experience getExperience(const CacheKey &kernel) const;

  absl::Status add(const CacheKey &key, const KernelSummary &kernel,
                   const SweepRow &row, const Experience &learnt);

private:
  TrialLog(const TuneOptions &options, const Gpu &gpu)
      : options(&options), gpu(&gpu) {}

  absl::Status record(const CacheKey &key, const KernelSummary &kernel,
                      const SweepRow &row);

  struct Logged {
    std::optional<Measurement> measurement;
    Experience learnt;
  };

  const TuneOptions *options;
  const Gpu *gpu;
  std::map<CacheKey, std::map<KernelConfig, Logged>> trials;
  std::vector<SweepProblem> sweep;
};

} // namespace gpufuse

#endif // GPUFUSE_TUNER_SEARCH_TRIALLOG_H
