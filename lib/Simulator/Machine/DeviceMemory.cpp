//===- DeviceMemory.cpp - Allocations in global memory --------------------===//

#include "Machine/DeviceMemory.h"

#include "Error.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace gpufuse::sim {

constexpr uint64_t kChunkBytes = 16384;
/// The gap between allocations, so that an overrun does not land in the next.
constexpr uint64_t kGapBytes = uint64_t(1) << 24;

Allocation::Allocation(Kind kind, uint64_t address, uint64_t bytes,
                       const void *owner)
    : kind(kind), address(address), bytes(bytes), owner(owner),
      data(reinterpret_cast<uint8_t *>(address)) {
  if (kind == Registered)
    return;
  void *mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED)
    fail(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map ", bytes, " bytes");
  data = static_cast<uint8_t *>(mapping);
  untouchedChunks = (bytes + kChunkBytes - 1) / kChunkBytes;
  touched.resize(untouchedChunks);
  if (kind != Device) {
    this->address = reinterpret_cast<uint64_t>(data);
    poison(0, bytes);
  }
}

Allocation::~Allocation() {
  if (kind != Registered)
    munmap(data, bytes);
}

void Allocation::poison(uint64_t offset, uint64_t length) {
  for (uint64_t chunk = offset / kChunkBytes;
       chunk * kChunkBytes < offset + length; ++chunk) {
    if (touched[chunk])
      continue;
    uint64_t start = chunk * kChunkBytes;
    std::memset(data + start, kPoison, std::min(kChunkBytes, bytes - start));
    touched[chunk] = true;
    --untouchedChunks;
  }
}

Allocation &DeviceMemory::insert(std::unique_ptr<Allocation> allocation) {
  uint64_t address = allocation->address;
  return *(allocations[address] = std::move(allocation));
}

Allocation &DeviceMemory::allocate(Allocation::Kind kind, uint64_t bytes,
                                   const void *owner, uint64_t alignment) {
  uint64_t address = nextAddress + std::max<uint64_t>(alignment, 256);
  Allocation &allocation =
      insert(std::make_unique<Allocation>(kind, address, bytes, owner));
  nextAddress += (bytes / kGapBytes + 2) * kGapBytes;
  return allocation;
}

Allocation &DeviceMemory::registerHost(void *pointer, uint64_t bytes,
                                       const void *owner) {
  auto address = reinterpret_cast<uint64_t>(pointer);
  Allocation *before = findNearest(address + bytes - 1);
  if (before && before->address + before->bytes > address)
    fail(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the range at ",
         hex(address), " overlaps one that is registered");
  return insert(std::make_unique<Allocation>(Allocation::Registered, address,
                                             bytes, owner));
}

void DeviceMemory::releaseAll(const void *owner) {
  std::erase_if(allocations, [&](const auto &entry) {
    return entry.second->owner == owner;
  });
}

Allocation *DeviceMemory::findNearest(uint64_t address) const {
  auto after = allocations.upper_bound(address);
  return after == allocations.begin() ? nullptr : (--after)->second.get();
}

Allocation *DeviceMemory::find(uint64_t address, uint64_t bytes) const {
  Allocation *nearest = findNearest(address);
  return nearest && nearest->contains(address, bytes) ? nearest : nullptr;
}

uint64_t DeviceMemory::getAllocatedBytes(const void *owner) const {
  uint64_t total = 0;
  for (const auto &[address, allocation] : allocations)
    if (allocation->kind == Allocation::Device && allocation->owner == owner)
      total += allocation->bytes;
  return total;
}

} // namespace gpufuse::sim
