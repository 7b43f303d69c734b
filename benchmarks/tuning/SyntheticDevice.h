//===- SyntheticDevice.h - A made-up GPU to search on -----------*- C++ -*-===//
//
// The cost model's equations with other constants, plus noise. It shows how a
// search copes with a model that is wrong. It says nothing about a real GPU.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_BENCHMARKS_TUNING_SYNTHETICDEVICE_H
#define GPUFUSE_BENCHMARKS_TUNING_SYNTHETICDEVICE_H

#include "gpufuse/Tuner/Search.h"

namespace gpufuse {

struct SyntheticDevice {
  /// A device that agrees with the model.
  explicit SyntheticDevice(const Gpu &gpu)
      : gpu(gpu), constants(CostModel(gpu).getConstants()) {}
  /// One whose rates, L2, usable SMs and epilogues are all off, by up to 2x.
  static SyntheticDevice draw(const Gpu &gpu, int seed);

  Measurement measure(const KernelSummary &kernel,
                      const KernelConfig &config) const;
  /// The least time of every configuration that the tuner could propose.
  double searchExhaustively(const KernelSummary &kernel) const;

  Gpu gpu;
  ModelConstants constants;
  /// SMs that get no blocks.
  int lostSms = 0;
  /// An epilogue's real cost over its estimate.
  double epilogueFactor = 1;
  /// How far each configuration's time, and each counter, may stray.
  double timeNoise = 0;
  double counterNoise = 0;
  int seed = 0;
};

/// GEMMs from skinny to square, with light and heavy epilogues.
std::vector<KernelSummary> getSampleKernels();

/// Searches as `gpufuse tune` does. Returns the winner's time after each trial.
std::vector<double> searchOn(const SyntheticDevice &device,
                             const CostModel &model,
                             const KernelSummary &kernel, int trials,
                             bool usesCounters, Experience &experience);

} // namespace gpufuse

#endif // GPUFUSE_BENCHMARKS_TUNING_SYNTHETICDEVICE_H
