//===- Tensors.h - DLPack tensors as the runtime sees them ------*- C++ -*-===//

#ifndef GPUFUSE_LIB_CAPI_TENSORS_H
#define GPUFUSE_LIB_CAPI_TENSORS_H

#include "gpufuse/CAPI/Runtime.h"
#include "gpufuse/Runtime/Executable.h"

namespace gpufuse::capi {

DLDataType toDataType(ElementType type);

struct BoundCall {
  /// Its tensors stay valid until the thread binds another call.
  Call call;
  bool isOnHost = false;
};

/// Checks that the tensors are well formed and share a device.
absl::StatusOr<BoundCall> bindCall(const GpufuseCall &call);

/// Copies the arguments to the device, runs, and copies the results back.
absl::Status runOnHostTensors(const Executable &executable, const Call &call);

} // namespace gpufuse::capi

#endif // GPUFUSE_LIB_CAPI_TENSORS_H
