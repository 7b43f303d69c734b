//===- Memory.cpp - Allocating, copying and filling memory ----------------===//

#include "Driver/Driver.h"

#include <cstring>

using namespace gpufuse::sim;

static uint64_t getFreeBytes(Driver &driver) {
  uint64_t total = uint64_t(driver.getCard().memoryGibibytes) << 30;
  uint64_t used = 0;
  for (const auto &[handle, context] : driver.contexts.objects)
    if (context.device == driver.getContext().device)
      used += driver.memory.getAllocatedBytes(handle);
  return total - std::min(used, total);
}

static uint64_t allocate(Driver &driver, Allocation::Kind kind, size_t bytes) {
  CUcontext context = driver.getContext().handle;
  driver.checkUnsafeCall("allocating memory");
  requireValue(bytes != 0, "an allocation cannot be empty");
  if (bytes > getFreeBytes(driver))
    fail(CUDA_ERROR_OUT_OF_MEMORY, "the simulated card has ",
         getFreeBytes(driver), " bytes free, not ", bytes);
  return driver.memory.allocate(kind, bytes, context).address;
}

static void release(Driver &driver, uint64_t address, bool isHost) {
  driver.checkUnsafeCall("freeing memory");
  Allocation *allocation = driver.memory.find(address, 1);
  requireValue(allocation && allocation->address == address &&
                   allocation->kind != Allocation::Registered &&
                   (allocation->kind == Allocation::Host) == isHost,
               hex(address), " is not the start of such an allocation");
  // Freeing waits for the device.
  auto owner = static_cast<CUcontext>(const_cast<void *>(allocation->owner));
  driver.waitFor(driver.contexts[owner].submitted);
  driver.memory.release(address);
}

