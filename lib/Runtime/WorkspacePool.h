//===- WorkspacePool.h - Workspace for callers who give none ----*- C++ -*-===//

#ifndef GPUFUSE_LIB_RUNTIME_WORKSPACEPOOL_H
#define GPUFUSE_LIB_RUNTIME_WORKSPACEPOOL_H

#include "gpufuse/Runtime/Device.h"

#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace gpufuse {

/// Lets this thread allocate and free while streams are being captured, here or
/// on other threads.
class RelaxedCaptureScope {
public:
  explicit RelaxedCaptureScope(const Driver &driver) : driver(driver) {
    driver.cuThreadExchangeStreamCaptureMode(&mode);
  }
  RelaxedCaptureScope(const RelaxedCaptureScope &) = delete;
  ~RelaxedCaptureScope() { driver.cuThreadExchangeStreamCaptureMode(&mode); }

private:
  const Driver &driver;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// One context's workspaces. Runs on a stream follow each other, so they share
/// one. A graph can replay at any time, so it keeps the one that it captured,
/// and the stream gets another.
class WorkspacePool {
public:
  explicit WorkspacePool(const Driver &driver) : driver(driver) {}

  /// Held while a run is enqueued, so that two threads on one stream do not
  /// interleave their launches.
  struct Lease {
    uint64_t address = 0;
    std::unique_lock<std::mutex> lock;
  };
  absl::StatusOr<Lease> acquire(CUstream stream, size_t bytes);

  /// Forgets all memory, for when the context is already gone.
  void abandon();

private:
  struct Arena {
    CUstream stream = nullptr;
    /// CU_STREAM_PER_THREAD is another stream on each thread.
    std::thread::id thread;
    std::mutex mutex;
    DeviceBuffer buffer;
    /// The capture that used the buffer last, if any.
    std::optional<uint64_t> capture;
    std::vector<DeviceBuffer> keptForGraphs;
  };

  Arena &getArena(CUstream stream);
  absl::Status grow(Arena &arena, size_t bytes);

  const Driver &driver;
  std::mutex mutex;
  std::deque<Arena> arenas;
};

} // namespace gpufuse

#endif // GPUFUSE_LIB_RUNTIME_WORKSPACEPOOL_H
