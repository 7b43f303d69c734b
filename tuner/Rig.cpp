//===- Rig.cpp - Running, timing and counting one program -----------------===//

#include "gpufuse/Tuner/Rig.h"

#include "Nvml.h"

#include "gpufuse/Runtime/RandomArguments.h"
#include "gpufuse/Support/Status.h"

#include "absl/strings/str_cat.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

namespace gpufuse {
namespace {

constexpr int kDevice = 0;
constexpr uint64_t kSeed = 1;
constexpr size_t kGuardBytes = 4096;
constexpr char kGuardByte = 0x3C;
/// The first is a NaN in every float type.
constexpr unsigned char kPoisons[] = {0xFF, 0x5A};

/// How much measuring is enough.
struct Effort {
  /// Clocks take this long to leave idle, and less to recover between trials.
  double firstWarmUpSeconds;
  double warmUpSeconds;
  double samplingSeconds;
  size_t minSamples;
  size_t maxSamples;
  /// NVML averages over a period of up to a second.
  double loadSeconds;
  /// In multiples of the size of L2.
  double flushedSize;
};
constexpr Effort kGpuEffort = {0.5, 0.05, 0.1, 12, 400, 2.1, 2};
/// Each step once: the simulator is slow, and has no clocks or cache.
constexpr Effort kSimulatorEffort = {0, 0, 0, 1, 1, 0, 0};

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
    return absl::UnavailableError("the events recorded no time");
  return Measurement{.timeUs = mean,
                     .errorUs = (middle.back() - middle.front()) /
                                std::sqrt(samplesUs.size())};
}

class WrappingObserver : public LaunchObserver {
public:
  WrappingObserver(std::span<const size_t> launches,
                   absl::FunctionRef<absl::Status(Action)> wrap)
      : launches(launches), wrap(wrap) {}

  absl::Status onLaunch(const Plan &, size_t index, Action enqueue) override {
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

/// Device memory between two bands that nothing may write.
class GuardedBuffer {
public:
  static absl::StatusOr<GuardedBuffer> allocate(const Driver &driver,
                                                size_t bytes) {
    GPUFUSE_ASSIGN_OR_RETURN(
        DeviceBuffer memory,
        DeviceBuffer::allocate(driver, bytes + 2 * kGuardBytes));
    GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuMemsetD8Async,
                                       memory.getAddress(), kGuardByte,
                                       memory.getSize(), nullptr));
    return GuardedBuffer(std::move(memory));
  }
  GuardedBuffer() = default;

  uint64_t getAddress() const { return memory.getAddress() + kGuardBytes; }
  size_t getSize() const { return memory.getSize() - 2 * kGuardBytes; }

  absl::Status fill(const Driver &driver, unsigned char byte) const {
    if (getSize() == 0)
      return absl::OkStatus();
    return GPUFUSE_CU(driver, cuMemsetD8Async, getAddress(), byte, getSize(),
                      nullptr);
  }

  absl::StatusOr<std::string> download(const std::string &name) const {
    GPUFUSE_ASSIGN_OR_RETURN(std::string bytes, memory.download());
    std::string band(kGuardBytes, kGuardByte);
    if (!bytes.starts_with(band) || !bytes.ends_with(band))
      return absl::InternalError("it wrote past an end of " + name);
    bytes.resize(bytes.size() - kGuardBytes);
    bytes.erase(0, kGuardBytes);
    return bytes;
  }

private:
  explicit GuardedBuffer(DeviceBuffer memory) : memory(std::move(memory)) {}
  DeviceBuffer memory;
};

} // namespace

/// A program's tensors and workspace.
class Rig::Buffers {
public:
  explicit Buffers(const Driver &driver) : driver(driver) {}

  bool suit(const Program &program, std::span<const int64_t> wanted) const {
    return signature == program.signature &&
           distributions == program.test.distributions &&
           std::ranges::equal(symbols, wanted);
  }
  absl::Status allocate(const Program &program, std::span<const int64_t> sizes);
  absl::Status allocateWorkspace(const Executable &executable);
  Call getCall() const;

