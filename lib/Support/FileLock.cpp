//===- FileLock.cpp - Taking turns with other processes -------------------===//

#include "gpufuse/Support/FileLock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

using namespace gpufuse;

static bool isAt(const std::string &path, int descriptor) {
  struct stat named, held;
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &held) == 0 &&
         named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

absl::StatusOr<FileLock> FileLock::acquire(const std::string &path,
                                           absl::FunctionRef<void()> onWait) {
  for (int flags = LOCK_EX | LOCK_NB;;) {
    int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    int error = descriptor < 0 || flock(descriptor, flags) ? errno : 0;
    // The last holder removes the file, so we may have locked one that is gone.
    if (!error && isAt(path, descriptor)) {
      FileLock lock;
      lock.path = path;
      lock.descriptor = descriptor;
      return lock;
    }
    if (descriptor >= 0)
      close(descriptor);
    if (error == EWOULDBLOCK) {
      onWait();
      flags = LOCK_EX;
    } else if (error == ENOSYS || error == ENOLCK || error == EOPNOTSUPP) {
      // On a file system with no locks, everyone goes ahead.
      unlink(path.c_str());
      return FileLock();
    } else if (error && error != EINTR) {
      return absl::UnavailableError("cannot lock '" + path +
                                    "': " + std::strerror(error));
    }
  }
}

FileLock &FileLock::operator=(FileLock &&other) noexcept {
  std::swap(path, other.path);
  std::swap(descriptor, other.descriptor);
  return *this;
}

FileLock::~FileLock() {
  if (descriptor < 0)
    return;
  unlink(path.c_str());
  close(descriptor);
}
