//===- HostTensor.h - Tensors in host memory --------------------*- C++ -*-===//

#ifndef GPUFUSE_SUPPORT_HOSTTENSOR_H
#define GPUFUSE_SUPPORT_HOSTTENSOR_H

#include "gpufuse/Support/ElementType.h"

#include <span>
#include <string>
#include <vector>

namespace gpufuse {

/// A dense, row-major, little-endian tensor.
struct HostTensor {
  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;
  std::string bytes;

  static HostTensor getZeros(ElementType type, std::vector<int64_t> shape);

  int64_t getNumElements() const {
    return isNibble(type) ? 2 * bytes.size()
                          : bytes.size() / getByteWidth(type);
  }
  /// Integers are read as signed.
  double get(int64_t index) const;
  /// Rounds once, to nearest even. Integer types truncate.
  void set(int64_t index, double value);

  /// The same bytes as elements of `other`. One of the two types is I8, and the
  /// other has four bits.
  HostTensor reinterpret(ElementType other) const;

  bool operator==(const HostTensor &) const = default;
};

/// The size of a dense tensor. Returns nothing if an extent is negative, the
/// size reaches 2^62, or a line of four-bit elements ends within a byte.
std::optional<int64_t> getByteSize(ElementType type,
                                   std::span<const int64_t> shape);

/// For example "f16[3, 64]".
std::string describeTensor(ElementType type, std::span<const int64_t> shape);

} // namespace gpufuse

#endif // GPUFUSE_SUPPORT_HOSTTENSOR_H
