//===- TrialBuffers.h - A trial's memory on the device ----------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_MEASUREMENT_TRIALBUFFERS_H
#define GPUFUSE_TUNER_MEASUREMENT_TRIALBUFFERS_H

#include "Instruments.h"

#include "gpufuse/Runtime/Executable.h"
#include "gpufuse/Support/HostTensor.h"

namespace gpufuse {

/// A program's random arguments, its results and its workspace. Each lies
/// between two bands of memory that nothing may write.
class TrialBuffers {
public:
  TrialBuffers(const Driver &driver, int device, const Instruments &instruments)
      : driver(driver), device(device), instruments(instruments) {}

  /// Whether `allocate` would draw the arguments that are here.
  bool suit(const Program &program, std::span<const int64_t> sizes) const;
  absl::Status allocate(const Program &program, std::span<const int64_t> sizes);
  absl::Status allocateWorkspace(const Executable &executable);
  Call getCall() const;

  /// Fills the results and the workspace.
  absl::Status poison(unsigned char byte) const;
  /// Fails if an argument or a band has changed.
  absl::Status checkForStrayWrites() const;
  absl::StatusOr<uint64_t> getResultsChecksum() const;
  absl::StatusOr<std::vector<HostTensor>> downloadResults() const;

private:
  struct Guarded {
    DeviceBuffer memory;
    size_t size = 0;

    uint64_t getAddress() const;
  };
  struct Tensor : Guarded {
    ElementType type;
    std::vector<int64_t> shape;
    /// Of an argument and its bands, as they were uploaded.
    uint64_t checksum = 0;
  };

  absl::StatusOr<Guarded> allocateGuarded(size_t bytes) const;
  absl::Status add(HostTensor tensor, std::vector<Tensor> &tensors);
  absl::Status fill(const Guarded &buffer, unsigned char byte) const;
  absl::Status checkBands(const Guarded &buffer, const std::string &name) const;

  const Driver &driver;
  int device;
  const Instruments &instruments;
  Signature signature;
  std::vector<Distribution> distributions;
  std::vector<int64_t> symbols;

  std::vector<Tensor> arguments, results;
  /// Of the arguments, then the results.
  std::vector<TensorRef> references;
  Guarded workspace;
};

} // namespace gpufuse

#endif // GPUFUSE_TUNER_MEASUREMENT_TRIALBUFFERS_H
