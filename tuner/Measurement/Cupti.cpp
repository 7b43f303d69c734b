//===- Cupti.cpp - Hardware counters from CUPTI's Range Profiler ----------===//
//
// Ranges and replay are both the caller's ("user range, user replay"), so each
// pass starts from the same cold cache as a timed run.
//
//===----------------------------------------------------------------------===//

#include "gpufuse/Tuner/Cupti.h"

#include "CuptiLibrary.h"
#include "Metrics.h"

#include "gpufuse/Support/Status.h"

#include "absl/strings/str_cat.h"

#include <set>

namespace gpufuse {
namespace {

/// Far more than the metrics need. It ends the loop if CUPTI never does.
constexpr int kMaxPasses = 32;

using Image = std::vector<uint8_t>;

/// CUPTI's signatures lack a const, though it only reads the names.
const char **getNames(const MetricSet &metrics) {
  return const_cast<const char **>(metrics.getNames().data());
}

/// The half of CUPTI that needs no device: it schedules metrics into passes,
/// and evaluates them from what was counted.
class Host {
public:
  explicit Host(const CuptiLibrary &cupti) : cupti(cupti) {}
  Host(const Host &) = delete;
  ~Host() {
    GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_Host_Deinitialize_Params, params);
    params.pHostObject = object;
    if (object)
      cupti.cuptiProfilerHostDeinitialize(&params);
  }

  /// Chooses the metrics, and returns the configuration image.
  absl::StatusOr<Image> configure(const char *chip, Image available) {
    availability = std::move(available);
    GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_Host_Initialize_Params, initialize);
    initialize.profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER;
    initialize.pChipName = chip;
    initialize.pCounterAvailabilityImage =
        availability.empty() ? nullptr : availability.data();
    GPUFUSE_CUPTI(cupti, cuptiProfilerHostInitialize, &initialize);
    object = initialize.pHostObject;
    // Adding a metric that the chip lacks would spoil the object, so ask first.
    GPUFUSE_ASSIGN_OR_RETURN(std::set<std::string> known, listBaseMetrics());
    metrics = MetricSet(known);

    GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_Host_ConfigAddMetrics_Params, add);
    add.pHostObject = object;
    add.ppMetricNames = getNames(metrics);
    add.numMetrics = metrics.getNames().size();
    GPUFUSE_CUPTI(cupti, cuptiProfilerHostConfigAddMetrics, &add);

    GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_Host_GetConfigImageSize_Params, size);
    size.pHostObject = object;
    GPUFUSE_CUPTI(cupti, cuptiProfilerHostGetConfigImageSize, &size);
    Image image(size.configImageSize);
    GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_Host_GetConfigImage_Params, get);
    get.pHostObject = object;
    get.configImageSize = image.size();
    get.pConfigImage = image.data();
    GPUFUSE_CUPTI(cupti, cuptiProfilerHostGetConfigImage, &get);
    return image;
  }

  const MetricSet &getMetrics() const { return metrics; }

  absl::StatusOr<Counters> evaluate(const Image &data, size_t range,
                                    const TimedKernel &timed) const {
    std::vector<double> values(metrics.getNames().size(), Counters::kUnknown);
    GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_Host_EvaluateToGpuValues_Params,
                         params);
    params.pHostObject = object;
    params.pCounterDataImage = data.data();
    params.counterDataImageSize = data.size();
    params.rangeIndex = range;
    params.ppMetricNames = getNames(metrics);
    params.numMetrics = values.size();
    params.pMetricValues = values.data();
    GPUFUSE_CUPTI(cupti, cuptiProfilerHostEvaluateToGpuValues, &params);
    return metrics.interpret(values, timed);
  }

private:
  absl::StatusOr<std::set<std::string>> listBaseMetrics() const {
    std::set<std::string> names;
    for (auto type : {CUPTI_METRIC_TYPE_COUNTER, CUPTI_METRIC_TYPE_RATIO}) {
      GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_Host_GetBaseMetrics_Params, params);
      params.pHostObject = object;
      params.metricType = type;
      GPUFUSE_CUPTI(cupti, cuptiProfilerHostGetBaseMetrics, &params);
      names.insert(params.ppMetricNames,
                   params.ppMetricNames + params.numMetrics);
    }
    return names;
  }

  const CuptiLibrary &cupti;
  MetricSet metrics;
  /// CUPTI does not say that it makes a copy.
  Image availability;
  CUpti_Profiler_Host_Object *object = nullptr;
};

