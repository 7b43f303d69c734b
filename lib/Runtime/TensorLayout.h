//===- TensorLayout.h - Where a caller's tensor lies ------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_RUNTIME_TENSORLAYOUT_H
#define GPUFUSE_LIB_RUNTIME_TENSORLAYOUT_H

#include "gpufuse/Runtime/StagingCopy.h"

namespace gpufuse {

/// The memory that a tensor touches.
struct Footprint {
  uint64_t begin = 0;
  uint64_t end = 0;
  /// The size of a dense copy.
  int64_t denseBytes = 0;
  bool isDense = true;
  /// For a strided tensor, the largest stride in bytes, and the span of the
  /// other dimensions: the tensor is runs of `runBytes` that are `pitch` apart.
  uint64_t pitch = 0;
  uint64_t runBytes = 0;

  /// False is certain. True is not, for strided tensors that interleave.
  bool mayOverlap(const Footprint &other) const;
};

/// The tensor's rank must be at most `kMaxRank`. An error completes a sentence
/// whose subject is the tensor.
absl::StatusOr<Footprint> getFootprint(const TensorRef &tensor);

/// Whether two indices may give one address. The tensor has a footprint.
bool mayOverlapItself(const TensorRef &tensor);

/// Describes a copy of a tensor that is not empty, in the fewest dimensions.
StagingCopy getStagingCopy(const TensorRef &tensor, uint64_t dense,
                           bool toDense);

} // namespace gpufuse

#endif // GPUFUSE_LIB_RUNTIME_TENSORLAYOUT_H
