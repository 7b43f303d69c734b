//===- Rig.cpp - Running, timing and counting one program -----------------===//

#include "gpufuse/Tuner/Rig.h"

#include "Instruments.h"
#include "Nvml.h"
#include "Timer.h"
#include "TrialBuffers.h"

#include "gpufuse/Runtime/RandomArguments.h"
#include "gpufuse/Support/Status.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

namespace gpufuse {
namespace {

constexpr uint64_t kSeed = 1;
/// Drawing every element of a large weight would take seconds. The period is
/// prime, so that rows still differ.
constexpr int64_t kPeriod = 1'000'003;
/// The first is a NaN in every float type.
constexpr unsigned char kPoisons[] = {0xFF, 0x5A};

/// How much measuring is enough.
struct Effort {
  /// Clocks take this long to leave idle.
  double wakeSeconds;
  /// An H100 lowers its clock in steps over the first 0.1 s of tensor work.
  /// Every candidate gets the same start, so that all meet the same steps.
  double warmUpSeconds;
  double samplingSeconds;
  size_t minSamples;
  size_t maxSamples;
  /// NVML averages over a period of up to a second.
  double loadSeconds;
};
constexpr Effort kGpuEffort = {0.2, 0.1, 0.05, 12, 200, 2.1};
/// Each step once: the simulator is slow, and has no clocks or cache.
constexpr Effort kSimulatorEffort = {0, 0, 0, 1, 1, 0};

/// What is left of a kernel that events cannot tell from an empty one.
constexpr double kShortestUs = 0.05;

const Effort &getEffort(const Driver &driver) {
  return driver.isSimulator() ? kSimulatorEffort : kGpuEffort;
}

class Stopwatch {
public:
  double getSeconds() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

/// The mean of the middle half. It ignores outliers as a median does, and is
/// finer than the timer's tick, which a median is not.
absl::StatusOr<Measurement> summarize(std::vector<double> samplesUs) {
  std::ranges::sort(samplesUs);
  size_t dropped = samplesUs.size() / 4;
  auto middle =
      std::span(samplesUs).subspan(dropped, samplesUs.size() - 2 * dropped);
  double mean = std::reduce(middle.begin(), middle.end()) / middle.size();
  if (!(mean > 0))
    return absl::UnavailableError("the timer recorded no time");
  return Measurement{.timeUs = mean,
                     .errorUs = (middle.back() - middle.front()) /
                                std::sqrt(samplesUs.size())};
}

class WrappingObserver : public LaunchObserver {
public:
  WrappingObserver(std::span<const size_t> launches,
                   absl::FunctionRef<absl::Status(Action)> wrap)
      : launches(launches), wrap(wrap) {}

