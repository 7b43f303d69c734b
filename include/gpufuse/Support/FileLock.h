//===- FileLock.h - Taking turns with other processes -----------*- C++ -*-===//

#ifndef GPUFUSE_SUPPORT_FILELOCK_H
#define GPUFUSE_SUPPORT_FILELOCK_H

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

#include <string>

namespace gpufuse {

/// An exclusive lock, which its holder's death releases too. Its file exists
/// only while it is held.
class FileLock {
public:
  /// Calls `onWait` first if another holds the lock.
  static absl::StatusOr<FileLock> acquire(const std::string &path,
                                          absl::FunctionRef<void()> onWait);
  /// Holds nothing.
  FileLock() = default;
  FileLock(FileLock &&other) noexcept { *this = std::move(other); }
  FileLock &operator=(FileLock &&other) noexcept;
  ~FileLock();

private:
  std::string path;
  int descriptor = -1;
};

} // namespace gpufuse

#endif // GPUFUSE_SUPPORT_FILELOCK_H
