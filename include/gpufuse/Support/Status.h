//===- Status.h - Propagating absl::Status ----------------------*- C++ -*-===//

#ifndef GPUFUSE_SUPPORT_STATUS_H
#define GPUFUSE_SUPPORT_STATUS_H

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include <string>
#include <utility>

namespace gpufuse {

/// Puts "context: " before an error's message.
inline absl::Status addContext(const absl::Status &status,
                               const std::string &context) {
  if (status.ok())
    return status;
  return {status.code(), context + ": " + std::string(status.message())};
}

} // namespace gpufuse

/// Returns from the enclosing function if `expr` is not an OK status.
#define GPUFUSE_RETURN_IF_ERROR(expr)                                          \
  do {                                                                         \
    if (absl::Status gpufuseStatus = (expr); !gpufuseStatus.ok())              \
      return gpufuseStatus;                                                    \
  } while (false)

/// Moves the value of the absl::StatusOr `expr` into `lhs`, which may be a
/// declaration, or returns its error from the enclosing function.
#define GPUFUSE_ASSIGN_OR_RETURN(lhs, expr)                                    \
  GPUFUSE_ASSIGN_OR_RETURN_IMPL(GPUFUSE_CONCAT(statusOr, __LINE__), lhs, expr)

#define GPUFUSE_ASSIGN_OR_RETURN_IMPL(temporary, lhs, expr)                    \
  auto temporary = (expr);                                                     \
  if (!temporary.ok())                                                         \
    return std::move(temporary).status();                                      \
  lhs = *std::move(temporary)

#define GPUFUSE_CONCAT(a, b) GPUFUSE_CONCAT_IMPL(a, b)
#define GPUFUSE_CONCAT_IMPL(a, b) a##b

#endif // GPUFUSE_SUPPORT_STATUS_H
