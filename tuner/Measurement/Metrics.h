//===- Metrics.h - CUPTI's metrics, and what they mean ----------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_MEASUREMENT_METRICS_H
#define GPUFUSE_TUNER_MEASUREMENT_METRICS_H

#include "gpufuse/Tuner/Cupti.h"

#include <set>

namespace gpufuse {

/// The metrics that gpufuse wants, in the spellings that one chip has.
class MetricSet {
public:
  MetricSet() = default;
  /// `known` holds the chip's metrics, without their suffixes.
  explicit MetricSet(const std::set<std::string> &known);

  std::span<const char *const> getNames() const { return names; }
  /// `values` are in the order of the names.
  absl::StatusOr<Counters> interpret(std::span<const double> values,
                                     const TimedKernel &timed) const;

private:
  enum class Quantity : uint8_t;
  struct Metric;
  static std::span<const Metric> getWanted();

  std::vector<const char *> names;
  std::vector<Quantity> quantities;
};

} // namespace gpufuse

#endif // GPUFUSE_TUNER_MEASUREMENT_METRICS_H
