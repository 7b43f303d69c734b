//===- Approximate.cpp - Approximate instructions and their errors --------===//
//
// The hardware's tables are not public. Each result here is the exact one,
// moved by a pseudo-random fraction of the error that the PTX ISA allows. The
// fraction depends only on the input, so equal inputs give equal results in
// every run.
//
//===----------------------------------------------------------------------===//

#include "Instructions/FloatFormats.h"

#include <algorithm>
#include <numbers>

namespace gpufuse::sim {
namespace {

constexpr auto kSpecial = InstructionClass::Special;
/// The relative error of rounding to f32.
constexpr double kRoundoff = 0x1p-24;

/// A number in (-1, 1).
double getNoise(double input) {
  auto bits = std::bit_cast<uint64_t>(input);
  for (int round = 0; round < 2; ++round)
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15;
  return double(int32_t(bits >> 32) | 1) * 0x1p-31;
}

/// The spacing of floats near the value.
double getUlp(double value) {
  auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(value) &
                                      0x7FF0000000000000);
  return std::max(binade * 0x1p-23, 0x1p-149);
}

/// Adds up to `error`. A result that f32 holds exactly, such as 2^0, is kept.
double perturb(double exact, double input, double error) {
  if (!std::isfinite(exact) || float(exact) == exact)
    return exact;
  double moved = exact + getNoise(input) * error;
  return std::signbit(moved) == std::signbit(exact) ? moved : exact;
}

double perturbRelative(double exact, double input, double bound) {
  return perturb(exact, input, std::abs(exact) * (bound - kRoundoff));
}

double perturbUlps(double exact, double input, double bound) {
  return perturb(exact, input, getUlp(exact) * (bound - 0.5));
}

double perturbSine(double exact, double angle) {
  // Past 100 pi there is no bound. The error grows with the angle.
  double turns = std::abs(angle) / (2 * std::numbers::pi);
  double error = turns <= 1 ? 6.7e-7 : std::max(3.7e-5, turns * 7.4e-7);
  return std::clamp(perturb(exact, angle, error - kRoundoff), -1.0, 1.0);
}

using Approximation = double (*)(double);

Approximation findSingle(std::string_view name) {
  static constexpr std::pair<std::string_view, Approximation> kFunctions[] = {
      {"ex2", [](double x) { return perturbUlps(std::exp2(x), x, 2); }},
      {"rcp", [](double x) { return perturbUlps(1 / x, x, 1); }},
      {"sqrt",
       [](double x) { return perturbRelative(std::sqrt(x), x, 0x1p-23); }},
      // 2^-22.9.
      {"rsqrt",
       [](double x) { return perturbRelative(1 / std::sqrt(x), x, 1.277e-7); }},
      {"sin", [](double x) { return perturbSine(std::sin(x), x); }},
      {"cos", [](double x) { return perturbSine(std::cos(x), x); }},
      {"lg2",
       [](double x) {
         double exact = std::log2(x);
         return perturb(exact, x,
                        std::max(std::abs(exact), 1.0) * (0x1p-22 - kRoundoff));
       }},
      {"tanh",
       [](double x) {
         return std::clamp(perturbRelative(std::tanh(x), x, 0x1p-11), -1.0,
                           1.0);
       }},
  };
  for (auto [spelling, function] : kFunctions)
    if (spelling == name)
      return function;
  return nullptr;
}

/// In 16 bits, rounding takes half of the error allowed.
void decodeHalf(Decoder &d, Type type, bool flushes) {
  double roundoff = type.is(FloatFormat::F16) ? 0x1p-11 : 0x1p-8;
  if (d.getName() == "ex2")
    return emitHalfwise<1>(d, kSpecial, type, flushes, [=](double x) {
      return perturbRelative(std::exp2(x), x, roundoff);
    });
  d.require(d.getName() == "tanh");
  emitHalfwise<1>(d, kSpecial, type, flushes, [=](double x) {
    return std::clamp(perturb(std::tanh(x), x, roundoff / 2), -1.0, 1.0);
  });
}

/// With `.ftz`, only the upper 32 bits of the input and the result count.
void decodeDouble(Decoder &d, bool isCoarse) {
  bool takesRoot = d.getName() == "rsqrt";
  d.require(takesRoot || (d.getName() == "rcp" && isCoarse));
  emitLanewise(d, kSpecial, [=](double x) {
    auto coarsen = [&](double value) {
      uint64_t kept = isCoarse ? 0xFFFFFFFF00000000 : ~uint64_t(0);
      return std::bit_cast<double>(
          std::bit_cast<uint64_t>(flushSubnormal(value, isCoarse)) & kept);
    };
    return coarsen(1 / (takesRoot ? std::sqrt(coarsen(x)) : coarsen(x)));
  });
}

void decodeDivide(Decoder &d, bool flushes, bool hasFullRange) {
  emitLanewise(d, kSpecial, [=](float a, float b) {
    double numerator = flushSubnormal(a, flushes);
    double denominator = flushSubnormal(b, flushes);
    // div.approx multiplies by a reciprocal, which underflows to zero.
    double exact = !hasFullRange && std::abs(denominator) > 0x1p126
                       ? numerator * std::copysign(0.0, denominator)
                       : numerator / denominator;
    return canonicalize(
        flushSubnormal(float(perturbUlps(exact, exact, 2)), flushes));
  });
}

} // namespace

void decodeApproximate(Decoder &d, Type type, bool hasFullRange) {
  bool flushes = d.take("ftz");
  if (type.is(FloatFormat::F64))
    return decodeDouble(d, flushes);
  if (!type.is(FloatFormat::F32))
    return decodeHalf(d, type, flushes);
  if (d.getName() == "div")
    return decodeDivide(d, flushes, hasFullRange);
  Approximation function = findSingle(d.getName());
  d.require(function);
  emitLanewise(d, kSpecial, [=](float x) {
    auto result = float(function(flushSubnormal(x, flushes)));
    return canonicalize(flushSubnormal(result, flushes));
  });
}

void addApproximateInstructions(InstructionTable &table) {
  for (const char *name : {"ex2", "lg2", "rsqrt", "sin", "cos", "tanh"})
    table[name] = [](Decoder &d) {
      d.expect({"approx"});
      decodeApproximate(d, d.takeType());
    };
}

} // namespace gpufuse::sim