  absl::Status onLaunch(const LaunchPlan &, size_t index,
                        Action enqueue) override {
    if (launches.empty() || launches.front() != index)
      return enqueue();
    launches = launches.subspan(1);
    return wrap(enqueue);
  }
  bool sawAll() const { return launches.empty(); }

private:
  std::span<const size_t> launches;
  absl::FunctionRef<absl::Status(Action)> wrap;
};

} // namespace

absl::StatusOr<std::vector<HostTensor>>
drawTrialArguments(const Program &program, std::span<const int64_t> symbols) {
  return drawArguments(program.signature, symbols, kSeed,
                       program.test.distributions, kPeriod);
}

Rig::Rig(const Driver &driver, int device, DeviceInfo info, ContextScope scope)
    : driver(driver), device(device), info(std::move(info)),
      scope(std::move(scope)) {}

Rig::~Rig() { synchronize().IgnoreError(); }

absl::StatusOr<std::unique_ptr<Rig>> Rig::create(const Driver &driver,
                                                 int device) {
  GPUFUSE_ASSIGN_OR_RETURN(DeviceInfo info, getDeviceInfo(driver, device));
  GPUFUSE_ASSIGN_OR_RETURN(ContextScope scope,
                           ContextScope::enter(driver, device));
  std::unique_ptr<Rig> rig(new Rig(driver, device, info, std::move(scope)));
  GPUFUSE_ASSIGN_OR_RETURN(rig->instruments, Instruments::load(driver, info));
  return rig;
}

absl::Status Rig::load(Program program, std::span<const int64_t> symbols) {
  executable.reset();
  if (!buffers || !buffers->suit(program, symbols)) {
    buffers.reset();
    auto fresh = std::make_unique<TrialBuffers>(driver, device, *instruments);
    GPUFUSE_RETURN_IF_ERROR(fresh->allocate(program, symbols));
    buffers = std::move(fresh);
  }
  GPUFUSE_ASSIGN_OR_RETURN(
      executable, Executable::create(
                      std::make_shared<Program>(std::move(program)), driver));
  GPUFUSE_ASSIGN_OR_RETURN(const Variant *variant, executable->prepare(device));
  const LaunchPlan *plan = variant->findPlan(symbols);
  numLaunches = plan ? plan->launches.size() : 0;
  return buffers->allocateWorkspace(*executable);
}

absl::Status Rig::enqueue() { return executable->run(buffers->getCall()); }

absl::Status Rig::enqueue(std::span<const size_t> launches, Wrapper wrap) {
  WrappingObserver observer(launches, wrap);
  Call call = buffers->getCall();
  call.observer = &observer;
  GPUFUSE_RETURN_IF_ERROR(executable->run(call));
  if (!observer.sawAll())
    return absl::InvalidArgumentError("a kernel has no work at these sizes");
  return absl::OkStatus();
}

absl::Status Rig::synchronize() {
  return driver.check(driver.cuCtxSynchronize(), "cuCtxSynchronize");
}

absl::Status Rig::flushCache() {
  // Each flush also gives the host time to enqueue a few launches, so that the
  // device does not wait for it within an interval.
  constexpr size_t kLaunchesPerFlush = 2;
  for (size_t i = 0; i <= numLaunches; i += kLaunchesPerFlush)
    GPUFUSE_RETURN_IF_ERROR(instruments->flushCache());
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Rig::run() {
  uint64_t checksums[std::size(kPoisons)];
  for (size_t i = 0; i < std::size(kPoisons); ++i) {
    GPUFUSE_RETURN_IF_ERROR(buffers->poison(kPoisons[i]));
    GPUFUSE_RETURN_IF_ERROR(enqueue());
    GPUFUSE_RETURN_IF_ERROR(synchronize());
    GPUFUSE_RETURN_IF_ERROR(buffers->checkForStrayWrites());
    GPUFUSE_ASSIGN_OR_RETURN(checksums[i], buffers->getResultsChecksum());
  }
  if (checksums[0] != checksums[1])
    return absl::InternalError(
        "two runs gave different results: a write is missing, or races");
  return checksums[0];
}

absl::StatusOr<std::vector<HostTensor>> Rig::downloadResults() const {
  return buffers->downloadResults();
}

absl::StatusOr<double> Rig::keepBusy(double seconds, Action run) {
  // Batches grow until the pause between two is small beside them.
  constexpr double kBatchSeconds = 0.005;
  int batch = 1;
  double runSeconds = 0;
  for (Stopwatch total; total.getSeconds() < seconds;) {
    Stopwatch watch;
    for (int i = 0; i < batch; ++i)
      GPUFUSE_RETURN_IF_ERROR(run());
    GPUFUSE_RETURN_IF_ERROR(synchronize());
    runSeconds = watch.getSeconds() / batch;
    batch *= watch.getSeconds() < kBatchSeconds ? 2 : 1;
  }
  return runSeconds;
}

std::unique_ptr<Timer> Rig::startTimer() {
  if (whyNoTimestamps.empty()) {
    absl::StatusOr<std::unique_ptr<Timer>> timer = startTimestampTimer();
    if (timer.ok())
      return *std::move(timer);
    giveUpTimestamps(timer.status());
  }
  return startEventTimer(driver);
}

void Rig::giveUpTimestamps(const absl::Status &why) {
  whyNoTimestamps = std::string(why.message());
  emptyUs.reset();
}

absl::StatusOr<std::vector<Measurement>> Rig::timeRepeatedly(size_t count,
                                                             Sample sample) {
  const Effort &effort = getEffort(driver);
  std::unique_ptr<Timer> timer = startTimer();
  auto runCold = [&](Wrapper time) {
    GPUFUSE_RETURN_IF_ERROR(flushCache());
    return sample(time);
  };
  GPUFUSE_ASSIGN_OR_RETURN(double runSeconds,
                           keepBusy(effort.warmUpSeconds, [&] {
                             return runCold([](Action work) { return work(); });
                           }));
  // The samples follow without a pause, in which the clock would recover.
  size_t runs = std::clamp<double>(
      runSeconds > 0 ? effort.samplingSeconds / runSeconds : 0,
      effort.minSamples, effort.maxSamples);
  for (size_t run = 0; run < runs; ++run)
    GPUFUSE_RETURN_IF_ERROR(
        runCold([&](Action work) { return timer->time(work); }));
  GPUFUSE_RETURN_IF_ERROR(synchronize());

  absl::StatusOr<std::vector<double>> intervalsUs = timer->finish();
  bool hasTimestamps = whyNoTimestamps.empty();
  if (!intervalsUs.ok() && hasTimestamps) {
    giveUpTimestamps(intervalsUs.status());
    return timeRepeatedly(count, sample);
  }
  GPUFUSE_RETURN_IF_ERROR(intervalsUs.status());
  std::vector<Measurement> measurements(count);
  for (size_t i = 0; i < count; ++i) {
    std::vector<double> samplesUs;
    for (size_t run = 0; run < runs; ++run)
      samplesUs.push_back((*intervalsUs)[run * count + i]);
    GPUFUSE_ASSIGN_OR_RETURN(measurements[i], summarize(samplesUs));
    measurements[i].timeSource =
        hasTimestamps ? TimeSource::Timestamps : TimeSource::Events;
  }
  return measurements;
}

absl::StatusOr<double> Rig::getEmptyUs() {
  if (!emptyUs) {
    auto sample = [&](Wrapper time) {
      return time([&] { return instruments->launchEmpty(); });
    };
    GPUFUSE_ASSIGN_OR_RETURN(std::vector<Measurement> measured,
                             timeRepeatedly(1, sample));
    emptyUs = measured.front().timeUs;
  }
  return *emptyUs;
}

absl::StatusOr<std::vector<Measurement>> Rig::time(size_t count,
                                                   Sample sample) {
  if (!std::exchange(isAwake, true))
    GPUFUSE_RETURN_IF_ERROR(keepBusy(getEffort(driver).wakeSeconds, [&] {
                              return instruments->flushCache();
                            }).status());
  GPUFUSE_ASSIGN_OR_RETURN(std::vector<Measurement> measurements,
                           timeRepeatedly(count, sample));
  for (Measurement &measurement : measurements) {
    if (measurement.timeSource != TimeSource::Events)
      continue;
    GPUFUSE_ASSIGN_OR_RETURN(double eventsUs, getEmptyUs());
    measurement.timeUs = std::max(measurement.timeUs - eventsUs, kShortestUs);
  }
  return measurements;
}

absl::StatusOr<Measurement> Rig::timeProgram(bool fromIdle) {
  GPUFUSE_ASSIGN_OR_RETURN(auto measurements, time(1, [&](Wrapper time) {
                             if (fromIdle)
                               GPUFUSE_RETURN_IF_ERROR(synchronize());
                             return time([&] { return enqueue(); });
                           }));
  return measurements.front();
}

absl::StatusOr<std::vector<Measurement>>
Rig::timeLaunches(std::span<const size_t> launches) {
  return time(launches.size(),
              [&](Wrapper time) { return enqueue(launches, time); });
}

absl::Status Rig::countLaunches(std::span<const size_t> launches,
                                std::span<Measurement> measurements) {
  GPUFUSE_ASSIGN_OR_RETURN(double launchUs, getEmptyUs());
  std::vector<TimedKernel> timed;
  for (const Measurement &measurement : measurements)
    timed.push_back({.timeUs = measurement.timeUs,
                     // A time from events has had that taken off already.
                     .launchUs = whyNoTimestamps.empty() ? launchUs : 0,
                     .maxClockMhz = static_cast<double>(info.clockMhz)});
  auto runPass = [&](RangeRecorder record) {
    GPUFUSE_RETURN_IF_ERROR(instruments->flushCache());
    GPUFUSE_RETURN_IF_ERROR(synchronize());
    GPUFUSE_RETURN_IF_ERROR(enqueue(launches, record));
    return synchronize();
  };
  if (!collector) {
    GPUFUSE_ASSIGN_OR_RETURN(collector,
                             CounterCollector::create(device, scope.get()));
  }
  GPUFUSE_ASSIGN_OR_RETURN(std::vector<Counters> counters,
                           collector->collect(timed, runPass));
  for (size_t i = 0; i < counters.size(); ++i)
    measurements[i].counters = counters[i];
  return absl::OkStatus();
}

absl::StatusOr<DeviceLoad> Rig::readLoad() {
  // Find out whether NVML works before spending seconds on it.
  GPUFUSE_RETURN_IF_ERROR(readDeviceLoad(driver, device).status());
  GPUFUSE_RETURN_IF_ERROR(keepBusy(getEffort(driver).loadSeconds, [&] {
                            return enqueue();
                          }).status());
  return readDeviceLoad(driver, device);
}

} // namespace gpufuse
