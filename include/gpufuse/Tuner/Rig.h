//===- Rig.h - Running, timing and counting one program ---------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_RIG_H
#define GPUFUSE_TUNER_RIG_H

#include "gpufuse/Runtime/Device.h"
#include "gpufuse/Runtime/Executable.h"
#include "gpufuse/Support/HostTensor.h"
#include "gpufuse/Tuner/Cupti.h"

namespace gpufuse {

/// The random arguments that a rig gives a program.
absl::StatusOr<std::vector<HostTensor>>
drawTrialArguments(const Program &program, std::span<const int64_t> symbols);

struct DeviceLoad {
  /// The share of time in which any kernel ran, however little it did.
  double utilization = 0;
  double clockMhz = 0;
};

/// Measures on the first device, in buffers of its own. It keeps the device's
/// context current, so it stays on the thread that made it.
class Rig {
public:
  static absl::StatusOr<std::unique_ptr<Rig>> create(const Driver &driver);
  ~Rig();

  /// Arguments are drawn again only if they differ from the last program's.
  absl::Status load(Program program, std::span<const int64_t> symbols);

  /// Runs the program twice, on results and workspace filled with two different
  /// poisons, and returns the results. Fails if the runs differ, as they do if
  /// a write is missing, or if one wrote to an argument or past a buffer.
  absl::StatusOr<std::vector<HostTensor>> run();

  /// Each sample starts from a cold L2. The host runs ahead of the device,
  /// unless `fromIdle`, which exposes the time that it takes to launch.
  absl::StatusOr<Measurement> timeProgram(bool fromIdle = false);
  /// Times these launches, which are in ascending order, within whole runs.
  absl::StatusOr<std::vector<Measurement>>
  timeLaunches(std::span<const size_t> launches);
  /// Adds counters to what `timeLaunches` gave, from runs of their own.
  absl::Status countLaunches(std::span<const size_t> launches,
                             std::span<Measurement> measurements);
  /// Runs the program without pause for as long as NVML needs to see it.
  absl::StatusOr<DeviceLoad> readLoad();

private:
  class Buffers;
  class Events;
  using Wrapper = absl::FunctionRef<absl::Status(Action)>;

  Rig(const Driver &driver, ContextScope scope);

  absl::Status enqueue(std::span<const size_t> launches, Wrapper wrap);
  absl::Status enqueue();
  absl::Status flushCache();
  absl::Status synchronize();
  absl::Status keepBusy(double seconds);
  /// Repeats `sample`, which records `count` intervals, until that is enough.
  absl::StatusOr<std::vector<Measurement>>
  time(size_t count, absl::FunctionRef<absl::Status(Events &)> sample);

  const Driver &driver;
  ContextScope scope;
  DeviceBuffer flushed;
  std::unique_ptr<Buffers> buffers;
  std::unique_ptr<Executable> executable;
  size_t numLaunches = 0;
  bool isWarm = false;
};

} // namespace gpufuse

#endif // GPUFUSE_TUNER_RIG_H
