//===- Size.h - Extents and strides that may be dynamic ---------*- C++ -*-===//

#ifndef GPUFUSE_SUPPORT_SIZE_H
#define GPUFUSE_SUPPORT_SIZE_H

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace gpufuse {

/// A constant times a product of the program's dynamic sizes, which are called
/// symbols and numbered from 0.
///
/// A tensor<?x?x64xf16> has the extents s0, s1 and 64, and the strides s1 * 64,
/// 64 and 1. Products are closed under everything that a reshape, transpose or
/// broadcast does to a shape, and divisibility is decided by inspection. Sums
/// such as s0 + 1 have neither property, so they are not sizes.
class Size {
public:
  static constexpr unsigned kMaxSymbols = 16;

  constexpr Size(int64_t constant = 0) : factor(constant) {}
  static Size getSymbol(unsigned position);

  bool isStatic() const { return powers == Powers{}; }
  /// The constant part: the size itself if it is static. Every value that the
  /// size takes is a multiple of it.
  int64_t getFactor() const { return factor; }
  /// How many times the symbol is multiplied in.
  unsigned getPower(unsigned symbol) const { return powers[symbol]; }
  Size withFactor(int64_t newFactor) const;

  Size operator*(const Size &other) const;
  Size &operator*=(const Size &other) { return *this = *this * other; }
  /// The quotient, if it is whole for every value of the symbols.
  std::optional<Size> divide(const Size &divisor) const;
  bool isMultipleOf(const Size &other) const {
    return divide(other).has_value();
  }
  /// The largest size that divides both.
  static Size gcd(const Size &a, const Size &b);

  int64_t evaluate(std::span<const int64_t> symbols) const;
  /// For example "s0 * 64".
  std::string str() const;

  /// The order is arbitrary but fixed. It does not compare magnitudes.
  auto operator<=>(const Size &) const = default;

private:
  using Powers = std::array<uint8_t, kMaxSymbols>;
  Powers powers = {};
  int64_t factor;
};

} // namespace gpufuse

#endif // GPUFUSE_SUPPORT_SIZE_H