static uint8_t *getDeviceBytes(Driver &driver, CUdeviceptr address,
                               size_t bytes) {
  Allocation *allocation = driver.memory.find(address, bytes);
  requireValue(allocation, "the ", bytes, " bytes at ", hex(address),
               " are not within one allocation");
  return allocation->touch(address, bytes);
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes) {
  return call([&](Driver &driver) {
    CUdeviceptr &result = deref(pointer);
    result = allocate(driver, Allocation::Device, bytes);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned) {
  return call([&](Driver &driver) {
    CUdeviceptr &result = deref(pointer);
    result = allocate(driver, Allocation::Managed, bytes);
  });
}

CUresult cuMemAllocHost(void **pointer, size_t bytes) {
  return call([&](Driver &driver) {
    void *&result = deref(pointer);
    result =
        reinterpret_cast<void *>(allocate(driver, Allocation::Host, bytes));
  });
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned) {
  return cuMemAllocHost(pointer, bytes);
}

CUresult cuMemFree(CUdeviceptr pointer) {
  return call([&](Driver &driver) {
    if (pointer != 0)
      release(driver, pointer, /*isHost=*/false);
  });
}

CUresult cuMemFreeHost(void *pointer) {
  return call([&](Driver &driver) {
    release(driver, reinterpret_cast<uint64_t>(pointer), /*isHost=*/true);
  });
}

CUresult cuMemHostRegister(void *pointer, size_t bytes, unsigned) {
  return call([&](Driver &driver) {
    requireValue(pointer && bytes != 0, "the range is empty");
    driver.checkUnsafeCall("registering memory");
    driver.memory.registerHost(pointer, bytes, driver.getContext().handle);
  });
}

CUresult cuMemHostUnregister(void *pointer) {
  return call([&](Driver &driver) {
    auto address = reinterpret_cast<uint64_t>(pointer);
    Allocation *allocation = driver.memory.find(address, 1);
    if (!allocation || allocation->address != address ||
        allocation->kind != Allocation::Registered)
      fail(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, hex(address),
           " is not registered");
    driver.memory.release(address);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pointer, void *host, unsigned) {
  return call([&](Driver &driver) {
    auto address = reinterpret_cast<uint64_t>(host);
    getDeviceBytes(driver, address, 1);
    deref(pointer) = address;
  });
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return call([&](Driver &driver) {
    deref(free) = getFreeBytes(driver);
    deref(total) = size_t(driver.getCard().memoryGibibytes) << 30;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *bytes,
                              CUdeviceptr pointer) {
  return call([&](Driver &driver) {
    Allocation *allocation = driver.memory.find(pointer, 1);
    if (!allocation)
      fail(CUDA_ERROR_NOT_FOUND, hex(pointer), " is in no allocation");
    if (base)
      *base = allocation->address;
    if (bytes)
      *bytes = allocation->bytes;
  });
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute,
                               CUdeviceptr pointer) {
  return call([&](Driver &driver) {
    Allocation *allocation = driver.memory.find(pointer, 1);
    requireValue(data && allocation, hex(pointer), " is in no allocation");
    auto context =
        static_cast<CUcontext>(const_cast<void *>(allocation->owner));
    auto give = [&](auto value) { std::memcpy(data, &value, sizeof value); };
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return give(reinterpret_cast<uintptr_t>(context));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(allocation->kind <= Allocation::Managed ? CU_MEMORYTYPE_DEVICE
                                                          : CU_MEMORYTYPE_HOST);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return give(pointer);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return give(driver.contexts[context].device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return give(allocation->address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return give(allocation->bytes);
    default:
      fail(CUDA_ERROR_NOT_SUPPORTED, "pointer attribute ", int(attribute),
           " is not simulated");
    }
  });
}

namespace {
/// Hands out device memory to a copy or fill, and notes what it used.
class Transfer {
public:
  Transfer(Driver &driver, const char *name)
      : driver(driver), footprint(std::make_shared<Footprint>(name)) {}

  const uint8_t *read(CUdeviceptr address, size_t bytes) {
    return access(address, bytes, /*isWrite=*/false);
  }
  uint8_t *write(CUdeviceptr address, size_t bytes) {
    return access(address, bytes, /*isWrite=*/true);
  }
  Use getUse() const { return footprint; }

private:
  uint8_t *access(CUdeviceptr address, size_t bytes, bool isWrite) {
    uint8_t *data = getDeviceBytes(driver, address, bytes);
    footprint->add(address, bytes, isWrite);
    return data;
  }

  Driver &driver;
  std::shared_ptr<Footprint> footprint;
};
} // namespace

/// A copy or fill waits for all earlier kernels, and later ones wait for it.
template <typename Body>
static void submit(Driver &driver, CUstream stream, const char *name,
                   Body body) {
  driver.submit(stream, [&driver, name, body](UnfinishedKernels &unfinished) {
    unfinished.clear();
    Transfer transfer(driver, name);
    body(transfer);
    return std::vector{transfer.getUse()};
  });
}

static bool isPageable(Driver &driver, const void *host) {
  return !driver.memory.find(reinterpret_cast<uint64_t>(host), 1);
}

static void waitForStream(Driver &driver, CUstream stream) {
  stream = driver.resolve(stream);
  if (!driver.streams[stream].capture)
    driver.waitFor(driver.catchUp(stream));
}

static void copyToDevice(Driver &driver, CUdeviceptr to, const void *from,
                         size_t bytes, CUstream stream) {
  submit(driver, stream, "a copy", [=](Transfer &transfer) {
    requireValue(from || bytes == 0, "the source is null");
    if (bytes != 0)
      std::memcpy(transfer.write(to, bytes), from, bytes);
  });
}

static void copyToHost(Driver &driver, void *to, CUdeviceptr from, size_t bytes,
                       CUstream stream) {
  submit(driver, stream, "a copy", [=](Transfer &transfer) {
    requireValue(to || bytes == 0, "the destination is null");
    if (bytes != 0)
      std::memcpy(to, transfer.read(from, bytes), bytes);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes,
                           CUstream stream) {
  return call(
      [&](Driver &driver) { copyToDevice(driver, to, from, bytes, stream); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return call([&](Driver &driver) {
    copyToHost(driver, to, from, bytes, stream);
    if (isPageable(driver, to))
      waitForStream(driver, stream);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return call([&](Driver &driver) {
    submit(driver, stream, "a copy", [=](Transfer &transfer) {
      if (bytes != 0)
        std::memmove(transfer.write(to, bytes), transfer.read(from, bytes),
                     bytes);
    });
  });
}

/// From pageable memory, it returns once the bytes are staged, which may be
/// before they have arrived.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  return call([&](Driver &driver) {
    waitForStream(driver, nullptr);
    copyToDevice(driver, to, from, bytes, nullptr);
    if (!isPageable(driver, from))
      waitForStream(driver, nullptr);
  });
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  return call([&](Driver &driver) {
    copyToHost(driver, to, from, bytes, nullptr);
    waitForStream(driver, nullptr);
  });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return cuMemcpyDtoDAsync(to, from, bytes, nullptr);
}

template <typename T>
static CUresult fill(CUdeviceptr to, T value, size_t count, CUstream stream) {
  return call([&](Driver &driver) {
    submit(driver, stream, "a fill", [=](Transfer &transfer) {
      requireValue(to % sizeof(T) == 0 && count <= SIZE_MAX / sizeof(T),
                   "the range to fill is misaligned or too long");
      if (count != 0)
        std::fill_n(
            reinterpret_cast<T *>(transfer.write(to, count * sizeof(T))), count,
            value);
    });
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count,
                         CUstream stream) {
  return fill(to, value, count, stream);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count,
                          CUstream stream) {
  return fill(to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count,
                          CUstream stream) {
  return fill(to, value, count, stream);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(to, value, count, nullptr);
}

CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) {
  return fill(to, value, count, nullptr);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return fill(to, value, count, nullptr);
}
