//===- Device.h - Devices, contexts and memory ------------------*- C++ -*-===//

#ifndef GPUFUSE_RUNTIME_DEVICE_H
#define GPUFUSE_RUNTIME_DEVICE_H

#include "gpufuse/Runtime/Driver.h"

#include <utility>

namespace gpufuse {

struct DeviceInfo {
  /// For example "NVIDIA H100 80GB HBM3".
  std::string name;
  /// Major times ten plus minor: 90 for Hopper.
  int capability = 0;
  int numSms = 0;
  /// For one block, after opting in.
  int maxSharedBytes = 0;
  /// The highest that the SMs run at.
  int clockMhz = 0;
  /// From the memory's clock and bus, in units of 10^9 bytes a second.
  int dramGBps = 0;
  int l2Bytes = 0;

  /// Fails, with the remedy, if gpufuse has no target that runs on it.
  absl::Status checkSupported() const;
};

absl::StatusOr<DeviceInfo> getDeviceInfo(const Driver &driver, int device);

/// 90 for "sm_90a", and 0 for what names no architecture.
int getCapability(std::string_view arch);

/// Whether a cubin for `arch`, such as "sm_80", runs on that compute
/// capability.
bool runsOn(std::string_view arch, int capability);

/// Makes a context of `device` current for its lifetime: the thread's own if
/// that is on the device, else the primary one, which then stays retained.
class ContextScope {
public:
  static absl::StatusOr<ContextScope> enter(const Driver &driver, int device);
  ContextScope(ContextScope &&other)
      : driver(other.driver), context(other.context),
        pushed(std::exchange(other.pushed, false)) {}
  ~ContextScope();

  CUcontext get() const { return context; }

private:
  ContextScope(const Driver &driver, CUcontext context, bool pushed)
      : driver(&driver), context(context), pushed(pushed) {}

  const Driver *driver;
  CUcontext context;
  bool pushed;
};

/// Owns device memory. Its context must be current whenever it is used or
/// destroyed. A buffer of no bytes has the address 0.
class DeviceBuffer {
public:
  static absl::StatusOr<DeviceBuffer> allocate(const Driver &driver,
                                               size_t bytes);
  /// Allocates a copy of `contents`.
  static absl::StatusOr<DeviceBuffer> upload(const Driver &driver,
                                             std::string_view contents);
  DeviceBuffer() = default;
  DeviceBuffer(DeviceBuffer &&other) { *this = std::move(other); }
  DeviceBuffer &operator=(DeviceBuffer &&other);
  ~DeviceBuffer();

  uint64_t getAddress() const { return address; }
  size_t getSize() const { return size; }
  /// The streams that write the buffer must have been synchronised.
  absl::StatusOr<std::string> download() const;
  /// Forgets the memory, for when its context is already gone.
  void abandon() { address = 0; }

private:
  const Driver *driver = nullptr;
  CUdeviceptr address = 0;
  size_t size = 0;
};

} // namespace gpufuse

#endif // GPUFUSE_RUNTIME_DEVICE_H
