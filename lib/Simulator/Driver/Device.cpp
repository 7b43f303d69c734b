//===- Device.cpp - Devices and their attributes --------------------------===//

#include "Driver/Driver.h"

#include <cstdio>

using namespace gpufuse::sim;

Card Driver::getCard() const {
  Card card = *Card::find(settings.computeCapability);
  if (settings.smCount != 0)
    card.smCount = settings.smCount;
  return card;
}

void Driver::checkDevice(CUdevice device) const {
  if (device < 0 || device >= settings.deviceCount)
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device ", device);
}

static unsigned getAttribute(const Card &card, CUdevice_attribute attribute) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return card.computeCapability / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return card.computeCapability % 10;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return card.smCount;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    return kWarpSize;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    return kMaxBlockThreads;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
    return kMaxBlockDepth;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    return INT32_MAX;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
    return UINT16_MAX;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
    return kDefaultSharedBytes;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return card.getMaxBlockSharedBytes();
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
    return card.sharedBytesPerSm;
  case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
    return kSharedBase;
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
    return kRegistersPerSm;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    return card.threadsPerSm;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
    return card.blocksPerSm;
  case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    return card.clockMhz * 1000;
  case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
    return card.l2Mebibytes << 20;
  case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
  case CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED:
    return card.computeCapability >= 90;
  case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
  case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
  case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
  case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
  case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    return 1;
  default:
    // The simulator has none of the other features.
    requireValue(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX,
                 "there is no device attribute ", int(attribute));
    return 0;
  }
}

CUresult cuDeviceGetCount(int *count) {
  return call(
      [&](Driver &driver) { deref(count) = driver.settings.deviceCount; });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return call([&](Driver &driver) {
    driver.checkDevice(ordinal);
    deref(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  return call([&](Driver &driver) {
    driver.checkDevice(device);
    requireValue(name && length > 0, "there is no room for the name");
    std::snprintf(name, length, "Simulated %s", driver.getCard().name);
  });
}

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device) {
  return call([&](Driver &driver) {
    driver.checkDevice(device);
    requireValue(id && length > 0, "there is no room for the identifier");
    std::snprintf(id, length, "FFFF:%02X:00.0", device);
  });
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  return call([&](Driver &driver) {
    driver.checkDevice(device);
    deref(uuid) = {"gpufuse-sim"};
    uuid->bytes[15] = char(device);
  });
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  return call([&](Driver &driver) {
    driver.checkDevice(device);
    deref(bytes) = size_t(driver.getCard().memoryGibibytes) << 30;
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  return call([&](Driver &driver) {
    driver.checkDevice(device);
    deref(value) = int(getAttribute(driver.getCard(), attribute));
  });
}