  absl::Status poison(unsigned char byte) const;
  absl::StatusOr<std::vector<HostTensor>> downloadResults() const;
  absl::Status checkTheRest() const;

private:
  const Driver &driver;
  Signature signature;
  std::vector<Distribution> distributions;
  std::vector<int64_t> symbols;

  /// Each lists the arguments, then the results, whose bytes are left out.
  std::vector<HostTensor> tensors;
  std::vector<GuardedBuffer> memory;
  std::vector<TensorRef> references;
  GuardedBuffer workspace;
};

absl::Status Rig::Buffers::allocate(const Program &program,
                                    std::span<const int64_t> sizes) {
  signature = program.signature;
  distributions = program.test.distributions;
  symbols.assign(sizes.begin(), sizes.end());
  GPUFUSE_ASSIGN_OR_RETURN(tensors, drawTrialArguments(program, symbols));
  for (const TensorSpec &spec : signature.results) {
    GPUFUSE_ASSIGN_OR_RETURN(std::vector<int64_t> shape,
                             spec.getShape(symbols));
    tensors.push_back({spec.type, std::move(shape)});
  }
  for (const HostTensor &tensor : tensors) {
    GPUFUSE_ASSIGN_OR_RETURN(
        memory.emplace_back(),
        GuardedBuffer::allocate(driver,
                                *getByteSize(tensor.type, tensor.shape)));
    uint64_t address = memory.back().getAddress();
    if (!tensor.bytes.empty())
      GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuMemcpyHtoD, address,
                                         tensor.bytes.data(),
                                         tensor.bytes.size()));
    references.push_back({address, tensor.type, tensor.shape});
  }
  return absl::OkStatus();
}

absl::Status Rig::Buffers::allocateWorkspace(const Executable &executable) {
  workspace = {};
  GPUFUSE_ASSIGN_OR_RETURN(size_t bytes,
                           executable.getWorkspaceBytes(getCall()));
  GPUFUSE_ASSIGN_OR_RETURN(workspace, GuardedBuffer::allocate(driver, bytes));
  return absl::OkStatus();
}

Call Rig::Buffers::getCall() const {
  size_t numArguments = signature.arguments.size();
  return {.arguments = std::span(references).first(numArguments),
          .results = std::span(references).subspan(numArguments),
          .device = kDevice,
          .workspace = workspace.getAddress(),
          .workspaceBytes = workspace.getSize()};
}

absl::Status Rig::Buffers::poison(unsigned char byte) const {
  for (size_t i = signature.arguments.size(); i < memory.size(); ++i)
    GPUFUSE_RETURN_IF_ERROR(memory[i].fill(driver, byte));
  return workspace.fill(driver, byte);
}

absl::StatusOr<std::vector<HostTensor>> Rig::Buffers::downloadResults() const {
  std::vector<HostTensor> results;
  for (size_t i = signature.arguments.size(); i < memory.size(); ++i) {
    std::string name = absl::StrCat("result ", results.size());
    GPUFUSE_ASSIGN_OR_RETURN(std::string bytes, memory[i].download(name));
    results.push_back({tensors[i].type, tensors[i].shape, std::move(bytes)});
  }
  return results;
}

absl::Status Rig::Buffers::checkTheRest() const {
  for (size_t i = 0; i < signature.arguments.size(); ++i) {
    std::string name = absl::StrCat("argument ", i);
    GPUFUSE_ASSIGN_OR_RETURN(std::string bytes, memory[i].download(name));
    if (bytes != tensors[i].bytes)
      return absl::InternalError("it wrote to " + name);
  }
  return workspace.download("the workspace").status();
}

/// Pairs of events, used in order and again in each sample.
class Rig::Events {
public:
  explicit Events(const Driver &driver) : driver(driver) {}
  Events(const Events &) = delete;
  ~Events() {
    for (CUevent event : events)
      driver.cuEventDestroy(event);
  }

