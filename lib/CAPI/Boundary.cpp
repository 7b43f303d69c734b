//===- Boundary.cpp - Handing errors and bytes to C -----------------------===//

#include "Boundary.h"

#include <exception>
#include <new>

namespace gpufuse::capi {

// The message is short enough to need no allocation.
static GpufuseError outOfMemory = {GPUFUSE_ERROR_OUT_OF_MEMORY, "out of memory",
                                   /*isOnHeap=*/false};

static GpufuseErrorCode getCode(absl::StatusCode code) {
  switch (code) {
  case absl::StatusCode::kInvalidArgument:
  case absl::StatusCode::kOutOfRange:
    return GPUFUSE_ERROR_INVALID_ARGUMENT;
  case absl::StatusCode::kNotFound:
  case absl::StatusCode::kUnavailable:
    return GPUFUSE_ERROR_NOT_FOUND;
  case absl::StatusCode::kDataLoss:
    return GPUFUSE_ERROR_DAMAGED;
  case absl::StatusCode::kFailedPrecondition:
  case absl::StatusCode::kUnimplemented:
    return GPUFUSE_ERROR_UNSUPPORTED;
  case absl::StatusCode::kResourceExhausted:
    return GPUFUSE_ERROR_OUT_OF_MEMORY;
  default:
    return GPUFUSE_ERROR_OTHER;
  }
}

GpufuseError *toError(const absl::Status &status) noexcept {
  try {
    return new GpufuseError{getCode(status.code()),
                            std::string(status.message())};
  } catch (const std::bad_alloc &) {
    return &outOfMemory;
  }
}

GpufuseError *toError() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc &) {
    return &outOfMemory;
  } catch (const std::exception &exception) {
    return toError(absl::InternalError(exception.what()));
  } catch (...) {
    return toError(absl::InternalError("unknown exception"));
  }
}

GpufuseBuffer toBuffer(std::string_view bytes) {
  char *data = new char[bytes.size() + 1];
  data[bytes.copy(data, bytes.size())] = '\0';
  return {data, bytes.size()};
}

} // namespace gpufuse::capi
