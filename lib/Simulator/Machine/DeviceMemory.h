//===- DeviceMemory.h - Allocations in global memory ------------*- C++ -*-===//

#ifndef GPUFUSE_SIMULATOR_MACHINE_DEVICEMEMORY_H
#define GPUFUSE_SIMULATOR_MACHINE_DEVICEMEMORY_H

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace gpufuse::sim {

/// Fresh memory holds this byte, which makes a NaN of every float type.
constexpr uint8_t kPoison = 0xFF;

class Allocation {
public:
  enum Kind { Device, Managed, Host, Registered };

  /// Takes host memory only as it is touched, unless the host can see it.
  Allocation(Kind kind, uint64_t address, uint64_t bytes, const void *owner);
  Allocation(const Allocation &) = delete;
  ~Allocation();

  bool contains(uint64_t start, uint64_t length) const {
    return start - address < bytes && length <= bytes - (start - address);
  }
  /// The host's view of a range that `contains` accepts.
  uint8_t *touch(uint64_t start, uint64_t length) {
    uint64_t offset = start - address;
    if (untouchedChunks != 0)
      poison(offset, length);
    return data + offset;
  }

  const Kind kind;
  uint64_t address;
  const uint64_t bytes;
  /// The context that made it.
  const void *const owner;

private:
  void poison(uint64_t offset, uint64_t length);

  uint8_t *data;
  std::vector<bool> touched;
  uint64_t untouchedChunks = 0;
};

/// The unified address space. Device addresses lie above all of the host's and
/// are never reused, so a stale or host pointer always faults.
class DeviceMemory {
public:
  /// The result is aligned to 256 bytes, which is all that the driver promises.
  Allocation &allocate(Allocation::Kind kind, uint64_t bytes, const void *owner,
                       uint64_t alignment = 256);
  Allocation &registerHost(void *pointer, uint64_t bytes, const void *owner);
  void release(uint64_t address) { allocations.erase(address); }
  void releaseAll(const void *owner);

  /// The last allocation that starts at or before the address, or null.
  Allocation *findNearest(uint64_t address) const;
  Allocation *find(uint64_t address, uint64_t bytes) const;
  uint64_t getAllocatedBytes(const void *owner) const;

private:
  Allocation &insert(std::unique_ptr<Allocation> allocation);

  std::map<uint64_t, std::unique_ptr<Allocation>> allocations;
  uint64_t nextAddress = uint64_t(1) << 48;
};

} // namespace gpufuse::sim

#endif // GPUFUSE_SIMULATOR_MACHINE_DEVICEMEMORY_H
