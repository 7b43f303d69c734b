//===- Boundary.h - Handing errors and bytes to C ---------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_CAPI_BOUNDARY_H
#define GPUFUSE_LIB_CAPI_BOUNDARY_H

#include "absl/status/status.h"
#include "gpufuse/CAPI/Runtime.h"

#include <string_view>

struct GpufuseError {
  GpufuseErrorCode code;
  std::string message;
  /// False for the error that reports that no other could be allocated.
  bool isOnHeap = true;
};

namespace gpufuse::capi {

GpufuseError *toError(const absl::Status &status) noexcept;
/// Describes the exception that is being handled.
GpufuseError *toError() noexcept;

/// Runs `body`, which returns an absl::Status, and lets no exception out.
template <typename Body>
GpufuseError *guard(Body body) noexcept {
  try {
    absl::Status status = body();
    return status.ok() ? nullptr : toError(status);
  } catch (...) {
    return toError();
  }
}

GpufuseBuffer toBuffer(std::string_view bytes);

} // namespace gpufuse::capi

/// Returns an error unless `pointer` is set, or `count` is given and zero.
#define GPUFUSE_REQUIRE(pointer, ...)                                          \
  do {                                                                         \
    if (!(pointer)__VA_OPT__(&&(__VA_ARGS__) != 0))                            \
      return absl::InvalidArgumentError(#pointer " is null");                  \
  } while (false)

#endif // GPUFUSE_LIB_CAPI_BOUNDARY_H
