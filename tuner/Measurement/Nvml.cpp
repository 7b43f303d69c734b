//===- Nvml.cpp - What nvidia-smi would show ------------------------------===//
//
// nvml.h is in no CUDA package that gpufuse needs otherwise, so the five
// functions are declared here. Each returns 0 on success.
//
//===----------------------------------------------------------------------===//

#include "Nvml.h"

#include "gpufuse/Support/Status.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

#include <dlfcn.h>

#include <cstdlib>

namespace gpufuse {
namespace {

constexpr int kSmClock = 1;

struct UtilizationPercents {
  unsigned gpu;
  unsigned memory;
};

template <typename... Arguments>
absl::Status call(void *library, const char *name, Arguments... arguments) {
  auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  if (!function)
    return absl::UnavailableError(absl::StrCat("NVML has no ", name));
  if (int error = function(arguments...))
    return absl::UnavailableError(
        absl::StrCat(name, " failed with error ", error));
  return absl::OkStatus();
}

} // namespace

absl::StatusOr<DeviceLoad> readDeviceLoad(const Driver &driver, int device) {
  const char *named = std::getenv("GPUFUSE_NVML");
  void *library = dlopen(named && *named ? named : "libnvidia-ml.so.1",
                         RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return absl::UnavailableError(
        absl::StrCat("cannot open NVML: ", dlerror()));
  GPUFUSE_RETURN_IF_ERROR(call(library, "nvmlInit_v2"));
  absl::Cleanup shutDown = [&] { call(library, "nvmlShutdown").IgnoreError(); };

  // NVML numbers devices its own way, and ignores CUDA_VISIBLE_DEVICES.
  char busId[32] = {};
  GPUFUSE_RETURN_IF_ERROR(
      GPUFUSE_CU(driver, cuDeviceGetPCIBusId, busId, sizeof(busId), device));
  void *handle = nullptr;
  GPUFUSE_RETURN_IF_ERROR(
      call(library, "nvmlDeviceGetHandleByPciBusId_v2", &busId[0], &handle));

  UtilizationPercents percents = {};
  GPUFUSE_RETURN_IF_ERROR(
      call(library, "nvmlDeviceGetUtilizationRates", handle, &percents));
  unsigned clockMhz = 0;
  GPUFUSE_RETURN_IF_ERROR(
      call(library, "nvmlDeviceGetClockInfo", handle, kSmClock, &clockMhz));
  return DeviceLoad{percents.gpu / 100.0, static_cast<double>(clockMhz)};
}

} // namespace gpufuse
