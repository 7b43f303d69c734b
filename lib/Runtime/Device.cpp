//===- Device.cpp - Devices, contexts and memory --------------------------===//

#include "gpufuse/Runtime/Device.h"

#include "gpufuse/Support/Status.h"

#include "absl/strings/str_cat.h"

#include <charconv>
#include <map>
#include <mutex>

using namespace gpufuse;

static absl::StatusOr<CUdevice> getDevice(const Driver &driver, int ordinal) {
  CUdevice device;
  if (absl::Status status = GPUFUSE_CU(driver, cuDeviceGet, &device, ordinal);
      !status.ok())
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no device ", ordinal, " (", status.message(), ")"));
  return device;
}

absl::StatusOr<DeviceInfo> gpufuse::getDeviceInfo(const Driver &driver,
                                                  int device) {
  GPUFUSE_ASSIGN_OR_RETURN(CUdevice handle, getDevice(driver, device));
  char name[256] = "";
  GPUFUSE_RETURN_IF_ERROR(
      GPUFUSE_CU(driver, cuDeviceGetName, name, sizeof(name) - 1, handle));
  DeviceInfo info = {name};
  int major = 0, minor = 0, clockKhz = 0, memoryKhz = 0, busBits = 0;
  for (auto [value, attribute] :
       {std::pair{&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&info.numSms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {&clockKhz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
        {&memoryKhz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
        {&busBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
        {&info.l2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
        {&info.maxSharedBytes,
         CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN}})
    GPUFUSE_RETURN_IF_ERROR(
        GPUFUSE_CU(driver, cuDeviceGetAttribute, value, attribute, handle));
  info.capability = major * 10 + minor;
  info.clockMhz = clockKhz / 1000;
  // The bus moves data on both edges of the clock.
  info.dramGBps =
      static_cast<int>(int64_t{2} * memoryKhz * (busBits / 8) / 1'000'000);
  return info;
}

absl::Status DeviceInfo::checkSupported() const {
  // The oldest target of each family.
  for (const char *arch : {"sm_80", "sm_90a", "sm_100", "sm_120"})
    if (runsOn(arch, capability))
      return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "gpufuse has no target for the ", name, " (compute capability ",
      capability / 10, ".", capability % 10,
      "). It needs 8.x, 9.0, 10.x or 12.x: use such a card, or the device "
      "'sim' for the simulator"));
}

int gpufuse::getCapability(std::string_view arch) {
  int capability = 0;
  if (arch.starts_with("sm_"))
    std::from_chars(arch.data() + 3, arch.data() + arch.size(), capability);
  return capability;
}

bool gpufuse::runsOn(std::string_view arch, int capability) {
  int own = getCapability(arch);
  if (arch.ends_with('a'))
    return own == capability;
  return own / 10 == capability / 10 && own <= capability;
}

static absl::StatusOr<CUcontext> getPrimaryContext(const Driver &driver,
                                                   CUdevice device) {
  static std::mutex mutex;
  static auto &retained =
      *new std::map<std::pair<const Driver *, CUdevice>, CUcontext>;
  std::lock_guard lock(mutex);
  CUcontext &context = retained[{&driver, device}];
  if (!context)
    GPUFUSE_RETURN_IF_ERROR(
        GPUFUSE_CU(driver, cuDevicePrimaryCtxRetain, &context, device));
  return context;
}

absl::StatusOr<ContextScope> ContextScope::enter(const Driver &driver,
                                                 int device) {
  GPUFUSE_ASSIGN_OR_RETURN(CUdevice wanted, getDevice(driver, device));
  CUcontext context = nullptr;
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuCtxGetCurrent, &context));
  if (context) {
    CUdevice current;
    GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuCtxGetDevice, &current));
    if (current == wanted)
      return ContextScope(driver, context, /*pushed=*/false);
  }
  GPUFUSE_ASSIGN_OR_RETURN(context, getPrimaryContext(driver, wanted));
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuCtxPushCurrent, context));
  return ContextScope(driver, context, /*pushed=*/true);
}

ContextScope::~ContextScope() {
  CUcontext popped;
  if (pushed)
    driver->cuCtxPopCurrent(&popped);
}

absl::StatusOr<DeviceBuffer> DeviceBuffer::allocate(const Driver &driver,
                                                    size_t bytes) {
  DeviceBuffer buffer;
  buffer.driver = &driver;
  buffer.size = bytes;
  if (bytes != 0)
    if (absl::Status status =
            GPUFUSE_CU(driver, cuMemAlloc, &buffer.address, bytes);
        !status.ok())
      return addContext(status, absl::StrCat("allocating ", bytes, " bytes"));
  return buffer;
}

absl::StatusOr<DeviceBuffer> DeviceBuffer::upload(const Driver &driver,
                                                  std::string_view contents) {
  GPUFUSE_ASSIGN_OR_RETURN(DeviceBuffer buffer,
                           allocate(driver, contents.size()));
  if (contents.empty())
    return buffer;
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuMemcpyHtoD, buffer.address,
                                     contents.data(), contents.size()));
  // A copy from pageable memory may return before the data has arrived, and
  // non-blocking streams would not wait for it.
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuStreamSynchronize, nullptr));
  return buffer;
}

DeviceBuffer &DeviceBuffer::operator=(DeviceBuffer &&other) {
  std::swap(driver, other.driver);
  std::swap(address, other.address);
  std::swap(size, other.size);
  return *this;
}

DeviceBuffer::~DeviceBuffer() {
  if (address != 0)
    driver->cuMemFree(address);
}

absl::StatusOr<std::string> DeviceBuffer::download() const {
  std::string contents(size, '\0');
  if (size != 0)
    GPUFUSE_RETURN_IF_ERROR(
        GPUFUSE_CU(*driver, cuMemcpyDtoH, contents.data(), address, size));
  return contents;
}
