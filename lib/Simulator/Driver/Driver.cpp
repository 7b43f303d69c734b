//===- Driver.cpp - Initialization, errors and entry points ---------------===//

#include "Driver/Driver.h"

#include <dlfcn.h>

using namespace gpufuse::sim;

ThreadState &gpufuse::sim::getThreadState() {
  static thread_local ThreadState state;
  return state;
}

Driver::Driver() {
  try {
    GpufuseSimSettings wanted = settings;
    readEnvironment(wanted);
    validate(wanted);
    settings = wanted;
  } catch (const Error &error) {
    settingsError = error;
  }
}

Driver &Driver::get() {
  // Never destroyed: clients release their handles in their own destructors.
  static auto *driver = new Driver;
  return *driver;
}

CUresult gpufuse::sim::runCall(void (*body)(void *, Driver &), void *closure,
                               bool needsInit) {
  Error failure;
  try {
    Driver &driver = Driver::get();
    std::lock_guard lock(driver.mutex);
    if (needsInit && !driver.isInitialized)
      fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    body(closure, driver);
    return CUDA_SUCCESS;
  } catch (const Error &error) {
    failure = error;
  } catch (const std::bad_alloc &) {
    failure = {CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory"};
  }
  getThreadState().lastError = failure;
  return failure.code;
}

CUresult cuInit(unsigned flags) {
  return call(
      [&](Driver &driver) {
        requireValue(flags == 0, "the flags of cuInit must be 0");
#ifdef __x86_64__
        if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
          fail(CUDA_ERROR_NO_DEVICE, "the simulator needs a CPU with AVX2");
#endif
        if (driver.settingsError)
          throw Error(*driver.settingsError);
        driver.isInitialized = true;
      },
      /*needsInit=*/false);
}

CUresult cuDriverGetVersion(int *version) {
  return call([&](Driver &) { deref(version) = CUDA_VERSION; },
              /*needsInit=*/false);
}

static const char *findErrorName(CUresult code) {
#define GPUFUSE_ERROR(name)                                                    \
  {                                                                            \
    CUDA_ERROR_##name, "CUDA_ERROR_" #name                                     \
  }
  static constexpr std::pair<CUresult, const char *> kNames[] = {
      {CUDA_SUCCESS, "CUDA_SUCCESS"},
      GPUFUSE_ERROR(INVALID_VALUE),
      GPUFUSE_ERROR(OUT_OF_MEMORY),
      GPUFUSE_ERROR(NOT_INITIALIZED),
      GPUFUSE_ERROR(NO_DEVICE),
      GPUFUSE_ERROR(INVALID_DEVICE),
      GPUFUSE_ERROR(INVALID_CONTEXT),
      GPUFUSE_ERROR(NO_BINARY_FOR_GPU),
      GPUFUSE_ERROR(INVALID_PTX),
      GPUFUSE_ERROR(INVALID_HANDLE),
      GPUFUSE_ERROR(ILLEGAL_STATE),
      GPUFUSE_ERROR(NOT_FOUND),
      GPUFUSE_ERROR(NOT_READY),
      GPUFUSE_ERROR(ILLEGAL_ADDRESS),
      GPUFUSE_ERROR(LAUNCH_OUT_OF_RESOURCES),
      GPUFUSE_ERROR(LAUNCH_TIMEOUT),
      GPUFUSE_ERROR(CONTEXT_IS_DESTROYED),
      GPUFUSE_ERROR(HOST_MEMORY_ALREADY_REGISTERED),
      GPUFUSE_ERROR(HOST_MEMORY_NOT_REGISTERED),
      GPUFUSE_ERROR(ILLEGAL_INSTRUCTION),
      GPUFUSE_ERROR(MISALIGNED_ADDRESS),
      GPUFUSE_ERROR(LAUNCH_FAILED),
      GPUFUSE_ERROR(COOPERATIVE_LAUNCH_TOO_LARGE),
      GPUFUSE_ERROR(NOT_SUPPORTED),
      GPUFUSE_ERROR(STREAM_CAPTURE_UNSUPPORTED),
      GPUFUSE_ERROR(STREAM_CAPTURE_INVALIDATED),
      GPUFUSE_ERROR(STREAM_CAPTURE_MERGE),
      GPUFUSE_ERROR(STREAM_CAPTURE_UNMATCHED),
      GPUFUSE_ERROR(STREAM_CAPTURE_UNJOINED),
      GPUFUSE_ERROR(STREAM_CAPTURE_ISOLATION),
      GPUFUSE_ERROR(STREAM_CAPTURE_IMPLICIT),
      GPUFUSE_ERROR(CAPTURED_EVENT),
      GPUFUSE_ERROR(STREAM_CAPTURE_WRONG_THREAD),
      GPUFUSE_ERROR(INVALID_CLUSTER_SIZE),
      GPUFUSE_ERROR(UNKNOWN)};
#undef GPUFUSE_ERROR
  for (auto [known, name] : kNames)
    if (known == code)
      return name;
  return nullptr;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  return name && (*name = findErrorName(error)) ? CUDA_SUCCESS
                                                : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  const Error &last = getThreadState().lastError;
  if (!text || error == CUDA_SUCCESS || error != last.code)
    return cuGetErrorName(error, text);
  *text = last.message.c_str();
  return CUDA_SUCCESS;
}

/// The library exports each function only as CUDA 13 declares it, so the
/// highest version of a name is the one to give.
CUresult cuGetProcAddress(const char *symbol, void **function, int version,
                          cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
  return call(
      [&](Driver &) {
        requireValue(symbol && function, "a required pointer is null");
        if (version / 1000 != CUDA_VERSION / 1000 ||
            flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
          fail(CUDA_ERROR_NOT_SUPPORTED,
               "the simulator has only CUDA 13's legacy-stream entry points");
        Dl_info self;
        dladdr(reinterpret_cast<void *>(&findErrorName), &self);
        void *library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
        *function = nullptr;
        for (const char *suffix : {"_v4", "_v3", "_v2", ""})
          if (!*function && std::string_view(symbol).starts_with("cu"))
            *function = dlsym(library, concat(symbol, suffix).c_str());
        dlclose(library);
        if (status)
          *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS
                              : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
      },
      /*needsInit=*/false);
}
