//===- TensorLayout.cpp - Where a caller's tensor lies --------------------===//

#include "TensorLayout.h"

#include "gpufuse/Support/HostTensor.h"

#include "absl/strings/str_cat.h"

#include <algorithm>

using namespace gpufuse;

/// No address space is this large.
static constexpr int64_t kMaxSpanBytes = int64_t{1} << 56;

bool Footprint::mayOverlap(const Footprint &other) const {
  if (denseBytes == 0 || other.denseBytes == 0 || begin >= other.end ||
      other.begin >= end)
    return false;
  if (pitch == 0 || pitch != other.pitch)
    return true;
  // Column slices of one matrix interleave without touching.
  uint64_t shift = (other.begin % pitch + pitch - begin % pitch) % pitch;
  return shift < runBytes || shift + other.runBytes > pitch;
}

bool gpufuse::isRowMajor(const TensorRef &tensor) {
  int64_t expected = 1;
  for (size_t dim = tensor.strides.size(); dim-- > 0;) {
    if (tensor.shape[dim] != 1 && tensor.strides[dim] != expected)
      return false;
    expected *= tensor.shape[dim];
  }
  return true;
}

static absl::StatusOr<Footprint> getStridedFootprint(const TensorRef &tensor,
                                                     int64_t denseBytes) {
  int64_t width = getByteWidth(tensor.type);
  Footprint footprint = {tensor.address, tensor.address + width, denseBytes,
                         /*isDense=*/false};
  uint64_t outerSpan = 0;
  for (size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    int64_t steps = tensor.shape[dim] - 1, span;
    if (steps == 0)
      continue;
    if (__builtin_mul_overflow(steps * width, tensor.strides[dim], &span) ||
        span > kMaxSpanBytes || span < -kMaxSpanBytes)
      return absl::InvalidArgumentError(
          absl::StrCat("has the stride ", tensor.strides[dim],
                       ", which leaves the address space"));
    (span < 0 ? footprint.begin : footprint.end) += span;
    if (uint64_t pitch = std::abs(span / steps); pitch > footprint.pitch) {
      footprint.pitch = pitch;
      outerSpan = std::abs(span);
    }
  }
  footprint.runBytes = footprint.end - footprint.begin - outerSpan;
  return footprint;
}

absl::StatusOr<Footprint> gpufuse::getFootprint(const TensorRef &tensor) {
  if (!tensor.strides.empty() && tensor.strides.size() != tensor.shape.size())
    return absl::InvalidArgumentError(
        absl::StrCat("has ", tensor.strides.size(), " strides for ",
                     tensor.shape.size(), " dimensions"));
  int64_t bytes = getByteSize(tensor.type, tensor.shape).value_or(INT64_MAX);
  if (bytes > kMaxSpanBytes)
    return absl::InvalidArgumentError("is larger than the address space");
  if (bytes == 0)
    return Footprint();
  if (tensor.address & (getByteWidth(tensor.type) - 1))
    return absl::InvalidArgumentError(absl::StrCat(
        "is not aligned to its ", getByteWidth(tensor.type), "-byte elements"));
  if (isRowMajor(tensor))
    return Footprint{tensor.address, tensor.address + bytes, bytes};
  if (isNibble(tensor.type))
    return absl::InvalidArgumentError(
        "has four-bit elements and is not dense; pass it as bytes");
  return getStridedFootprint(tensor, bytes);
}

bool gpufuse::mayOverlapItself(const TensorRef &tensor) {
  std::array<std::pair<int64_t, int64_t>, kMaxRank> dims;
  size_t rank = 0;
  for (size_t dim = 0; dim < tensor.strides.size(); ++dim)
    if (tensor.shape[dim] > 1)
      dims[rank++] = {std::abs(tensor.strides[dim]), tensor.shape[dim]};
  std::sort(dims.begin(), dims.begin() + rank);
  // Each stride must step over all that the smaller ones reach.
  int64_t reach = 0;
  for (auto [stride, extent] : std::span(dims).first(rank)) {
    if (stride <= reach)
      return true;
    reach += stride * (extent - 1);
  }
  return false;
}

StagingCopy gpufuse::getStagingCopy(const TensorRef &tensor, uint64_t dense,
                                    bool toDense) {
  int32_t width = getByteWidth(tensor.type);
  StagingCopy copy = {dense,     tensor.address, /*numElements=*/1,
                      width,     toDense,
                      /*rank=*/0};
  for (size_t dim = tensor.shape.size(); dim-- > 0;) {
    bool holdsPairs = isNibble(tensor.type) && dim + 1 == tensor.shape.size();
    int64_t extent = tensor.shape[dim] / (holdsPairs ? 2 : 1);
    if (extent == 1)
      continue;
    bool isDense = tensor.strides.empty() || isNibble(tensor.type);
    int64_t stride = width * (isDense ? copy.numElements : tensor.strides[dim]);
    int64_t inner = copy.rank - 1;
    if (inner >= 0 && stride == copy.strideBytes[inner] * copy.extents[inner]) {
      copy.extents[inner] *= extent;
    } else {
      copy.extents[copy.rank] = extent;
      copy.strideBytes[copy.rank++] = stride;
    }
    copy.numElements *= extent;
  }
  if (copy.rank == 0)
    copy.extents[copy.rank++] = 1;
  return copy;
}
