//===- LoadedProgram.h - A program in one context ---------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_RUNTIME_LOADEDPROGRAM_H
#define GPUFUSE_LIB_RUNTIME_LOADEDPROGRAM_H

#include "CounterPool.h"
#include "WorkspacePool.h"
#include "gpufuse/Runtime/WorkspaceLayout.h"

namespace gpufuse {

struct LoadedPlan {
  const LaunchPlan &plan;
  WorkspaceLayout layout;
  /// For each launch.
  std::vector<CUfunction> functions;
  std::vector<int64_t> maxActiveClusters;
};

/// The modules, constants and workspaces that one context holds for a program.
/// Only the workspaces and counters change after loading.
class LoadedProgram {
public:
  /// Loads into the current context, which belongs to `device`.
  static absl::StatusOr<std::unique_ptr<LoadedProgram>>
  load(const Program &program, const Driver &driver, int device);
  /// Any context may be current.
  ~LoadedProgram();

  const Driver &getDriver() const { return driver; }
  /// Unlike its handle, a context's ID is never used again.
  unsigned long long getContextId() const { return contextId; }
  const Variant &getVariant() const { return *variant; }
  int64_t getNumSms() const { return device.numSms; }
  /// Null if no plan serves these sizes.
  const LoadedPlan *findPlan(std::span<const int64_t> symbols) const;

  CUfunction getStagingCopy() const { return stagingCopy; }
  uint64_t getConstant(size_t index) const {
    return constants[index].getAddress();
  }
  /// What the tensor map of an empty tensor points to.
  uint64_t getPlaceholder() const { return constants.back().getAddress(); }
  WorkspacePool &getWorkspaces() { return *workspaces; }
  /// Only for a program in which some launch restores its counters.
  CounterPool &getCounters() const { return *counters; }

private:
  explicit LoadedProgram(const Driver &driver) : driver(driver) {}
  absl::Status loadKernels();
  absl::Status loadConstants(const Program &program);
  absl::StatusOr<CUfunction> loadBinary(const Binary &binary);
  absl::Status allowResources(CUfunction function, uint32_t binary);
  absl::StatusOr<int64_t> getMaxActiveClusters(CUfunction function,
                                               const Launch &launch);

  const Driver &driver;
  CUcontext context = nullptr;
  unsigned long long contextId = 0;
  DeviceInfo device;
  const Variant *variant = nullptr;
  std::vector<CUmodule> modules;
  CUfunction stagingCopy = nullptr;
  std::vector<LoadedPlan> plans;
  /// The program's constants, the memory of any counters, then the placeholder.
  std::vector<DeviceBuffer> constants;
  std::unique_ptr<WorkspacePool> workspaces;
  std::unique_ptr<CounterPool> counters;
};

} // namespace gpufuse

#endif // GPUFUSE_LIB_RUNTIME_LOADEDPROGRAM_H
