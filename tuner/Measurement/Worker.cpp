//===- Worker.cpp - Trials in a child process -----------------------------===//
//
//     request                      reply
//     (none: the child starts)
//     run PROGRAM SYMBOLS          CHECKSUM
//     download                     the bytes of each result
//     time [LAUNCH]                MEASUREMENT
//     count LAUNCH MEASUREMENT     MEASUREMENT
//
// Each reply ends with the text of its error, which is empty on success.
//
//===----------------------------------------------------------------------===//

#include "gpufuse/Tuner/Worker.h"

#include "Channel.h"

#include "gpufuse/Support/Status.h"
#include "gpufuse/Tuner/Rig.h"

#include "absl/strings/str_cat.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace gpufuse {
namespace {

/// Opening a driver can take far longer than any trial.
constexpr double kStartSeconds = 120;

Deadline getDeadline(double seconds) {
  return std::chrono::steady_clock::now() +
         std::chrono::milliseconds(static_cast<int64_t>(1e3 * seconds));
}

class Worker : public TrialRunner {
public:
  Worker(std::vector<std::string> command, double timeoutSeconds)
      : command(std::move(command)), timeoutSeconds(timeoutSeconds) {}
  ~Worker() override { stop(); }

  absl::Status prepare() override;
  absl::StatusOr<uint64_t> run(const Program &program,
                               std::span<const int64_t> symbols) override;
  absl::StatusOr<std::vector<HostTensor>> downloadResults() override;
  absl::StatusOr<Measurement> time(std::optional<size_t> launch) override;
  absl::StatusOr<Measurement> count(size_t launch,
                                    const Measurement &timed) override;

private:
  absl::Status spawn();
  /// Kills the child, and says how it ended.
  std::string stop();
  /// With no request, waits for the child's first reply.
  absl::StatusOr<Message> ask(const Message &request, double seconds);
  absl::StatusOr<Measurement> askForMeasurement(const Message &request);