/// The half that runs on the device. It is enabled for its lifetime.
class RangeProfiler {
public:
  RangeProfiler(const CuptiLibrary &cupti, size_t ranges)
      : cupti(cupti), ranges(ranges) {}
  RangeProfiler(const RangeProfiler &) = delete;
  ~RangeProfiler() {
    GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_Disable_Params, params);
    params.pRangeProfilerObject = object;
    if (object)
      cupti.cuptiRangeProfilerDisable(&params);
  }

  absl::Status enable(CUcontext context, const MetricSet &metrics,
                      const Image &config);
  /// Returns whether that was the last pass.
  absl::StatusOr<bool>
  countPass(absl::FunctionRef<absl::Status(RangeRecorder)> runPass);
  absl::Status decode();
  const Image &getData() const { return data; }

private:
  absl::Status countRange(const std::string &name, Action enqueue);

  const CuptiLibrary &cupti;
  size_t ranges;
  CUpti_RangeProfiler_Object *object = nullptr;
  Image data;
};

absl::Status RangeProfiler::enable(CUcontext context, const MetricSet &metrics,
                                   const Image &config) {
  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_Enable_Params, enable);
  enable.ctx = context;
  GPUFUSE_CUPTI(cupti, cuptiRangeProfilerEnable, &enable);
  object = enable.pRangeProfilerObject;

  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_GetCounterDataSize_Params, size);
  size.pRangeProfilerObject = object;
  size.pMetricNames = getNames(metrics);
  size.numMetrics = metrics.getNames().size();
  size.maxNumOfRanges = ranges;
  size.maxNumRangeTreeNodes = ranges;
  GPUFUSE_CUPTI(cupti, cuptiRangeProfilerGetCounterDataSize, &size);
  data.resize(size.counterDataSize);
  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params,
                       initialize);
  initialize.pRangeProfilerObject = object;
  initialize.counterDataSize = data.size();
  initialize.pCounterData = data.data();
  GPUFUSE_CUPTI(cupti, cuptiRangeProfilerCounterDataImageInitialize,
                &initialize);

  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_SetConfig_Params, set);
  set.pRangeProfilerObject = object;
  set.configSize = config.size();
  set.pConfig = config.data();
  set.counterDataImageSize = data.size();
  set.pCounterDataImage = data.data();
  set.range = CUPTI_UserRange;
  set.replayMode = CUPTI_UserReplay;
  set.maxRangesPerPass = ranges;
  set.numNestingLevels = set.minNestingLevel = set.targetNestingLevel = 1;
  GPUFUSE_CUPTI(cupti, cuptiRangeProfilerSetConfig, &set);
  return absl::OkStatus();
}

absl::Status RangeProfiler::countRange(const std::string &name,
                                       Action enqueue) {
  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_PushRange_Params, push);
  push.pRangeProfilerObject = object;
  push.pRangeName = name.c_str();
  GPUFUSE_CUPTI(cupti, cuptiRangeProfilerPushRange, &push);
  absl::Status status = enqueue();
  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_PopRange_Params, pop);
  pop.pRangeProfilerObject = object;
  GPUFUSE_CUPTI(cupti, cuptiRangeProfilerPopRange, &pop);
  return status;
}

absl::StatusOr<bool> RangeProfiler::countPass(
    absl::FunctionRef<absl::Status(RangeRecorder)> runPass) {
  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_Start_Params, start);
  start.pRangeProfilerObject = object;
  GPUFUSE_CUPTI(cupti, cuptiRangeProfilerStart, &start);
  int range = 0;
  absl::Status status = runPass([&](Action enqueue) {
    return countRange(absl::StrCat("launch", range++), enqueue);
  });
  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_Stop_Params, stop);
  stop.pRangeProfilerObject = object;
  status.Update(cupti.check(cupti.cuptiRangeProfilerStop(&stop),
                            "cuptiRangeProfilerStop"));
  if (!status.ok())
    return status;
  return stop.isAllPassSubmitted != 0;
}

absl::Status RangeProfiler::decode() {
  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_DecodeData_Params, decode);
  decode.pRangeProfilerObject = object;
  GPUFUSE_CUPTI(cupti, cuptiRangeProfilerDecodeData, &decode);
  GPUFUSE_CUPTI_PARAMS(CUpti_RangeProfiler_GetCounterDataInfo_Params, info);
  info.pCounterDataImage = data.data();
  info.counterDataImageSize = data.size();
  GPUFUSE_CUPTI(cupti, cuptiRangeProfilerGetCounterDataInfo, &info);
  if (decode.numOfRangeDropped == 0 && info.numTotalRanges == ranges)
    return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("CUPTI returned ", info.numTotalRanges, " of ", ranges,
                   " ranges and dropped ", decode.numOfRangeDropped));
}

