//===- HostTensor.cpp - Tensors in host memory ----------------------------===//

#include "gpufuse/Support/HostTensor.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

using namespace gpufuse;

static_assert(std::endian::native == std::endian::little);

namespace {

/// A binary floating-point format narrower than double.
struct FloatFormat {
  int exponentBits;
  int fractionBits;
  /// Without infinities, only the largest code is NaN. Without NaN, that is a
  /// number too, and values saturate.
  bool hasInfinity = true, hasNan = true;

  int getMinExponent() const { return 2 - (1 << (exponentBits - 1)); }
  uint64_t getSignBit() const { return 1ull << (exponentBits + fractionBits); }
  uint64_t getNan() const { return getSignBit() - 1; }
  /// The first code that is not finite.
  uint64_t getOverflow() const {
    return hasInfinity ? getSignBit() - (1ull << fractionBits) : getNan();
  }

  double decode(uint64_t bits) const;
  uint64_t encode(double value) const;
};

} // namespace

double FloatFormat::decode(uint64_t bits) const {
  double sign = bits & getSignBit() ? -1 : 1;
  bits &= getSignBit() - 1;
  if (hasNan && bits >= getOverflow())
    return hasInfinity && bits == getOverflow() ? sign * INFINITY : NAN;
  // Subnormals share the first binade's spacing.
  int binade = std::max<int>(bits >> fractionBits, 1) - 1;
  uint64_t significand = bits - (static_cast<uint64_t>(binade) << fractionBits);
  uint64_t unit = binade + getMinExponent() - fractionBits + 1023;
  return sign * significand * std::bit_cast<double>(unit << 52);
}

uint64_t FloatFormat::encode(double value) const {
  uint64_t sign = std::signbit(value) ? getSignBit() : 0;
  if (std::isnan(value))
    return sign | getNan();
  auto bits = std::bit_cast<uint64_t>(std::abs(value));
  int exponent = static_cast<int>(bits >> 52) - 1023;
  int dropped = 52 - fractionBits + std::max(getMinExponent() - exponent, 0);
  if (dropped > 53)
    return sign;
  uint64_t significand = (bits & ((1ull << 52) - 1)) | (1ull << 52);
  uint64_t half = (1ull << (dropped - 1)) - 1 + ((significand >> dropped) & 1);
  // The leading one, and any carry, add to the exponent field.
  uint64_t binade = std::max(exponent - getMinExponent(), 0);
  uint64_t code = (binade << fractionBits) + ((significand + half) >> dropped);
  return sign | std::min(code, getOverflow());
}

static FloatFormat getFormat(ElementType type) {
  switch (type) {
  case ElementType::F16:
    return {5, 10};
  case ElementType::BF16:
    return {8, 7};
  case ElementType::F8E4M3:
    return {4, 3, /*hasInfinity=*/false};
  case ElementType::F8E5M2:
    return {5, 2};
  case ElementType::F4E2M1:
    return {2, 1, /*hasInfinity=*/false, /*hasNan=*/false};
  default:
    return {8, 23};
  }
}

static double decodeE8M0(uint64_t bits) {
  return bits == 255 ? NAN : std::ldexp(1.0, static_cast<int>(bits) - 127);
}

static uint64_t encodeE8M0(double value) {
  if (!(std::abs(value) < 0x1.8p127))
    return 255;
  if (std::abs(value) <= 0x1p-127)
    return 0;
  return std::max(std::ilogb(value / 0.75) + 127, 1);
}

HostTensor HostTensor::getZeros(ElementType type, std::vector<int64_t> shape) {
  std::string bytes(getByteSize(type, shape).value_or(0), '\0');
  return {type, std::move(shape), std::move(bytes)};
}

double HostTensor::get(int64_t index) const {
  int width = getByteWidth(type);
  uint64_t bits = 0;
  if (isNibble(type))
    bits = bytes[index / 2] >> index % 2 * 4 & 15;
  else
    std::memcpy(&bits, bytes.data() + index * width, width);
  if (type == ElementType::F64)
    return std::bit_cast<double>(bits);
  if (type == ElementType::F8E8M0)
    return decodeE8M0(bits);
  if (isFloat(type))
    return getFormat(type).decode(bits);
  int unused = 64 - (isNibble(type) ? 4 : 8 * width);
  return static_cast<int64_t>(bits << unused) >> unused;
}

void HostTensor::set(int64_t index, double value) {
  uint64_t bits;
  if (type == ElementType::F64)
    bits = std::bit_cast<uint64_t>(value);
  else if (type == ElementType::F8E8M0)
    bits = encodeE8M0(value);
  else if (isFloat(type))
    bits = getFormat(type).encode(value);
  else if (type == ElementType::I1)
    bits = value != 0;
  else
    bits = static_cast<int64_t>(value);
  if (isNibble(type)) {
    int shift = index % 2 * 4;
    char &pair = bytes[index / 2];
    pair = static_cast<char>((pair & ~(15 << shift)) | (bits & 15) << shift);
    return;
  }
  int width = getByteWidth(type);
  std::memcpy(bytes.data() + index * width, &bits, width);
}

HostTensor HostTensor::reinterpret(ElementType other) const {
  HostTensor result = {other, shape, bytes};
  if (!shape.empty())
    result.shape.back() = isNibble(other) ? shape.back() * 2 : shape.back() / 2;
  return result;
}

std::optional<int64_t> gpufuse::getByteSize(ElementType type,
                                            std::span<const int64_t> shape) {
  int64_t bytes = getByteWidth(type);
  bool isHuge = false, isEmpty = false;
  for (int64_t extent : shape) {
    if (extent < 0)
      return std::nullopt;
    isEmpty |= extent == 0;
    isHuge |= __builtin_mul_overflow(bytes, extent, &bytes);
  }
  if (isNibble(type) && (shape.empty() || shape.back() % 2))
    return std::nullopt;
  if (isEmpty)
    return 0;
  if (isHuge || bytes >= int64_t{1} << 62)
    return std::nullopt;
  return isNibble(type) ? bytes / 2 : bytes;
}

std::string gpufuse::describeTensor(ElementType type,
                                    std::span<const int64_t> shape) {
  return absl::StrCat(std::string(getName(type)), "[",
                      absl::StrJoin(shape, ", "), "]");
}
