//===- Nvml.h - What nvidia-smi would show ----------------------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_MEASUREMENT_NVML_H
#define GPUFUSE_TUNER_MEASUREMENT_NVML_H

#include "gpufuse/Runtime/Driver.h"
#include "gpufuse/Tuner/Rig.h"

namespace gpufuse {

/// Reads NVML's latest sample for a CUDA device. The library is the one that
/// `GPUFUSE_NVML` names, or else the driver's.
absl::StatusOr<DeviceLoad> readDeviceLoad(const Driver &driver, int device);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_MEASUREMENT_NVML_H
