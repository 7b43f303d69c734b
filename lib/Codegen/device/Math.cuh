//===- Math.cuh - Ops that C++ lacks, or defines otherwise ----------------===//

/// Integers wrap. A bool is a one-bit integer.
template <typename T>
DEVICE T add(T a, T b) {
  return T(u64(a) + u64(b));
}
DEVICE float add(float a, float b) { return a + b; }
DEVICE double add(double a, double b) { return a + b; }
DEVICE bool add(bool a, bool b) { return a != b; }

template <typename T>
DEVICE T multiply(T a, T b) {
  return T(u64(a) * u64(b));
}
DEVICE float multiply(float a, float b) { return a * b; }
DEVICE double multiply(double a, double b) { return a * b; }

/// These propagate NaN, and order -0 below +0. Integers are signed.
template <typename T>
DEVICE T maximum(T a, T b) {
  return a > b ? a : b;
}
template <typename T>
DEVICE T minimum(T a, T b) {
  return a < b ? a : b;
}
DEVICE bool maximum(bool a, bool b) { return a && b; }
DEVICE bool minimum(bool a, bool b) { return a || b; }
DEVICE float maximum(float a, float b) {
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
DEVICE float minimum(float a, float b) {
  float result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
DEVICE double maximum(double a, double b) {
  return a != a || b != b ? a + b : fmax(a, b);
}
DEVICE double minimum(double a, double b) {
  return a != a || b != b ? a + b : fmin(a, b);
}

/// The IR leaves division by zero, and of the lowest integer by -1, undefined.
/// Padding divides like any element, so these are defined everywhere.
template <typename T>
DEVICE T quotient(T a, T b) {
  bool negates = T(-1) < 0 && b == T(-1);
  return b == 0 ? 0 : negates ? multiply(a, b) : a / b;
}
template <typename T>
DEVICE T modulo(T a, T b) {
  return b == 0 || (T(-1) < 0 && b == T(-1)) ? 0 : a % b;
}
template <typename T>
DEVICE T floorQuotient(T a, T b) {
  return quotient(a, b) - (modulo(a, b) != 0 && (a < 0) != (b < 0));
}
template <typename T>
DEVICE T ceilQuotient(T a, T b) {
  bool positive = T(-1) > 0 || (a > 0) == (b > 0);
  return quotient(a, b) + (modulo(a, b) != 0 && positive);
}

template <typename T>
DEVICE T integerPower(T base, T exponent) {
  if (exponent < 0)
    return base == 1 ? 1 : base == -1 ? (exponent & 1 ? -1 : 1) : 0;
  T result = 1;
  for (; exponent != 0; exponent >>= 1, base = multiply(base, base))
    if (exponent & 1)
      result = multiply(result, base);
  return result;
}

enum class Rounding { Downward, Upward, TowardZero, NearestAway };

DEVICE float toFloat(float x) { return x; }

/// Rounds `x` in another mode, given the `nearest` T with ties to even.
template <Rounding kMode, typename T>
DEVICE T roundAgain(double x, T nearest) {
  using Bits = typename Vector<T, 1>::Bits;
  double magnitude = fabs(double(toFloat(nearest)));
  if (x != x || magnitude == fabs(x) || fabs(x) == infinity())
    return nearest;
  // Codes are ordered by magnitude, and that of an overflow follows the last.
  Bits sign = Bits(x < 0) << (8 * sizeof(T) - 1);
  Bits below = (bitCast<Bits>(nearest) | sign) - !(magnitude < fabs(x));
  T inner = bitCast<T>(below), outer = bitCast<T>(Bits(below + 1));
  if (kMode == Rounding::NearestAway)
    return 2 * x == double(toFloat(inner)) + toFloat(outer) ? outer : nearest;
  bool outward = kMode == (x < 0 ? Rounding::Downward : Rounding::Upward);
  return outward ? outer : inner;
}
