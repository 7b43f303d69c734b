//===- NullDriver.cpp - A CUDA driver that does nothing -------------------===//
//
// It poses as one H100, so that a call costs only what gpufuse adds to it.
//
//===----------------------------------------------------------------------===//

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdio>

/// Any address that is aligned and not null.
static constexpr uintptr_t kHandle = 1 << 20;

template <typename Result, typename Value>
static CUresult answer(Result *result, Value value) {
  *result = (Result)value;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) {
  return answer(version, CUDA_VERSION);
}
CUresult cuDeviceGetCount(int *count) { return answer(count, 1); }
CUresult cuDeviceGet(CUdevice *device, int) { return answer(device, 0); }
CUresult cuDeviceGetName(char *name, int size, CUdevice) {
  std::snprintf(name, size, "NVIDIA H100 80GB HBM3");
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return answer(value, 9);
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return answer(value, 132);
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return answer(value, 232448);
  default:
    return answer(value, 0);
  }
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return answer(context, kHandle);
}
CUresult cuCtxGetDevice(CUdevice *device) { return answer(device, 0); }
CUresult cuCtxGetId(CUcontext, unsigned long long *id) { return answer(id, 1); }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }

CUresult cuModuleLoadData(CUmodule *module, const void *) {
  return answer(module, kHandle);
}
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *) {
  return answer(function, kHandle);
}
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) {
  return CUDA_SUCCESS;
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction,
                                                     int, size_t) {
  return answer(blocks, 1);
}
CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction,
                                      const CUlaunchConfig *) {
  return answer(clusters, 66);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t) {
  return answer(address, kHandle);
}
CUresult cuMemFree(CUdeviceptr) { return CUDA_SUCCESS; }
CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, size_t, CUstream) {
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus *status) {
  return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuStreamGetCaptureInfo(CUstream, CUstreamCaptureStatus *status,
                                cuuint64_t *, CUgraph *, const CUgraphNode **,
                                const CUgraphEdgeData **, size_t *) {
  return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *) {
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *, CUtensorMapDataType, cuuint32_t,
                                void *, const cuuint64_t *, const cuuint64_t *,
                                const cuuint32_t *, const cuuint32_t *,
                                CUtensorMapInterleave, CUtensorMapSwizzle,
                                CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  return CUDA_SUCCESS;
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *, CUfunction, void **,
                          void **) {
  return CUDA_SUCCESS;
}
