//===- Executable.cpp - A program, ready to run ---------------------------===//

#include "gpufuse/Runtime/Executable.h"

#include "Enqueue.h"
#include "gpufuse/Support/Status.h"

using namespace gpufuse;

struct Executable::State {
  std::shared_ptr<const Program> program;
  const Driver &driver;
  std::mutex mutex;
  std::vector<std::unique_ptr<LoadedProgram>> contexts;

  /// Loads the program into the scope's context, if it is not there yet.
  absl::StatusOr<LoadedProgram *> getLoaded(const ContextScope &scope,
                                            int device, CUstream stream);
};

absl::StatusOr<LoadedProgram *>
Executable::State::getLoaded(const ContextScope &scope, int device,
                             CUstream stream) {
  unsigned long long id = 0;
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuCtxGetId, scope.get(), &id));
  std::lock_guard lock(mutex);
  for (const std::unique_ptr<LoadedProgram> &loaded : contexts)
    if (loaded->getContextId() == id)
      return loaded.get();

  // Loading may synchronise, which would ruin the capture.
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = driver.cuStreamIsCapturing(stream, &capture);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
      capture != CU_STREAM_CAPTURE_STATUS_NONE)
    return absl::FailedPreconditionError(
        "the program is not loaded on this device, and cannot be while a graph "
        "is captured: prepare it or run it once before the capture");
  GPUFUSE_RETURN_IF_ERROR(driver.check(result, "cuStreamIsCapturing"));
  GPUFUSE_ASSIGN_OR_RETURN(std::unique_ptr<LoadedProgram> loaded,
                           LoadedProgram::load(*program, driver, device));
  return contexts.emplace_back(std::move(loaded)).get();
}

Executable::Executable(std::unique_ptr<State> state)
    : state(std::move(state)) {}
Executable::~Executable() = default;

absl::StatusOr<std::unique_ptr<Executable>>
Executable::create(std::shared_ptr<const Program> program,
                   const Driver &driver) {
  GPUFUSE_RETURN_IF_ERROR(verify(*program));
  std::unique_ptr<State> state(new State{std::move(program), driver});
  return std::unique_ptr<Executable>(new Executable(std::move(state)));
}

const Program &Executable::getProgram() const { return *state->program; }
const Driver &Executable::getDriver() const { return state->driver; }

absl::StatusOr<const Variant *> Executable::prepare(int device) const {
  GPUFUSE_ASSIGN_OR_RETURN(ContextScope scope,
                           ContextScope::enter(state->driver, device));
  GPUFUSE_ASSIGN_OR_RETURN(LoadedProgram * loaded,
                           state->getLoaded(scope, device, /*stream=*/nullptr));
  return &loaded->getVariant();
}

absl::StatusOr<size_t> Executable::getWorkspaceBytes(const Call &call) const {
  GPUFUSE_ASSIGN_OR_RETURN(ContextScope scope,
                           ContextScope::enter(state->driver, call.device));
  GPUFUSE_ASSIGN_OR_RETURN(LoadedProgram * loaded,
                           state->getLoaded(scope, call.device, call.stream));
  Binding binding(call, *loaded);
  GPUFUSE_RETURN_IF_ERROR(
      binding.bind(state->program->signature, Binding::Purpose::Query));
  return binding.getWorkspaceBytes();
}

absl::Status Executable::run(const Call &call) const {
  GPUFUSE_ASSIGN_OR_RETURN(ContextScope scope,
                           ContextScope::enter(state->driver, call.device));
  GPUFUSE_ASSIGN_OR_RETURN(LoadedProgram * loaded,
                           state->getLoaded(scope, call.device, call.stream));
  Binding binding(call, *loaded);
  GPUFUSE_RETURN_IF_ERROR(
      binding.bind(state->program->signature, Binding::Purpose::Run));

  WorkspacePool::Lease lease = {call.workspace};
  if (call.workspace == 0 && binding.getWorkspaceBytes() != 0) {
    GPUFUSE_ASSIGN_OR_RETURN(
        lease, loaded->getWorkspaces().acquire(call.stream,
                                               binding.getWorkspaceBytes()));
  }
  binding.setWorkspace(lease.address);
  absl::Status status = enqueueRun(binding);
  if (!status.ok() && binding.borrowsCounters())
    loaded->getCounters().retire(lease.address);
  return status;
}
