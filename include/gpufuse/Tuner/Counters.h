//===- Counters.h - What hardware counters say about a kernel ---*- C++ -*-===//

#ifndef GPUFUSE_TUNER_COUNTERS_H
#define GPUFUSE_TUNER_COUNTERS_H

#include "gpufuse/Target/CostModel.h"
#include "gpufuse/TuningCache/Entry.h"

#include <limits>

namespace gpufuse {

/// Activities are shares of the kernel's time, from 0 to 1, averaged over the
/// SMs. What a device cannot count is NaN.
struct Counters {
  static constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

  double tensorActivity = kUnknown;
  double smActivity = kUnknown;
  /// Of the SM that worked longest.
  double busiestSmActivity = kUnknown;
  /// The share of issue slots that were used. A Hopper main loop needs few.
  double issueActivity = kUnknown;
  double occupancy = kUnknown;
  /// What the tensor pipes really did, on padding too.
  double tensorFlops = kUnknown;
  double dramBytes = kUnknown;
  double l2Bytes = kUnknown;
  double l2HitRate = kUnknown;
  double clockMhz = kUnknown;
  /// Warps that waited for each instruction issued, by reason.
  double stallGlobalMemory = kUnknown;
  double stallSharedMemory = kUnknown;
  double stallBarrier = kUnknown;
  double stallMathPipe = kUnknown;
  double stallMemoryQueue = kUnknown;
  double stallDependency = kUnknown;
  double stallWgmma = kUnknown;

  /// Whether there are enough to split a kernel's time.
  bool canExplainTime() const;
  /// Such as "global memory". Empty if no stall was counted.
  std::string_view getTopStall() const;
};

struct CounterField {
  /// As sweeps and JSON spell it.
  const char *name;
  double Counters::*member;
};

std::span<const CounterField> getCounterFields();

enum class TimeSource : uint8_t { Events, Timestamps };

struct Measurement {
  double timeUs = 0;
  /// The standard error of the time, or 0 if that is not known.
  double errorUs = 0;
  Counters counters;
  TimeSource timeSource = TimeSource::Events;

  /// What a cache entry says gave its figures, such as "timestamps+cupti".
  std::string getTimer(bool hasCounters) const;
};

Performance getPerformance(const Measurement &measurement, double flops);

/// What the counters would read if the model were right.
Measurement predictMeasurement(const CostEstimate &estimate, const Gpu &gpu);

/// Splits a kernel's time by its counters, which must be able to explain it.
/// `usefulTensorUs` is the time of its tensor work at the datasheet's rate.
TimeBreakdown splitTime(const Measurement &measurement, double usefulTensorUs,
                        const Gpu &gpu);

/// What holds a kernel back.
enum class Bottleneck : uint8_t {
  TensorCores,
  Bandwidth,
  IdleSms,
  Epilogue,
  Latency,
  Padding,
  Launch,
};

/// The tensor cores or DRAM if that unit is near its own limit, and otherwise
/// the largest of the other losses.
Bottleneck findBottleneck(const TimeBreakdown &parts, double dramBytes,
                          const Gpu &gpu);
/// Such as "memory bandwidth".
std::string_view getName(Bottleneck bottleneck);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_COUNTERS_H
