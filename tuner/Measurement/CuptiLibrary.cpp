//===- CuptiLibrary.cpp - CUPTI, opened at run time -----------------------===//

#include "CuptiLibrary.h"

#include "gpufuse/Compiler/CudaLibraries.h"

#include "absl/strings/str_cat.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

namespace gpufuse {

static absl::StatusOr<void *> load() {
  std::vector<std::string> paths = getCudaLibraryPaths("libcupti.so.13");
  if (const char *named = std::getenv("GPUFUSE_CUPTI"); named && *named)
    paths = {named};
  std::string firstError;
  for (const std::string &path : paths) {
    if (void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL))
      return library;
    if (firstError.empty())
      firstError = dlerror();
  }
  return absl::UnavailableError(absl::StrCat(
      "cannot open CUPTI 13 (", firstError,
      "): set CUDA_HOME to a CUDA 13 toolkit, or install the PyPI package "
      "nvidia-cuda-cupti"));
}

/// CUPTI opens these by name, which fails unless their folder is on the
/// loader's path or they are loaded already.
static void loadCompanions(void *cuptiFunction) {
  Dl_info info = {.dli_fname = ""};
  dladdr(cuptiFunction, &info);
  std::filesystem::path folder =
      std::filesystem::path(info.dli_fname).parent_path();
  for (const char *name : {"libnvperf_host.so", "libnvperf_target.so"})
    dlopen((folder / name).c_str(), RTLD_LAZY | RTLD_LOCAL);
}

absl::StatusOr<CuptiLibrary> CuptiLibrary::open() {
  absl::StatusOr<void *> library = load();
  if (!library.ok())
    return library.status();
  CuptiLibrary cupti;
#define GPUFUSE_BIND(function)                                                 \
  cupti.function =                                                             \
      reinterpret_cast<decltype(&::function)>(dlsym(*library, #function));     \
  if (!cupti.function)                                                         \
    return absl::UnavailableError("this CUPTI has no " #function);
  GPUFUSE_CUPTI_FUNCTIONS(GPUFUSE_BIND)
#undef GPUFUSE_BIND
  loadCompanions(reinterpret_cast<void *>(cupti.cuptiGetResultString));
  return cupti;
}

static const char *getAdvice(CUptiResult result) {
  switch (result) {
  case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
    return ": counters need root, CAP_SYS_ADMIN, CAP_PERFMON, or the driver "
           "option NVreg_RestrictProfilingToAdminUsers=0";
  case CUPTI_ERROR_HARDWARE_BUSY:
    return ": another program holds the counters; if it is DCGM, its owner can "
           "run 'dcgmi profile --pause'";
  case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
  case CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED:
    return ": another profiler or a debugger is attached";
  case CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED:
  case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
    return ": the host has not enabled profiling for this virtual GPU";
  case CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED:
  case CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED:
  case CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED:
  case CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED:
  case CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED:
    return ": the device has no counters in this mode";
  default:
    return "";
  }
}

absl::Status CuptiLibrary::check(CUptiResult result,
                                 const char *function) const {
  if (result == CUPTI_SUCCESS)
    return absl::OkStatus();
  const char *name = nullptr;
  cuptiGetResultString(result, &name);
  return absl::UnavailableError(absl::StrCat(function, " failed with ",
                                             name ? name : "error", " (",
                                             result, ")", getAdvice(result)));
}

} // namespace gpufuse
