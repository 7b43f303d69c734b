//===- StagingCopy.h - The copy kernel's interface --------------*- C++ -*-===//

#ifndef GPUFUSE_RUNTIME_STAGINGCOPY_H
#define GPUFUSE_RUNTIME_STAGINGCOPY_H

#include "gpufuse/Runtime/Signature.h"

namespace gpufuse {

/// The one parameter of the kernel that copies between a caller's strided
/// tensor and a dense one. Programs hold that kernel, so this layout is part of
/// the .gpf format. Any one-dimensional grid covers the tensor.
struct StagingCopy {
  uint64_t dense;
  uint64_t strided;
  int64_t numElements;
  /// 1, 2, 4 or 8.
  int32_t elementBytes;
  /// 1 copies from `strided` to `dense`, and 0 the other way.
  int32_t toDense;
  /// At least 1. Dimensions are listed innermost first.
  int64_t rank;
  int64_t extents[kMaxRank];
  int64_t strideBytes[kMaxRank];
};
static_assert(sizeof(StagingCopy) == 296);

} // namespace gpufuse

#endif // GPUFUSE_RUNTIME_STAGINGCOPY_H