absl::Status checkSupport(const CuptiLibrary &cupti, int device) {
  GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_DeviceSupported_Params, params);
  params.cuDevice = device;
  params.api = CUPTI_PROFILER_RANGE_PROFILING;
  GPUFUSE_CUPTI(cupti, cuptiProfilerDeviceSupported, &params);
  if (params.isSupported == CUPTI_PROFILER_CONFIGURATION_SUPPORTED)
    return absl::OkStatus();
  const std::pair<CUpti_Profiler_Support_Level, const char *> obstacles[] = {
      {params.architecture, "its architecture"},
      {params.sli, "SLI"},
      {params.vGpu, "its vGPU settings"},
      {params.confidentialCompute, "confidential computing"},
      {params.cmp, "its being a mining card"},
      {params.wsl, "WSL"}};
  std::string message = "CUPTI cannot profile this device";
  for (auto [level, cause] : obstacles)
    if (level == CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED ||
        level == CUPTI_PROFILER_CONFIGURATION_DISABLED)
      absl::StrAppend(&message, ", because of ", cause);
  return absl::UnavailableError(message);
}

/// Takes over a profiler that has been initialised.
class Collector : public CounterCollector {
public:
  Collector(const CuptiLibrary &library, CUcontext context)
      : cupti(library), context(context), host(std::in_place, cupti) {}
  ~Collector() override {
    host.reset();
    GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_DeInitialize_Params, params);
    cupti.cuptiProfilerDeInitialize(&params);
  }

  absl::Status configure(int device);
  absl::StatusOr<std::vector<Counters>>
  collect(std::span<const TimedKernel> timed,
          absl::FunctionRef<absl::Status(RangeRecorder)> runPass) override;

private:
  CuptiLibrary cupti;
  CUcontext context;
  std::optional<Host> host;
  Image config;
};

absl::Status Collector::configure(int device) {
  GPUFUSE_RETURN_IF_ERROR(checkSupport(cupti, device));
  GPUFUSE_CUPTI_PARAMS(CUpti_Device_GetChipName_Params, chip);
  chip.deviceIndex = device;
  GPUFUSE_CUPTI(cupti, cuptiDeviceGetChipName, &chip);

  // The first call gives the size.
  GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_GetCounterAvailability_Params, params);
  params.ctx = context;
  GPUFUSE_CUPTI(cupti, cuptiProfilerGetCounterAvailability, &params);
  Image availability(params.counterAvailabilityImageSize);
  params.pCounterAvailabilityImage = availability.data();
  GPUFUSE_CUPTI(cupti, cuptiProfilerGetCounterAvailability, &params);
  GPUFUSE_ASSIGN_OR_RETURN(
      config, host->configure(chip.pChipName, std::move(availability)));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Counters>>
Collector::collect(std::span<const TimedKernel> timed,
                   absl::FunctionRef<absl::Status(RangeRecorder)> runPass) {
  RangeProfiler profiler(cupti, timed.size());
  GPUFUSE_RETURN_IF_ERROR(profiler.enable(context, host->getMetrics(), config));
  bool isDone = false;
  for (int pass = 0; !isDone; ++pass) {
    if (pass == kMaxPasses)
      return absl::UnavailableError("CUPTI never finished its passes");
    GPUFUSE_ASSIGN_OR_RETURN(isDone, profiler.countPass(runPass));
  }
  GPUFUSE_RETURN_IF_ERROR(profiler.decode());

  std::vector<Counters> counters(timed.size());
  for (size_t range = 0; range < counters.size(); ++range) {
    GPUFUSE_ASSIGN_OR_RETURN(
        counters[range],
        host->evaluate(profiler.getData(), range, timed[range]));
  }
  return counters;
}

} // namespace

absl::StatusOr<CountingPlan> planCounting(const std::string &chip) {
  GPUFUSE_ASSIGN_OR_RETURN(CuptiLibrary cupti, CuptiLibrary::open());
  Host host(cupti);
  GPUFUSE_ASSIGN_OR_RETURN(Image config, host.configure(chip.c_str(), {}));
  GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_Host_GetNumOfPasses_Params, params);
  params.configImageSize = config.size();
  params.pConfigImage = config.data();
  GPUFUSE_CUPTI(cupti, cuptiProfilerHostGetNumOfPasses, &params);
  std::span<const char *const> names = host.getMetrics().getNames();
  return CountingPlan{{names.begin(), names.end()},
                      static_cast<int>(params.numOfPasses)};
}

absl::StatusOr<std::unique_ptr<CounterCollector>>
CounterCollector::create(int device, CUcontext context) {
  GPUFUSE_ASSIGN_OR_RETURN(CuptiLibrary cupti, CuptiLibrary::open());
  GPUFUSE_CUPTI_PARAMS(CUpti_Profiler_Initialize_Params, initialize);
  GPUFUSE_CUPTI(cupti, cuptiProfilerInitialize, &initialize);
  auto collector = std::make_unique<Collector>(cupti, context);
  GPUFUSE_RETURN_IF_ERROR(collector->configure(device));
  return collector;
}

} // namespace gpufuse
