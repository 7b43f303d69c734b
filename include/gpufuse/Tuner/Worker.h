//===- Worker.h - Trials in a child process ---------------------*- C++ -*-===//
//
// A fault in a kernel spoils its whole process, and only the death of the
// process ends a hang. So candidates run in a child, which is replaced whenever
// anything goes wrong.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_TUNER_WORKER_H
#define GPUFUSE_TUNER_WORKER_H

#include "gpufuse/Runtime/Driver.h"
#include "gpufuse/Runtime/Program.h"
#include "gpufuse/Support/HostTensor.h"
#include "gpufuse/Tuner/Counters.h"

namespace gpufuse {

/// What the tuner needs of a device. An error is the failure of one trial.
class TrialRunner {
public:
  virtual ~TrialRunner() = default;

  /// Gets ready for a trial. An error here is no candidate's fault.
  virtual absl::Status prepare() = 0;
  /// Loads the program, and runs it as `Rig::run` does.
  virtual absl::StatusOr<uint64_t> run(const Program &program,
                                       std::span<const int64_t> symbols) = 0;
  /// The results whose checksum `run` last gave.
  virtual absl::StatusOr<std::vector<HostTensor>> downloadResults() = 0;
  /// Times one launch of the program that last ran, or else all of it.
  virtual absl::StatusOr<Measurement> time(std::optional<size_t> launch) = 0;
  /// Gives `timed` with that launch's counters added.
  virtual absl::StatusOr<Measurement> count(size_t launch,
                                            const Measurement &timed) = 0;
};

/// `command` starts a process that calls `serveTrials`. It is killed if it
/// takes more than `timeoutSeconds` over one request.
std::unique_ptr<TrialRunner> createWorker(std::vector<std::string> command,
                                          double timeoutSeconds);

/// Answers a parent's requests, which come on standard input, until it is done.
absl::Status serveTrials(const absl::StatusOr<const Driver *> &driver,
                         int device);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_WORKER_H
