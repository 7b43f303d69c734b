//===- Size.cpp - Extents and strides that may be dynamic -----------------===//

#include "gpufuse/Support/Size.h"

#include <algorithm>
#include <numeric>

using namespace gpufuse;

Size Size::getSymbol(unsigned position) {
  Size size(1);
  size.powers[position] = 1;
  return size;
}

Size Size::withFactor(int64_t newFactor) const {
  Size size(newFactor);
  if (newFactor != 0)
    size.powers = powers;
  return size;
}

Size Size::operator*(const Size &other) const {
  Size product(factor * other.factor);
  if (product.factor != 0)
    for (unsigned i = 0; i < kMaxSymbols; ++i)
      product.powers[i] = powers[i] + other.powers[i];
  return product;
}

std::optional<Size> Size::divide(const Size &divisor) const {
  if (divisor.factor == 0 || factor % divisor.factor != 0)
    return std::nullopt;
  Size quotient(factor / divisor.factor);
  if (factor == 0)
    return quotient;
  for (unsigned i = 0; i < kMaxSymbols; ++i) {
    if (powers[i] < divisor.powers[i])
      return std::nullopt;
    quotient.powers[i] = powers[i] - divisor.powers[i];
  }
  return quotient;
}

Size Size::gcd(const Size &a, const Size &b) {
  Size result(std::gcd(a.factor, b.factor));
  if (a.factor == 0 || b.factor == 0)
    return (a.factor == 0 ? b : a).withFactor(result.factor);
  for (unsigned i = 0; i < kMaxSymbols; ++i)
    result.powers[i] = std::min(a.powers[i], b.powers[i]);
  return result;
}

int64_t Size::evaluate(std::span<const int64_t> symbols) const {
  int64_t value = factor;
  for (unsigned i = 0; i < kMaxSymbols; ++i)
    for (unsigned power = 0; power < powers[i]; ++power)
      value *= symbols[i];
  return value;
}

std::string Size::str() const {
  std::string text;
  auto append = [&](const std::string &part) {
    text += (text.empty() ? "" : " * ") + part;
  };
  for (unsigned i = 0; i < kMaxSymbols; ++i)
    for (unsigned power = 0; power < powers[i]; ++power)
      append("s" + std::to_string(i));
  if (factor != 1 || text.empty())
    append(std::to_string(factor));
  return text;
}
