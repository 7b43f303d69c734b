//===- Fit.h - Fitting the model's constants to timings ---------*- C++ -*-===//

#ifndef GPUFUSE_BENCHMARKS_TUNING_FIT_H
#define GPUFUSE_BENCHMARKS_TUNING_FIT_H

#include "gpufuse/Target/CostModel.h"
#include "gpufuse/Target/Demand.h"

namespace gpufuse {

/// The time of whichever of some configurations is the fastest.
struct Timing {
  double timeUs = 0;
  std::vector<Demand> shortlist;
  /// With one, the time is in units of this one's.
  std::optional<Demand> baseline;
  /// Its share of the loss, if that is not as much as any other's.
  std::optional<double> weight;
};

/// One damped Gauss-Newton step on the logarithms of the constants, with the
/// weights of a Huber loss. Each constant is held loosely near `prior`.
ModelConstants improve(const Gpu &gpu, ModelConstants constants,
                       const ModelConstants &prior,
                       const std::vector<Timing> &timings);

/// Prints them as the .inc files of lib/Target have them.
void printConstants(const Gpu &gpu, const ModelConstants &constants);

} // namespace gpufuse

#endif // GPUFUSE_BENCHMARKS_TUNING_FIT_H
