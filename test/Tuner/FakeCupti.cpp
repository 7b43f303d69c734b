//===- FakeCupti.cpp - A test double of CUPTI and NVML --------------------===//
//
// It has the types of the real headers, and aborts on any call that they do not
// allow at that point. Its counts are made up.
//
// FAKE_CUPTI chooses a misfortune:
//
//     FUNCTION=CODE     that function returns that error
//     crash             decoding kills the process
//     unsupported       the device is a vGPU with profiling off
//     no-dram           the chip has no DRAM metrics
//     no-ranges, dropped, zeros, nan, endless
//     no-kernels        the activity trace lacks its kernels
//     no-timestamps     or has them with no times
//
// In the trace, interval i holds a memset and a kernel. The memset takes 1 us
// from when the kernel before it ends. The kernel starts early, as a dependent
// launch does, and ends 9 us after the memset.
//
//===----------------------------------------------------------------------===//

#pragma GCC visibility push(default)
#include <cupti_activity.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#pragma GCC visibility pop

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))

/// Checks the parts that every parameter struct has, and fails if asked to.
#define ENTER(Type)                                                            \
  require(params && params->structSize == Type##_STRUCT_SIZE &&                \
              !params->pPriv,                                                  \
          "structSize is set and pPriv is null");                              \
  if (int error = getInjectedError(__func__))                                  \
  return static_cast<CUptiResult>(error)

struct CUpti_Profiler_Host_Object {
  std::set<std::string> metrics;
};

struct CUpti_RangeProfiler_Object {
  const uint8_t *data = nullptr;
  size_t capacity = 0;
  bool isConfigured = false, isStarted = false, isInRange = false;
  bool isDecoded = false;
  int passes = 0;
  std::vector<std::string> ranges, lastRanges;
};

namespace {

constexpr int kPasses = 3;
constexpr size_t kImageSize = 64;
constexpr uint8_t kAvailabilityMark = 'A', kConfigMark = 'C';

bool isInitialized = false;
int hostObjects = 0, nvmlUsers = 0;
CUpti_RangeProfiler_Object *profiler = nullptr;

struct {
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<CUpti_ActivityKind> kinds;
  bool isInInterval = false;
  std::vector<uint64_t> intervals;
} trace;

union Record {
  CUpti_ActivityKernel10 kernel;
  CUpti_ActivityMemset4 memset;
  CUpti_ActivityExternalCorrelation tie;
};

void require(bool holds, const char *rule) {
  if (holds)
    return;
  std::fprintf(stderr, "CUPTI was misused. The rule: %s\n", rule);
  std::abort();
}

std::string getMisfortune() {
  const char *text = std::getenv("FAKE_CUPTI");
  return text ? text : "";
}

int getInjectedError(const std::string &function) {
  std::string text = getMisfortune();
  return text.starts_with(function + "=")
             ? std::atoi(text.c_str() + function.size() + 1)
             : 0;
}

void requireProfiler(const CUpti_RangeProfiler_Object *object) {
  require(object && object == profiler, "the profiler is enabled");
}

size_t getRangeCount() {
  return getMisfortune() == "no-ranges" ? 0 : profiler->lastRanges.size();
}

/// A range of 30,000 cycles, in which the busiest SM works for 12,000.
double getValue(const std::string &metric) {
  const std::map<std::string, double> values = {
      {"sm__cycles_elapsed.avg", 30000},
      {"sm__cycles_active.avg", 9000},
      {"sm__cycles_active.max", 12000},
      {"sm__ops_path_tensor_src_fp16.sum", 2e6},
      {"dram__bytes.sum", getMisfortune() == "nan" ? NAN : 1e6},
      {"smsp__average_warps_issue_stalled_barrier_per_issue_active.ratio", 40}};
  if (getMisfortune() == "zeros")
    return 0;
  return values.contains(metric) ? values.at(metric) : 20;
}

std::vector<Record> getRecords() {
  std::vector<Record> records;
  uint32_t call = 0;
  uint64_t now = 1000;
  auto addKernel = [&](uint64_t start, uint64_t end) {
    if (getMisfortune() == "no-timestamps")
      start = end = 0;
    if (getMisfortune() != "no-kernels")
      records.push_back(
          {.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                      .start = start,
                      .end = end,
                      .correlationId = call}});
  };
  auto addTie = [&](uint64_t interval) {
    records.push_back({.tie = {.kind = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
                               .externalId = interval,
                               .correlationId = ++call}});
  };
  for (uint64_t interval : trace.intervals) {
    ++call;
    addKernel(now, now + 50'000);
    now += 50'000;
    addTie(interval);
    if (getMisfortune() != "no-kernels")
      records.push_back({.memset = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                                    .start = now - 400,
                                    .end = now + 1000,
                                    .correlationId = call}});
    addTie(interval);
    addKernel(now + 500, now + 10'000);
    now += 12'000;
  }
  // CUPTI promises no order.
  return {records.rbegin(), records.rend()};
}

} // namespace

