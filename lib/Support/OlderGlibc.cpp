//===- OlderGlibc.cpp - What glibc 2.35 lacks -----------------------------===//
//
// LLVM's archives call arc4random, for the names of temporary files. It is the
// only symbol that would keep a binary built on Debian 12 from starting on
// Ubuntu 22.04, which many GPU machines run. The linker takes this one instead.
//
//===----------------------------------------------------------------------===//

#include <cstdint>
#include <ctime>
#include <unistd.h>

extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) == 0)
    return value;
  // A sandbox may forbid that call. Callers retry a name that is taken.
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return uint32_t(now.tv_nsec) ^ uint32_t(getpid());
}
