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

/// The metrics that are collected, as CUPTI names them.
std::span<const char *const> getMetricNames();

/// How many times a chip such as "GH100" must run a kernel to count `metrics`.
/// Needs no GPU, and fails if the chip lacks one of them.
absl::StatusOr<int> countPasses(const std::string &chip,
                                std::span<const char *const> metrics);

using Action = absl::FunctionRef<absl::Status()>;
/// Counts what an action enqueues, as the next range.
using RangeRecorder = absl::FunctionRef<absl::Status(Action)>;

/// Counts one range for each entry of `timesUs`, which is that range's time
/// without a profiler. `runPass` is called once for each pass, and must record
/// the same ranges each time. The profiler is off again on return.
///
/// An error says why counters cannot be had, and what may be done about it.
absl::StatusOr<std::vector<Counters>>
collectCounters(int device, CUcontext context, std::span<const double> timesUs,
                absl::FunctionRef<absl::Status(RangeRecorder)> runPass);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_CUPTI_H
