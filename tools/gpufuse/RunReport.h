//===- RunReport.h - What a run really launched -----------------*- C++ -*-===//

#ifndef GPUFUSE_TOOLS_GPUFUSE_RUNREPORT_H
#define GPUFUSE_TOOLS_GPUFUSE_RUNREPORT_H

#include "gpufuse/Compiler/Source.h"
#include "gpufuse/Runtime/Device.h"
#include "gpufuse/Runtime/Executable.h"
#include "gpufuse/Simulator/Extensions.h"

namespace gpufuse {

/// Watches one run, and then describes it.
class RunReport : public LaunchObserver {
public:
  RunReport(const Driver &driver, DeviceInfo device, const Variant &variant)
      : driver(driver), device(std::move(device)), variant(variant) {}

  absl::Status onLaunch(const LaunchPlan &plan, size_t index,
                        absl::FunctionRef<absl::Status()> enqueue) override;

  std::string getText() const;
  std::string getJson(std::span<const int64_t> symbols, size_t workspaceBytes,
                      const std::optional<Verdict> &verdict) const;

private:
  struct Record {
    const Launch *launch;
    std::optional<GpufuseSimLaunch> counts;
  };

  const Driver &driver;
  DeviceInfo device;
  const Variant &variant;
  std::vector<Record> records;
};

} // namespace gpufuse

#endif // GPUFUSE_TOOLS_GPUFUSE_RUNREPORT_H
