//===- Instruments.cpp - The kernels that measuring needs -----------------===//

#include "Instruments.h"

#include "gpufuse/Support/Status.h"

#include <algorithm>

namespace gpufuse {

static constexpr const char *kPtx =
#include "Instruments.inc"
    ;

static constexpr uint32_t kThreads = 256, kBlocksPerSm = 8;
/// L2 is not strictly least recently used, so it takes more than its own size.
static constexpr size_t kFillerInL2Sizes = 3;

absl::StatusOr<std::unique_ptr<Instruments>>
Instruments::load(const Driver &driver, const DeviceInfo &device) {
  std::unique_ptr<Instruments> own(new Instruments(driver, device.numSms));
  GPUFUSE_RETURN_IF_ERROR(
      GPUFUSE_CU(driver, cuModuleLoadData, &own->module, kPtx));
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuModuleGetFunction, &own->empty,
                                     own->module, "empty"));
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuModuleGetFunction,
                                     &own->checksum, own->module, "checksum"));
  GPUFUSE_ASSIGN_OR_RETURN(own->total,
                           DeviceBuffer::allocate(driver, sizeof(uint64_t)));
  // The simulator is slow, and has no cache.
  size_t bytes =
      driver.isSimulator() ? kWordBytes : kFillerInL2Sizes * device.l2Bytes;
  GPUFUSE_ASSIGN_OR_RETURN(own->filler, DeviceBuffer::allocate(driver, bytes));
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(
      driver, cuMemsetD8Async, own->filler.getAddress(), 0, bytes, nullptr));
  return own;
}

Instruments::~Instruments() {
  if (module)
    driver.cuModuleUnload(module);
}

absl::Status Instruments::launchEmpty() const {
  CUlaunchConfig config = {1, 1, 1, 1, 1, 1};
  return GPUFUSE_CU(driver, cuLaunchKernelEx, &config, empty, nullptr, nullptr);
}

absl::Status Instruments::launchChecksum(const DeviceBuffer &buffer,
                                         uint64_t sum) const {
  uint64_t words = buffer.getAddress(), count = buffer.getSize() / kWordBytes;
  auto blocks = static_cast<uint32_t>(std::clamp<uint64_t>(
      count / kThreads, 1, uint64_t{kBlocksPerSm} * numSms));
  CUlaunchConfig config = {blocks, 1, 1, kThreads, 1, 1};
  void *parameters[] = {&words, &count, &sum};
  return GPUFUSE_CU(driver, cuLaunchKernelEx, &config, checksum, parameters,
                    nullptr);
}

absl::Status Instruments::flushCache() const {
  return launchChecksum(filler, /*sum=*/0);
}

absl::StatusOr<uint64_t>
Instruments::getChecksum(const DeviceBuffer &buffer) const {
  GPUFUSE_RETURN_IF_ERROR(GPUFUSE_CU(driver, cuMemsetD8Async,
                                     total.getAddress(), 0, total.getSize(),
                                     nullptr));
  GPUFUSE_RETURN_IF_ERROR(launchChecksum(buffer, total.getAddress()));
  uint64_t sum = 0;
  GPUFUSE_RETURN_IF_ERROR(
      GPUFUSE_CU(driver, cuMemcpyDtoH, &sum, total.getAddress(), sizeof(sum)));
  return sum;
}

} // namespace gpufuse
