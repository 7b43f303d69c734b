//===- Limits.h - Bounds that verification enforces -------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_RUNTIME_LIMITS_H
#define GPUFUSE_LIB_RUNTIME_LIMITS_H

#include <cstddef>

namespace gpufuse {

/// These let a launch build its parameters on the stack.
inline constexpr size_t kMaxParameters = 1024;
inline constexpr size_t kMaxTensorMaps = 64;
inline constexpr size_t kMaxTensorMapRank = 5;

} // namespace gpufuse

#endif // GPUFUSE_LIB_RUNTIME_LIMITS_H
