//===- Module.cpp - Modules and their functions ---------------------------===//

#include "Decode/KernelBuilder.h"
#include "Driver/Driver.h"

#include <algorithm>

using namespace gpufuse::sim;

static void checkTarget(const ptx::Target &target, const Card &card) {
  int wanted = target.computeCapability, have = card.computeCapability;
  if (have < wanted || (target.suffix == 'a' && have != wanted) ||
      (target.suffix == 'f' && have / 10 != wanted / 10))
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "PTX for sm_", wanted,
         std::string(target.suffix ? 1 : 0, target.suffix),
         " cannot run on the simulated sm_", have);
}

static void unload(Driver &driver, CUmodule handle) {
  Module &module = driver.modules[handle];
  for (auto [name, function] : module.functions)
    driver.functions.remove(function);
  for (auto [name, address] : module.globals)
    driver.memory.release(address);
  driver.modules.remove(handle);
}

static void load(Driver &driver, Module &module) {
  module.syntax = std::make_unique<ptx::Module>(ptx::parseModule(*module.text));
  checkTarget(module.syntax->target, driver.getCard());
  for (const ptx::Variable &variable : module.syntax->variables) {
    if ((variable.space != Space::Global &&
         variable.space != Space::Constant) ||
        variable.isExtern)
      continue;
    Allocation &allocation = driver.memory.allocate(
        Allocation::Device, std::max<uint64_t>(variable.bytes, 1),
        module.context, variable.alignment);
    module.globals[variable.name] = allocation.address;
    uint8_t *data = allocation.touch(allocation.address, variable.bytes);
    std::fill_n(data, variable.bytes, 0);
    std::ranges::copy(variable.initializer, data);
  }
  for (const ptx::Function &function : module.syntax->functions) {
    if (!function.isKernel || !function.isDefined)
      continue;
    Kernel kernel = buildKernel(*module.syntax, function, module.globals);
    int room = std::max(int(kDefaultSharedBytes - kernel.staticSharedBytes), 0);
    if (module.functions.contains(function.name))
      fail(CUDA_ERROR_INVALID_PTX, function.name, " is defined twice");
    module.functions[function.name] =
        driver.functions.add({module.context, std::move(kernel), room});
  }
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return call([&](Driver &driver) {
    CUmodule &result = deref(module);
    CUcontext context = driver.getContext().handle;
    std::string_view text = &deref(static_cast<const char *>(image));
    if (text.starts_with("\x7F"
                         "ELF") ||
        text.starts_with("\x50\xED\x55\xBA"))
      fail(CUDA_ERROR_NO_BINARY_FOR_GPU,
           "the simulator executes PTX, not cubins or fat binaries");
    CUmodule handle =
        driver.modules.add({context, std::make_unique<std::string>(text)});
    try {
      load(driver, driver.modules[handle]);
    } catch (...) {
      unload(driver, handle);
      throw;
    }
    result = handle;
  });
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned,
                            CUjit_option *, void **) {
  return cuModuleLoadData(module, image);
}

CUresult cuModuleUnload(CUmodule module) {
  return call([&](Driver &driver) { unload(driver, module); });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return call([&](Driver &driver) {
    const auto &functions = driver.modules[module].functions;
    auto found = functions.find(&deref(name));
    if (found == functions.end())
      fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel named ", name);
    deref(function) = found->second;
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr *pointer, size_t *bytes, CUmodule module,
                           const char *name) {
  return call([&](Driver &driver) {
    const auto &globals = driver.modules[module].globals;
    auto found = globals.find(&deref(name));
    Allocation *allocation =
        found == globals.end() ? nullptr : driver.memory.find(found->second, 1);
    if (!allocation)
      fail(CUDA_ERROR_NOT_FOUND, "the module has no variable named ", name);
    if (pointer)
      *pointer = allocation->address;
    if (bytes)
      *bytes = allocation->bytes;
  });
}

static unsigned getAttribute(const Function &function,
                             CUfunction_attribute attribute) {
  const Kernel &kernel = function.kernel;
  const ptx::LaunchBounds &bounds = kernel.bounds;
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return getVolume(bounds.requiredThreads.value_or(
        bounds.maxThreads.value_or(Extent{kMaxBlockThreads, 1, 1})));
  case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
    return kernel.staticSharedBytes;
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
    return kernel.localBytes;
  case CU_FUNC_ATTRIBUTE_NUM_REGS:
    return getRegisterLimit(kernel);
  case CU_FUNC_ATTRIBUTE_PTX_VERSION:
  case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
    return kernel.syntax->target.computeCapability;
  case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
    return function.maxDynamicSharedBytes;
  case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
    return function.carveout;
  case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET:
    return bounds.needsCluster;
  case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
  case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
  case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
    return bounds.requiredCluster.value_or(
        Extent{})[attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH];
  case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
    return function.allowsLargeClusters;
  default:
    requireValue(attribute < CU_FUNC_ATTRIBUTE_MAX,
                 "there is no function attribute ", int(attribute));
    return 0;
  }
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute,
                            CUfunction function) {
  return call([&](Driver &driver) {
    deref(value) = int(getAttribute(driver.functions[function], attribute));
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute,
                            int value) {
  return call([&](Driver &driver) {
    Function &function = driver.functions[handle];
    int room = int(driver.getCard().getMaxBlockSharedBytes() -
                   function.kernel.staticSharedBytes);
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      requireValue(value >= 0 && value <= room, function.kernel.name,
                   " can have up to ", room,
                   " bytes of dynamic shared memory, not ", value);
      function.maxDynamicSharedBytes = value;
      return;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      requireValue(value >= -1 && value <= 100, "a carveout is a percentage");
      function.carveout = value;
      return;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      function.allowsLargeClusters = value;
      return;
    default:
      fail(CUDA_ERROR_INVALID_VALUE, "function attribute ", int(attribute),
           " cannot be set");
    }
  });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset,
                            size_t *bytes) {
  return call([&](Driver &driver) {
    const auto &parameters = driver.functions[function].kernel.parameters;
    requireValue(index < parameters.size(), "there is no parameter ", index);
    deref(offset) = parameters[index].offset;
    if (bytes)
      *bytes = parameters[index].bytes;
  });
}
