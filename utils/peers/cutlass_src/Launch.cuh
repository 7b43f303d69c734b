//===- Launch.cuh - How to launch a CUTLASS kernel --------------*- C++ -*-===//
//
// CUTLASS launches through the CUDA runtime, which only works on a real driver.
// So each peer is a library that fills in the kernel's parameter and launch
// shape, and the caller launches its PTX or cubin through the driver API.
// cutlass.py mirrors these structs, and defines the macros in capitals.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_BENCHMARKS_LAUNCH_CUH
#define GPUFUSE_BENCHMARKS_LAUNCH_CUH

#include <cstdint>
#include <cstring>
#include <cuda.h>

/// out = ACTIVATION(a * b + bias + residual), with every matrix dense.
struct Problem {
  void *a, *b, *bias, *residual, *out;
  /// Zeroed, and at least Launch::workspaceBytes long.
  void *workspace;
  decltype(&cuTensorMapEncodeTiled) encodeTiled;
  int32_t m, n, k, smCount, splits;
};

struct Launch {
  uint64_t workspaceBytes;
  uint32_t grid[3], cluster[3], threads, sharedBytes;
  uint32_t parameterBytes = 0;
  unsigned char parameter[4096] = {};

  template <typename Params>
  void setParameter(const Params &params) {
    static_assert(sizeof params <= sizeof parameter);
    parameterBytes = sizeof params;
    std::memcpy(parameter, &params, sizeof params);
  }
};

/// Returns whether the kernel can solve the problem.
extern "C" __attribute__((visibility("default"))) bool
describeLaunch(const Problem *problem, Launch *launch);

#endif // GPUFUSE_BENCHMARKS_LAUNCH_CUH
