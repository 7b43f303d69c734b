//===- Timer.h - How long work takes on the device --------------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_MEASUREMENT_TIMER_H
#define GPUFUSE_TUNER_MEASUREMENT_TIMER_H

#include "gpufuse/Runtime/Driver.h"
#include "gpufuse/Tuner/Cupti.h"

namespace gpufuse {

/// Times a series of intervals on the default stream of the current context.
class Timer {
public:
  virtual ~Timer() = default;

  /// Makes what `enqueue` puts on the stream the next interval.
  virtual absl::Status time(Action enqueue) = 0;
  /// Ends the series, and gives each interval in microseconds. The device must
  /// have finished.
  virtual absl::StatusOr<std::vector<double>> finish() = 0;
};

/// Reads the timestamps that CUPTI's activity trace gives to each kernel and
/// memset. An interval runs from its first start to its last end, less any time
/// that a dependent launch spent waiting for the kernel before it. Only one
/// such timer may exist at a time.
absl::StatusOr<std::unique_ptr<Timer>> startTimestampTimer();

/// Puts an event before and after each interval. That adds microseconds to it,
/// and keeps its first launch from starting early.
std::unique_ptr<Timer> startEventTimer(const Driver &driver);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_MEASUREMENT_TIMER_H
