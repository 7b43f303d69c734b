//===- Card.h - The simulated GPU's limits ----------------------*- C++ -*-===//

#ifndef GPUFUSE_SIMULATOR_MACHINE_CARD_H
#define GPUFUSE_SIMULATOR_MACHINE_CARD_H

#include <cstdint>

namespace gpufuse::sim {

struct Kernel;

constexpr unsigned kMaxBlockThreads = 1024;
constexpr unsigned kMaxBlockDepth = 64;
constexpr unsigned kRegistersPerSm = 65536;
/// More than this needs CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES.
constexpr unsigned kDefaultSharedBytes = 48 * 1024;
constexpr unsigned kPortableClusterSize = 8;

struct Card {
  /// The usual card of an architecture, or null.
  static const Card *find(int computeCapability);

  unsigned getMaxBlockSharedBytes() const;
  unsigned getBlocksPerSm(const Kernel &kernel, unsigned threads,
                          uint64_t dynamicSharedBytes) const;
  /// How many clusters can be resident at once.
  unsigned getResidentClusters(const Kernel &kernel, unsigned threads,
                               uint64_t dynamicSharedBytes,
                               unsigned clusterSize) const;

  int computeCapability;
  const char *name;
  unsigned smCount;
  unsigned sharedBytesPerSm;
  unsigned threadsPerSm;
  unsigned blocksPerSm;
  unsigned maxClusterSize;
  unsigned clockMhz;
  unsigned l2Mebibytes;
  unsigned memoryGibibytes;
};

/// The registers a thread starts with, if the kernel's directives fix them, or
/// else 0. Only ptxas knows how many an unconstrained kernel takes.
unsigned getRegisterLimit(const Kernel &kernel);

} // namespace gpufuse::sim

#endif // GPUFUSE_SIMULATOR_MACHINE_CARD_H