/// Whether everything that was opened has been closed.
EXPORT bool fakeCuptiIsOff() {
  return !isInitialized && !profiler && hostObjects == 0 && nvmlUsers == 0 &&
         trace.kinds.empty() && !trace.isInInterval;
}

CUptiResult cuptiGetResultString(CUptiResult, const char **text) {
  *text = "a fake error";
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                               CUpti_BuffersCallbackCompleteFunc complete) {
  trace.request = request;
  trace.complete = complete;
  return static_cast<CUptiResult>(getInjectedError(__func__));
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  require(trace.request && !profiler, "register callbacks, and do not count");
  if (int error = getInjectedError(__func__))
    return static_cast<CUptiResult>(error);
  trace.kinds.insert(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  require(trace.kinds.erase(kind), "disable what was enabled");
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind,
                                       uint64_t id) {
  require(trace.kinds.contains(CUPTI_ACTIVITY_KIND_DRIVER) &&
              trace.kinds.contains(CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION) &&
              !std::exchange(trace.isInInterval, true),
          "trace the driver's calls, and do not nest intervals");
  trace.intervals.push_back(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind,
                                                  uint64_t *id) {
  require(std::exchange(trace.isInInterval, false), "pop what was pushed");
  *id = trace.intervals.back();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t) {
  // One buffer for each record, so that the reader must join them.
  for (const Record &record : getRecords()) {
    uint8_t *buffer = nullptr;
    size_t size = 0, most = 0;
    trace.request(&buffer, &size, &most);
    require(size >= sizeof(record) &&
                reinterpret_cast<uintptr_t>(buffer) % 8 == 0,
            "lend an aligned buffer");
    std::memcpy(buffer, &record, sizeof(record));
    trace.complete(nullptr, 0, buffer, size, sizeof(record));
  }
  trace.intervals.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t,
                                       CUpti_Activity **record) {
  if (*record)
    return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity *>(buffer);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *params) {
  ENTER(CUpti_Profiler_Initialize_Params);
  isInitialized = true;
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerDeInitialize(CUpti_Profiler_DeInitialize_Params *params) {
  ENTER(CUpti_Profiler_DeInitialize_Params);
  require(isInitialized && !profiler, "deinitialise last");
  isInitialized = false;
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerDeviceSupported(CUpti_Profiler_DeviceSupported_Params *params) {
  ENTER(CUpti_Profiler_DeviceSupported_Params);
  require(isInitialized, "initialise first");
  require(params->api == CUPTI_PROFILER_RANGE_PROFILING, "ask about ranges");
  params->isSupported = params->vGpu = CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
  if (getMisfortune() == "unsupported") {
    params->isSupported = CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED;
    params->vGpu = CUPTI_PROFILER_CONFIGURATION_DISABLED;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *params) {
  ENTER(CUpti_Device_GetChipName_Params);
  require(isInitialized, "initialise first");
  params->pChipName = "GH100";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerGetCounterAvailability(
    CUpti_Profiler_GetCounterAvailability_Params *params) {
  ENTER(CUpti_Profiler_GetCounterAvailability_Params);
  require(isInitialized && !profiler, "ask for availability outside a session");
  if (params->pCounterAvailabilityImage) {
    require(params->counterAvailabilityImageSize == kImageSize, "ask the size");
    std::memset(params->pCounterAvailabilityImage, kAvailabilityMark,
                kImageSize);
  }
  params->counterAvailabilityImageSize = kImageSize;
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params *params) {
  ENTER(CUpti_Profiler_Host_Initialize_Params);
  const uint8_t *image = params->pCounterAvailabilityImage;
  require(params->profilerType == CUPTI_PROFILER_TYPE_RANGE_PROFILER &&
              std::strcmp(params->pChipName, "GH100") == 0 && image &&
              image[0] == kAvailabilityMark,
          "pass the device's chip and availability");
  params->pHostObject = new CUpti_Profiler_Host_Object;
  ++hostObjects;
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params *params) {
  ENTER(CUpti_Profiler_Host_Deinitialize_Params);
  delete params->pHostObject;
  --hostObjects;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetBaseMetrics(
    CUpti_Profiler_Host_GetBaseMetrics_Params *params) {
  ENTER(CUpti_Profiler_Host_GetBaseMetrics_Params);
  static const char *names[] = {
      "sm__cycles_elapsed",
      "sm__cycles_active",
      "sm__pipe_tensor_cycles_active",
      "sm__ops_path_tensor_src_bf16_dst_fp32",
      "sm__ops_path_tensor_src_fp16",
      "sm__issue_active",
      "sm__warps_active",
      "lts__t_bytes",
      "lts__t_sector_hit_rate",
      "smsp__average_warps_issue_stalled_barrier_per_issue_active",
      "smsp__average_warps_issue_stalled_gmma_per_issue_active",
      "dram__bytes"};
  params->ppMetricNames = names;
  params->numMetrics = std::size(names) - (getMisfortune() == "no-dram");
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostConfigAddMetrics(
    CUpti_Profiler_Host_ConfigAddMetrics_Params *params) {
  ENTER(CUpti_Profiler_Host_ConfigAddMetrics_Params);
  params->pHostObject->metrics.insert(
      params->ppMetricNames, params->ppMetricNames + params->numMetrics);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImageSize(
    CUpti_Profiler_Host_GetConfigImageSize_Params *params) {
  ENTER(CUpti_Profiler_Host_GetConfigImageSize_Params);
  require(!params->pHostObject->metrics.empty(), "add metrics first");
  params->configImageSize = kImageSize;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImage(
    CUpti_Profiler_Host_GetConfigImage_Params *params) {
  ENTER(CUpti_Profiler_Host_GetConfigImage_Params);
  require(params->configImageSize == kImageSize, "ask the size");
  std::memset(params->pConfigImage, kConfigMark, kImageSize);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetNumOfPasses(
    CUpti_Profiler_Host_GetNumOfPasses_Params *params) {
  ENTER(CUpti_Profiler_Host_GetNumOfPasses_Params);
  params->numOfPasses = kPasses;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(
    CUpti_Profiler_Host_EvaluateToGpuValues_Params *params) {
  ENTER(CUpti_Profiler_Host_EvaluateToGpuValues_Params);
  require(profiler && profiler->isDecoded &&
              params->pCounterDataImage == profiler->data &&
              params->rangeIndex < getRangeCount(),
          "evaluate a range that was decoded");
  for (size_t i = 0; i < params->numMetrics; ++i) {
    require(params->pHostObject->metrics.contains(params->ppMetricNames[i]),
            "evaluate only what was configured");
    params->pMetricValues[i] = getValue(params->ppMetricNames[i]);
  }
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *params) {
  ENTER(CUpti_RangeProfiler_Enable_Params);
  require(isInitialized && !profiler && params->ctx && trace.kinds.empty(),
          "enable a context once, and not during a trace");
  params->pRangeProfilerObject = profiler = new CUpti_RangeProfiler_Object;
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params *params) {
  ENTER(CUpti_RangeProfiler_Disable_Params);
  requireProfiler(params->pRangeProfilerObject);
  require(!profiler->isStarted || getInjectedError("cuptiRangeProfilerStop"),
          "stop before disabling");
  delete profiler;
  profiler = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(
    CUpti_RangeProfiler_GetCounterDataSize_Params *params) {
  ENTER(CUpti_RangeProfiler_GetCounterDataSize_Params);
  requireProfiler(params->pRangeProfilerObject);
  require(params->numMetrics > 0 && params->maxNumOfRanges > 0 &&
              params->maxNumRangeTreeNodes >= params->maxNumOfRanges,
          "have a tree node for each range");
  profiler->capacity = params->maxNumOfRanges;
  params->counterDataSize = kImageSize;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params *params) {
  ENTER(CUpti_RangeProfiler_CounterDataImage_Initialize_Params);
  requireProfiler(params->pRangeProfilerObject);
  require(profiler->capacity && params->counterDataSize == kImageSize,
          "ask the size");
  profiler->data = params->pCounterData;
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params *params) {
  ENTER(CUpti_RangeProfiler_SetConfig_Params);
  requireProfiler(params->pRangeProfilerObject);
  require(profiler->data && params->pCounterDataImage == profiler->data &&
              params->pConfig[0] == kConfigMark,
          "pass an initialised data image and the host's configuration");
  require(params->range == CUPTI_UserRange &&
              params->replayMode == CUPTI_UserReplay &&
              params->passIndex == 0 && params->numNestingLevels == 1 &&
              params->minNestingLevel == 1 && params->targetNestingLevel == 1 &&
              params->maxRangesPerPass == profiler->capacity,
          "start user replay at pass 0 and level 1");
  profiler->isConfigured = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *params) {
  ENTER(CUpti_RangeProfiler_Start_Params);
  requireProfiler(params->pRangeProfilerObject);
  require(profiler->isConfigured && !profiler->isStarted,
          "configure, then start");
  profiler->isStarted = true;
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params *params) {
  ENTER(CUpti_RangeProfiler_PushRange_Params);
  requireProfiler(params->pRangeProfilerObject);
  require(profiler->isStarted && !profiler->isInRange &&
              profiler->ranges.size() < profiler->capacity,
          "push within a pass, one level deep");
  profiler->ranges.emplace_back(params->pRangeName);
  profiler->isInRange = true;
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiRangeProfilerPopRange(CUpti_RangeProfiler_PopRange_Params *params) {
  ENTER(CUpti_RangeProfiler_PopRange_Params);
  requireProfiler(params->pRangeProfilerObject);
  require(profiler->isInRange, "pop what was pushed");
  profiler->isInRange = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *params) {
  ENTER(CUpti_RangeProfiler_Stop_Params);
  requireProfiler(params->pRangeProfilerObject);
  require(profiler->isStarted &&
              (!profiler->isInRange ||
               getInjectedError("cuptiRangeProfilerPopRange")),
          "stop a started pass with no range open");
  require(profiler->passes == 0 || profiler->ranges == profiler->lastRanges,
          "every pass has the same ranges");
  profiler->lastRanges.swap(profiler->ranges);
  profiler->ranges.clear();
  profiler->isStarted = false;
  params->isAllPassSubmitted =
      ++profiler->passes >= kPasses && getMisfortune() != "endless";
  return CUPTI_SUCCESS;
}

CUptiResult
cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params *params) {
  ENTER(CUpti_RangeProfiler_DecodeData_Params);
  requireProfiler(params->pRangeProfilerObject);
  require(!profiler->isStarted && profiler->passes == kPasses,
          "decode after the last pass");
  if (getMisfortune() == "crash")
    std::_Exit(99);
  params->numOfRangeDropped = getMisfortune() == "dropped";
  profiler->isDecoded = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(
    CUpti_RangeProfiler_GetCounterDataInfo_Params *params) {
  ENTER(CUpti_RangeProfiler_GetCounterDataInfo_Params);
  require(profiler && profiler->isDecoded, "decode first");
  params->numTotalRanges = getRangeCount();
  return CUPTI_SUCCESS;
}

// NOLINTBEGIN(readability-identifier-naming): the names are NVML's.
EXPORT int nvmlInit_v2() {
  ++nvmlUsers;
  return 0;
}

EXPORT int nvmlShutdown() {
  require(nvmlUsers-- > 0, "initialise NVML first");
  return 0;
}

EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *busId, void **device) {
  require(nvmlUsers > 0 && std::strchr(busId, ':'), "pass a bus identifier");
  *device = &nvmlUsers;
  return getInjectedError(__func__);
}
// NOLINTEND(readability-identifier-naming)

EXPORT int nvmlDeviceGetUtilizationRates(void *device, unsigned *percents) {
  require(device == &nvmlUsers, "pass NVML's handle");
  percents[0] = 97;
  percents[1] = 5;
  return 0;
}

EXPORT int nvmlDeviceGetClockInfo(void *device, int clock, unsigned *mhz) {
  require(device == &nvmlUsers && clock == 1, "ask for the SM clock");
  *mhz = 1400;
  return 0;
}