  std::vector<std::string> command;
  double timeoutSeconds;
  pid_t child = 0;
  int socket = -1;
  /// The last run's, without their bytes.
  std::vector<HostTensor> results;
};

absl::Status Worker::spawn() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
    return absl::UnavailableError(std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  // Whatever a driver prints must stay out of the parent's results.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  std::vector<char *> arguments;
  for (std::string &word : command)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);
  int error = posix_spawn(&child, arguments[0], &actions, nullptr,
                          arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  socket = ends[0];
  if (!error)
    return absl::OkStatus();
  child = 0;
  close(socket);
  return absl::UnavailableError(std::strerror(error));
}

std::string Worker::stop() {
  if (!child)
    return "is not running";
  // A child that has died already keeps the status that it died with.
  kill(child, SIGKILL);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  close(socket);
  child = 0;
  return WIFSIGNALED(status)
             ? absl::StrCat("died: ", strsignal(WTERMSIG(status)))
             : absl::StrCat("exited with status ", WEXITSTATUS(status));
}

absl::StatusOr<Message> Worker::ask(const Message &request, double seconds) {
  if (!child)
    return absl::FailedPreconditionError("the worker process is not running");
  Deadline deadline = getDeadline(seconds);
  absl::Status sent = request.empty() ? absl::OkStatus()
                                      : sendMessage(socket, request, deadline);
  absl::StatusOr<Message> reply =
      sent.ok() ? receiveMessage(socket, deadline) : sent;
  if (reply.ok() && reply->back().empty()) {
    reply->pop_back();
    return reply;
  }
  std::string fate = stop();
  if (reply.ok())
    return absl::InternalError(reply->back());
  if (absl::IsDeadlineExceeded(reply.status()))
    return absl::DeadlineExceededError(
        absl::StrCat("it did not finish in ", seconds, " s"));
  return absl::AbortedError("the worker process " + fate);
}

absl::Status Worker::prepare() {
  if (child)
    return absl::OkStatus();
  absl::Status status = spawn();
  if (status.ok())
    status = ask({}, kStartSeconds).status();
  return addContext(status, "cannot start the process that runs trials");
}

absl::StatusOr<uint64_t> Worker::run(const Program &program,
                                     std::span<const int64_t> symbols) {
  results.clear();
  for (const TensorSpec &spec : program.signature.results) {
    GPUFUSE_ASSIGN_OR_RETURN(std::vector<int64_t> shape,
                             spec.getShape(symbols));
    results.push_back({spec.type, std::move(shape)});
  }
  GPUFUSE_ASSIGN_OR_RETURN(std::string bytes, serializeProgram(program));
  GPUFUSE_ASSIGN_OR_RETURN(
      Message reply,
      ask({"run", std::move(bytes), toBytes(symbols)}, timeoutSeconds));
  return fromBytes<uint64_t>(reply[0])[0];
}

absl::StatusOr<std::vector<HostTensor>> Worker::downloadResults() {
  GPUFUSE_ASSIGN_OR_RETURN(Message reply, ask({"download"}, timeoutSeconds));
  std::vector<HostTensor> tensors = results;
  for (size_t i = 0; i < tensors.size(); ++i)
    tensors[i].bytes = std::move(reply[i]);
  return tensors;
}

absl::StatusOr<Measurement> Worker::askForMeasurement(const Message &request) {
  GPUFUSE_ASSIGN_OR_RETURN(Message reply, ask(request, timeoutSeconds));
  return fromBytes<Measurement>(reply[0])[0];
}

absl::StatusOr<Measurement> Worker::time(std::optional<size_t> launch) {
  return askForMeasurement(
      {"time", launch ? toBytes<size_t>({&*launch, 1}) : std::string()});
}

absl::StatusOr<Measurement> Worker::count(size_t launch,
                                          const Measurement &timed) {
  return askForMeasurement({"count", toBytes<size_t>({&launch, 1}),
                            toBytes<Measurement>({&timed, 1})});
}

absl::StatusOr<Message> answer(Rig &rig, const Message &request) {
  if (request[0] == "run") {
    GPUFUSE_ASSIGN_OR_RETURN(Program program, parseProgram(request[1]));
    GPUFUSE_RETURN_IF_ERROR(
        rig.load(std::move(program), fromBytes<int64_t>(request[2])));
    GPUFUSE_ASSIGN_OR_RETURN(uint64_t checksum, rig.run());
    return Message{toBytes<uint64_t>({&checksum, 1})};
  }
  if (request[0] == "download") {
    GPUFUSE_ASSIGN_OR_RETURN(std::vector<HostTensor> results,
                             rig.downloadResults());
    Message reply;
    for (HostTensor &result : results)
      reply.push_back(std::move(result.bytes));
    return reply;
  }

  std::vector<size_t> launches = fromBytes<size_t>(request[1]);
  std::vector<Measurement> measurements(1);
  if (request[0] == "count") {
    measurements = fromBytes<Measurement>(request[2]);
    GPUFUSE_RETURN_IF_ERROR(rig.countLaunches(launches, measurements));
  } else if (launches.empty()) {
    GPUFUSE_ASSIGN_OR_RETURN(measurements[0], rig.timeProgram());
  } else {
    GPUFUSE_ASSIGN_OR_RETURN(measurements, rig.timeLaunches(launches));
  }
  return Message{toBytes<Measurement>(measurements)};
}

absl::Status sendReply(absl::StatusOr<Message> reply) {
  if (!reply.ok())
    return sendMessage(STDIN_FILENO, {std::string(reply.status().message())});
  reply->emplace_back();
  return sendMessage(STDIN_FILENO, *reply);
}

} // namespace

std::unique_ptr<TrialRunner> createWorker(std::vector<std::string> command,
                                          double timeoutSeconds) {
  return std::make_unique<Worker>(std::move(command), timeoutSeconds);
}

absl::Status serveTrials(const absl::StatusOr<const Driver *> &driver,
                         int device) {
  // A hung kernel must not outlive the tuner.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  absl::StatusOr<std::unique_ptr<Rig>> rig =
      driver.ok() ? Rig::create(**driver, device) : driver.status();
  if (!rig.ok())
    return sendReply(rig.status());
  GPUFUSE_RETURN_IF_ERROR(sendReply(Message()));
  while (true) {
    absl::StatusOr<Message> request = receiveMessage(STDIN_FILENO);
    if (!request.ok())
      return absl::OkStatus();
    GPUFUSE_RETURN_IF_ERROR(sendReply(answer(**rig, *request)));
  }
}

} // namespace gpufuse
