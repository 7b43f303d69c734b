//===- Cupti.h - Hardware counters from CUPTI's Range Profiler --*- C++ -*-===//
//
// CUPTI is opened on first use: the library that `GPUFUSE_CUPTI` names, or else
// the one beside NVRTC. Nothing else in gpufuse loads it.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_TUNER_CUPTI_H
#define GPUFUSE_TUNER_CUPTI_H

#include "gpufuse/Tuner/Counters.h"

#include "absl/functional/function_ref.h"

#include <cuda.h>

namespace gpufuse {

/// What is collected on one chip. A figure whose metric it lacks stays unknown.
struct CountingPlan {
  /// As CUPTI names them.
  std::vector<std::string> metrics;
  /// How many times a kernel must run for them.
  int passes = 0;
};

/// `chip` is such as "GH100". This needs no GPU.
absl::StatusOr<CountingPlan> planCounting(const std::string &chip);

/// What is known of a kernel from the runs that had no profiler.
struct TimedKernel {
  double timeUs = 0;
  /// The part of that time which an empty kernel takes too.
  double launchUs = 0;
  /// The card's highest.
  double maxClockMhz = 0;
};

using Action = absl::FunctionRef<absl::Status()>;
/// Counts what an action enqueues, as the next range.
using RangeRecorder = absl::FunctionRef<absl::Status(Action)>;

/// Holds CUPTI configured for one context, since that takes longer than
/// counting does. An error says why counters cannot be had, and what may be
/// done about it.
class CounterCollector {
public:
  static absl::StatusOr<std::unique_ptr<CounterCollector>>
  create(int device, CUcontext context);
  virtual ~CounterCollector() = default;

  /// Counts one range for each entry of `timed`. `runPass` is called once for
  /// each pass, and must record the same ranges each time. The device's
  /// counters are free again on return.
  virtual absl::StatusOr<std::vector<Counters>>
  collect(std::span<const TimedKernel> timed,
          absl::FunctionRef<absl::Status(RangeRecorder)> runPass) = 0;
};

} // namespace gpufuse

#endif // GPUFUSE_TUNER_CUPTI_H
