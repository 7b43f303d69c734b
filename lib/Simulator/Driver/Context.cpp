//===- Context.cpp - Contexts ---------------------------------------------===//

#include "Driver/Driver.h"

#include <algorithm>

using namespace gpufuse::sim;

static CUcontext getCurrent() {
  const std::vector<CUcontext> &stack = getThreadState().contexts;
  return stack.empty() ? nullptr : stack.back();
}

/// The context, or for null the current one, whether or not it has faulted.
static Context &findContext(Driver &driver, CUcontext handle) {
  if (handle)
    return driver.contexts[handle];
  if (!getCurrent())
    fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  if (!driver.contexts.objects.contains(getCurrent()))
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED,
         "this thread's current context has been destroyed");
  return driver.contexts[getCurrent()];
}

Context &Driver::getContext(CUcontext handle) {
  Context &context = findContext(*this, handle);
  if (context.fault)
    throw Error(*context.fault);
  return context;
}

Context &Driver::getContext() { return getContext(nullptr); }

CUcontext Driver::createContext(CUdevice device, CUcontext handle) {
  handle = contexts.add({.device = device, .id = ++lastId}, handle);
  contexts[handle].handle = handle;
  contexts[handle].legacyStream = streams.add({handle});
  return handle;
}

void Driver::destroyContext(CUcontext handle) {
  waitFor(contexts[handle].submitted);
  contexts.remove(handle);
  auto isOwned = [&](const auto &entry) {
    return entry.second.context == handle;
  };
  std::erase_if(functions.objects, isOwned);
  std::erase_if(modules.objects, isOwned);
  std::erase_if(streams.objects, isOwned);
  std::erase_if(events.objects, isOwned);
  memory.releaseAll(handle);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return call([&](Driver &driver) {
    driver.checkDevice(device);
    CUcontext &result = deref(context);
    // As on a GPU, the handle outlives the context and names its successor.
    auto &[handle, references] = driver.primaryContexts[device];
    if (!driver.contexts.objects.contains(handle))
      handle = driver.createContext(device, handle);
    ++references;
    result = handle;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call([&](Driver &driver) {
    // The device count may have been lowered since it was retained.
    if (device < 0 || device >= kMaxDevices)
      driver.checkDevice(device);
    auto &[handle, references] = driver.primaryContexts[device];
    if (references == 0)
      fail(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
    if (--references == 0 && driver.contexts.objects.contains(handle))
      driver.destroyContext(handle);
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return call([&](Driver &driver) {
    driver.checkDevice(device);
    auto [handle, references] = driver.primaryContexts[device];
    if (!driver.contexts.objects.contains(handle))
      return;
    driver.destroyContext(handle);
    if (references != 0)
      driver.createContext(device, handle);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags,
                                    int *active) {
  return call([&](Driver &driver) {
    driver.checkDevice(device);
    deref(flags) = 0;
    deref(active) = driver.primaryContexts[device].references != 0;
  });
}

CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *, unsigned,
                     CUdevice device) {
  return call([&](Driver &driver) {
    driver.checkDevice(device);
    CUcontext &result = deref(context);
    getThreadState().contexts.push_back(result = driver.createContext(device));
  });
}

CUresult cuCtxDestroy(CUcontext context) {
  return call([&](Driver &driver) {
    if (driver.primaryContexts[driver.contexts[context].device].handle ==
        context)
      fail(CUDA_ERROR_INVALID_CONTEXT,
           "a primary context can only be released");
    driver.destroyContext(context);
    if (getCurrent() == context)
      getThreadState().contexts.pop_back();
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&](Driver &driver) {
    getThreadState().contexts.push_back(driver.contexts[context].handle);
  });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  return call([&](Driver &) {
    if (!getCurrent())
      fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if (context)
      *context = getCurrent();
    getThreadState().contexts.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call([&](Driver &driver) {
    if (context)
      driver.contexts[context];
    std::vector<CUcontext> &stack = getThreadState().contexts;
    if (!stack.empty())
      stack.pop_back();
    if (context)
      stack.push_back(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return call([&](Driver &) { deref(context) = getCurrent(); });
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context) {
  return call([&](Driver &driver) {
    deref(device) = findContext(driver, context).device;
  });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  return cuCtxGetDevice_v2(device, nullptr);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  return call(
      [&](Driver &driver) { deref(id) = findContext(driver, context).id; });
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return call(
      [&](Driver &driver) { driver.synchronize(driver.getContext(context)); });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }
