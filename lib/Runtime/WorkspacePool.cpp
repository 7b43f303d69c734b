//===- WorkspacePool.cpp - Workspace for callers who give none ------------===//

#include "WorkspacePool.h"

#include "gpufuse/Support/Status.h"

using namespace gpufuse;

WorkspacePool::Arena &WorkspacePool::getArena(CUstream stream) {
  std::thread::id thread;
  if (stream == CU_STREAM_PER_THREAD)
    thread = std::this_thread::get_id();
  std::lock_guard lock(mutex);
  for (Arena &arena : arenas)
    if (arena.stream == stream && arena.thread == thread)
      return arena;
  Arena &arena = arenas.emplace_back();
  arena.stream = stream;
  arena.thread = thread;
  return arena;
}

absl::Status WorkspacePool::grow(Arena &arena, size_t bytes) {
  RelaxedCaptureScope relaxed(driver);
  // Sizes that creep up should not allocate at every call.
  bytes = std::max(bytes, arena.buffer.getSize() / 2 * 3);
  if (arena.capture) {
    // The stream cannot be synchronised, so earlier work may still use it.
    arena.keptForGraphs.push_back(std::move(arena.buffer));
  } else if (arena.buffer.getSize() != 0) {
    GPUFUSE_RETURN_IF_ERROR(
        GPUFUSE_CU(driver, cuStreamSynchronize, arena.stream));
    arena.buffer = DeviceBuffer();
  }
  GPUFUSE_ASSIGN_OR_RETURN(arena.buffer, DeviceBuffer::allocate(driver, bytes));
  return absl::OkStatus();
}

absl::StatusOr<WorkspacePool::Lease> WorkspacePool::acquire(CUstream stream,
                                                            size_t bytes) {
  Arena &arena = getArena(stream);
  std::unique_lock lock(arena.mutex);

  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuStreamGetCaptureInfo, stream,
                                     &status, &id, nullptr, nullptr, nullptr,
                                     nullptr));
  std::optional<uint64_t> capture;
  if (status != CU_STREAM_CAPTURE_STATUS_NONE)
    capture = id;
  if (arena.capture && arena.capture != capture)
    arena.keptForGraphs.push_back(std::move(arena.buffer));
  arena.capture = capture;

  if (arena.buffer.getSize() < bytes)
    GPUFUSE_RETURN_IF_ERROR(grow(arena, bytes));
  return Lease{arena.buffer.getAddress(), std::move(lock)};
}

void WorkspacePool::abandon() {
  for (Arena &arena : arenas) {
    arena.buffer.abandon();
    for (DeviceBuffer &buffer : arena.keptForGraphs)
      buffer.abandon();
  }
}
