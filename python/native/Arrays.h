//===- Arrays.h - Borrowing Python arrays through DLPack --------*- C++ -*-===//

#ifndef GPUFUSE_PYTHON_ARRAYS_H
#define GPUFUSE_PYTHON_ARRAYS_H

#include "gpufuse/CAPI/Runtime.h"

#include <nanobind/nanobind.h>

#include <optional>
#include <span>
#include <vector>

namespace gpufuse::python {

/// DLPack's table of C functions for a type of array, or null.
const DLPackExchangeAPI *lookUpExchangeApi(nanobind::handle type);

inline bool isOnCuda(int deviceType) {
  return deviceType == kDLCUDA || deviceType == kDLCUDAManaged;
}

/// Checks the workspace of a call whose tensors are on `device`, and sets it.
void setWorkspace(GpufuseCall &call, DLDevice device,
                  const DLTensor &workspace);

/// The tensors of one call. They are valid while this object and the arrays
/// live.
///
/// An array whose type has DLPack's table of C functions, as PyTorch's does, is
/// read with no Python call. Any other goes through `__dlpack__`.
class Arrays {
public:
  /// With no `stream`, takes the framework's current one where it has a way to
  /// tell, else the default stream.
  Arrays(const nanobind::tuple &arguments, const nanobind::tuple &results,
         nanobind::handle workspace, std::optional<uintptr_t> stream);

  const GpufuseCall &getCall() const { return call; }

private:
  /// Asks the array's framework to make the call's stream wait for it.
  DLTensor borrow(nanobind::handle array, bool isWritten);

  /// The arguments, the results, then any workspace.
  std::vector<DLTensor> tensors;
  std::vector<nanobind::object> capsules;
  GpufuseCall call = {};
};

} // namespace gpufuse::python

#endif // GPUFUSE_PYTHON_ARRAYS_H