  absl::Status time(Action enqueue) {
    GPUFUSE_RETURN_IF_ERROR(record());
    GPUFUSE_RETURN_IF_ERROR(enqueue());
    return record();
  }

  /// Adds each interval to its list. The device must have finished.
  absl::Status takeInto(std::vector<std::vector<double>> &samplesUs) {
    used = 0;
    for (size_t i = 0; i < samplesUs.size(); ++i) {
      float milliseconds = 0;
      GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuEventElapsedTime,
                                         &milliseconds, events[2 * i],
                                         events[2 * i + 1]));
      samplesUs[i].push_back(1e3 * milliseconds);
    }
    return absl::OkStatus();
  }

private:
  absl::Status record() {
    if (used == events.size()) {
      CUevent event = nullptr;
      GPUFUSE_RETURN_IF_ERROR(
          GPUFUSE_CU(driver, cuEventCreate, &event, CU_EVENT_DEFAULT));
      events.push_back(event);
    }
    return GPUFUSE_CU(driver, cuEventRecord, events[used++], nullptr);
  }

  const Driver &driver;
  std::vector<CUevent> events;
  size_t used = 0;
};

absl::StatusOr<std::vector<HostTensor>>
drawTrialArguments(const Program &program, std::span<const int64_t> symbols) {
  return drawArguments(program.signature, symbols, kSeed,
                       program.test.distributions);
}

Rig::Rig(const Driver &driver, ContextScope scope)
    : driver(driver), scope(std::move(scope)) {}

Rig::~Rig() { synchronize().IgnoreError(); }

absl::StatusOr<std::unique_ptr<Rig>> Rig::create(const Driver &driver) {
  GPUFUSE_ASSIGN_OR_RETURN(ContextScope scope,
                           ContextScope::enter(driver, kDevice));
  std::unique_ptr<Rig> rig(new Rig(driver, std::move(scope)));
  int l2Bytes = 0;
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuDeviceGetAttribute, &l2Bytes,
                                     CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
                                     kDevice));
  auto bytes = static_cast<size_t>(getEffort(driver).flushedSize * l2Bytes);
  GPUFUSE_ASSIGN_OR_RETURN(
      rig->flushed,
      DeviceBuffer::allocate(driver, std::max(bytes, kGuardBytes)));
  return rig;
}

absl::Status Rig::load(Program program, std::span<const int64_t> symbols) {
  executable.reset();
  if (!buffers || !buffers->suit(program, symbols)) {
    buffers.reset();
    auto fresh = std::make_unique<Buffers>(driver);
    GPUFUSE_RETURN_IF_ERROR(fresh->allocate(program, symbols));
    buffers = std::move(fresh);
  }
  GPUFUSE_ASSIGN_OR_RETURN(
      executable, Executable::create(
                      std::make_shared<Program>(std::move(program)), driver));
  GPUFUSE_ASSIGN_OR_RETURN(const Variant *variant,
                           executable->prepare(kDevice));
  const Plan *plan = variant->findPlan(symbols);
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
  // device does not wait for it between two events.
  constexpr size_t kLaunchesPerFlush = 2;
  for (size_t i = 0; i <= numLaunches; i += kLaunchesPerFlush)
    GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuMemsetD8Async,
                                       flushed.getAddress(), 0,
                                       flushed.getSize(), nullptr));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<HostTensor>> Rig::run() {
  std::vector<HostTensor> outcomes[std::size(kPoisons)];
  for (size_t i = 0; i < std::size(kPoisons); ++i) {
    GPUFUSE_RETURN_IF_ERROR(buffers->poison(kPoisons[i]));
    GPUFUSE_RETURN_IF_ERROR(enqueue());
    GPUFUSE_RETURN_IF_ERROR(synchronize());
    GPUFUSE_ASSIGN_OR_RETURN(outcomes[i], buffers->downloadResults());
  }
  GPUFUSE_RETURN_IF_ERROR(buffers->checkTheRest());
  if (outcomes[0] != outcomes[1])
    return absl::InternalError(
        "two runs gave different results: a write is missing, or races");
  return std::move(outcomes[0]);
}

