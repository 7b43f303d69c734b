//===- CuptiLibrary.h - CUPTI, opened at run time ---------------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_MEASUREMENT_CUPTILIBRARY_H
#define GPUFUSE_TUNER_MEASUREMENT_CUPTILIBRARY_H

#include "absl/status/statusor.h"

#include <cupti_activity.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#define GPUFUSE_CUPTI_FUNCTIONS(X)                                             \
  X(cuptiGetResultString)                                                      \
  X(cuptiActivityRegisterCallbacks)                                            \
  X(cuptiActivityEnable)                                                       \
  X(cuptiActivityDisable)                                                      \
  X(cuptiActivityFlushAll)                                                     \
  X(cuptiActivityGetNextRecord)                                                \
  X(cuptiActivityPushExternalCorrelationId)                                    \
  X(cuptiActivityPopExternalCorrelationId)                                     \
  X(cuptiDeviceGetChipName)                                                    \
  X(cuptiProfilerInitialize)                                                   \
  X(cuptiProfilerDeInitialize)                                                 \
  X(cuptiProfilerDeviceSupported)                                              \
  X(cuptiProfilerGetCounterAvailability)                                       \
  X(cuptiProfilerHostInitialize)                                               \
  X(cuptiProfilerHostDeinitialize)                                             \
  X(cuptiProfilerHostGetBaseMetrics)                                           \
  X(cuptiProfilerHostConfigAddMetrics)                                         \
  X(cuptiProfilerHostGetConfigImageSize)                                       \
  X(cuptiProfilerHostGetConfigImage)                                           \
  X(cuptiProfilerHostGetNumOfPasses)                                           \
  X(cuptiProfilerHostEvaluateToGpuValues)                                      \
  X(cuptiRangeProfilerEnable)                                                  \
  X(cuptiRangeProfilerDisable)                                                 \
  X(cuptiRangeProfilerGetCounterDataSize)                                      \
  X(cuptiRangeProfilerCounterDataImageInitialize)                              \
  X(cuptiRangeProfilerSetConfig)                                               \
  X(cuptiRangeProfilerStart)                                                   \
  X(cuptiRangeProfilerStop)                                                    \
  X(cuptiRangeProfilerPushRange)                                               \
  X(cuptiRangeProfilerPopRange)                                                \
  X(cuptiRangeProfilerDecodeData)                                              \
  X(cuptiRangeProfilerGetCounterDataInfo)

/// Declares a CUPTI parameter struct with its size set.
#define GPUFUSE_CUPTI_PARAMS(Type, name)                                       \
  Type name = {.structSize = Type##_STRUCT_SIZE}

/// Calls a CUPTI function, and returns from the enclosing one if that fails.
#define GPUFUSE_CUPTI(cupti, function, ...)                                    \
  GPUFUSE_RETURN_IF_ERROR(                                                     \
      (cupti).check((cupti).function(__VA_ARGS__), #function))

namespace gpufuse {

struct CuptiLibrary {
  /// The library stays loaded until the process ends.
  static absl::StatusOr<CuptiLibrary> open();

  absl::Status check(CUptiResult result, const char *function) const;

#define GPUFUSE_DECLARE(function) decltype(&::function) function = nullptr;
  GPUFUSE_CUPTI_FUNCTIONS(GPUFUSE_DECLARE)
#undef GPUFUSE_DECLARE
};

} // namespace gpufuse

#endif // GPUFUSE_TUNER_MEASUREMENT_CUPTILIBRARY_H
