//===- Instruments.h - The kernels that measuring needs ---------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_MEASUREMENT_INSTRUMENTS_H
#define GPUFUSE_TUNER_MEASUREMENT_INSTRUMENTS_H

#include "gpufuse/Runtime/Device.h"

namespace gpufuse {

/// Launches the kernels of Instruments.ptx on the default stream. Its context
/// must be current whenever it is used or destroyed.
class Instruments {
public:
  static constexpr size_t kWordBytes = 16;

  static absl::StatusOr<std::unique_ptr<Instruments>>
  load(const Driver &driver, const DeviceInfo &device);
  Instruments(const Instruments &) = delete;
  ~Instruments();

  absl::Status launchEmpty() const;

  /// Fills L2 with other data. It reads, since a write would leave dirty lines
  /// whose way back to DRAM the next kernel would pay for.
  absl::Status flushCache() const;

  /// Hashes the buffer on the device, and waits for the result. Its size is a
  /// multiple of `kWordBytes`.
  absl::StatusOr<uint64_t> getChecksum(const DeviceBuffer &buffer) const;

private:
  Instruments(const Driver &driver, int numSms)
      : driver(driver), numSms(numSms) {}

  absl::Status launchChecksum(const DeviceBuffer &buffer, uint64_t sum) const;

  const Driver &driver;
  int numSms;
  CUmodule module = nullptr;
  CUfunction empty = nullptr, checksum = nullptr;
  DeviceBuffer filler, total;
};

} // namespace gpufuse

#endif // GPUFUSE_TUNER_MEASUREMENT_INSTRUMENTS_H