absl::Status Rig::keepBusy(double seconds) {
  // Batches grow until the pause between two is small beside them.
  constexpr double kBatchSeconds = 0.01;
  int batch = 1;
  for (Stopwatch total; total.getSeconds() < seconds;) {
    Stopwatch watch;
    for (int i = 0; i < batch; ++i)
      GPUFUSE_RETURN_IF_ERROR(enqueue());
    GPUFUSE_RETURN_IF_ERROR(synchronize());
    batch *= watch.getSeconds() < kBatchSeconds ? 2 : 1;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Measurement>>
Rig::time(size_t count, absl::FunctionRef<absl::Status(Events &)> sample) {
  const Effort &effort = getEffort(driver);
  GPUFUSE_RETURN_IF_ERROR(keepBusy(std::exchange(isWarm, true)
                                       ? effort.warmUpSeconds
                                       : effort.firstWarmUpSeconds));
  Events events(driver);
  std::vector<std::vector<double>> samplesUs(count);
  Stopwatch watch;
  for (size_t taken = 0; taken < effort.minSamples ||
                         (taken < effort.maxSamples &&
                          watch.getSeconds() < effort.samplingSeconds);
       ++taken) {
    GPUFUSE_RETURN_IF_ERROR(flushCache());
    GPUFUSE_RETURN_IF_ERROR(sample(events));
    GPUFUSE_RETURN_IF_ERROR(synchronize());
    GPUFUSE_RETURN_IF_ERROR(events.takeInto(samplesUs));
  }
  std::vector<Measurement> measurements(count);
  for (size_t i = 0; i < count; ++i) {
    GPUFUSE_ASSIGN_OR_RETURN(measurements[i], summarize(samplesUs[i]));
  }
  return measurements;
}

absl::StatusOr<Measurement> Rig::timeProgram(bool fromIdle) {
  GPUFUSE_ASSIGN_OR_RETURN(auto measurements, time(1, [&](Events &events) {
                             if (fromIdle)
                               GPUFUSE_RETURN_IF_ERROR(synchronize());
                             return events.time([&] { return enqueue(); });
                           }));
  return measurements.front();
}

absl::StatusOr<std::vector<Measurement>>
Rig::timeLaunches(std::span<const size_t> launches) {
  return time(launches.size(), [&](Events &events) {
    return enqueue(launches,
                   [&](Action launch) { return events.time(launch); });
  });
}

absl::Status Rig::countLaunches(std::span<const size_t> launches,
                                std::span<Measurement> measurements) {
  std::vector<double> timesUs;
  for (const Measurement &measurement : measurements)
    timesUs.push_back(measurement.timeUs);
  auto runPass = [&](RangeRecorder record) {
    GPUFUSE_RETURN_IF_ERROR(flushCache());
    GPUFUSE_RETURN_IF_ERROR(synchronize());
    GPUFUSE_RETURN_IF_ERROR(enqueue(launches, record));
    return synchronize();
  };
  GPUFUSE_ASSIGN_OR_RETURN(
      std::vector<Counters> counters,
      collectCounters(kDevice, scope.get(), timesUs, runPass));
  for (size_t i = 0; i < counters.size(); ++i)
    measurements[i].counters = counters[i];
  return absl::OkStatus();
}

absl::StatusOr<DeviceLoad> Rig::readLoad() {
  // Find out whether NVML works before spending seconds on it.
  GPUFUSE_RETURN_IF_ERROR(readDeviceLoad(driver, kDevice).status());
  GPUFUSE_RETURN_IF_ERROR(keepBusy(getEffort(driver).loadSeconds));
  return readDeviceLoad(driver, kDevice);
}

} // namespace gpufuse
