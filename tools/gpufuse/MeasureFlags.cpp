//===- MeasureFlags.cpp - Where tune and profile get figures --------------===//

#include "MeasureFlags.h"

#include "gpufuse/Runtime/Simulation.h"
#include "gpufuse/Support/Status.h"
#include "gpufuse/Target/CostModel.h"

using namespace gpufuse;

MeasureFlags::MeasureFlags(Command &command)
    : device("device", cl::value_desc("auto|gpu|sim"), cl::init("auto"),
             cl::desc("Measure on a GPU, or with sim use the model (default: a "
                      "GPU if there is one)"),
             cl::sub(command)),
      rehearse("rehearse",
               cl::desc("Go through every step of measuring on the simulator, "
                        "to test a set-up"),
               cl::sub(command)) {}

absl::StatusOr<const Driver *> MeasureFlags::openGpu(const Gpu &gpu,
                                                     int ordinal) const {
  GPUFUSE_ASSIGN_OR_RETURN(
      const Driver *driver,
      Driver::open(rehearse ? DeviceKind::Simulator : DeviceKind::Gpu));
  GPUFUSE_RETURN_IF_ERROR(simulate(*driver, getName(gpu.arch)));
  GPUFUSE_ASSIGN_OR_RETURN(const Gpu *present,
                           identifyDevice(*driver, ordinal));
  if (driver->isSimulator() || present == &gpu)
    return driver;
  return absl::NotFoundError("the target is " + std::string(gpu.name) +
                             ", but the GPU here is " +
                             std::string(present->name));
}

absl::StatusOr<const Driver *> MeasureFlags::open(const Gpu &gpu,
                                                  int ordinal) const {
  GPUFUSE_ASSIGN_OR_RETURN(DeviceKind kind, parseDeviceKind(device.getValue()));
  if (rehearse && kind == DeviceKind::Gpu)
    return absl::InvalidArgumentError(
        "--rehearse runs on the simulator, so it cannot go with --device gpu");
  std::string reason = "--device sim";
  if (rehearse || kind != DeviceKind::Simulator) {
    absl::StatusOr<const Driver *> driver = openGpu(gpu, ordinal);
    if (!absl::IsNotFound(driver.status()) || rehearse ||
        kind == DeviceKind::Gpu)
      return driver;
    reason = explainNoGpu(driver.status());
  }
  note("using the cost model for " + std::string(gpu.name) +
       (CostModel::isFitted(gpu) ? ""
                                 : ", which has only its datasheet to go on") +
       " (" + reason + ")");
  return nullptr;
}
