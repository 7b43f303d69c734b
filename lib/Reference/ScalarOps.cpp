//===- ScalarOps.cpp - What arith and math ops mean -----------------------===//

#include "ScalarOps.h"

#include "Graph.h"
#include "gpufuse/Dialect/Ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace gpufuse::reference {
namespace {

using Unary = double (*)(double);
using N = Number;

/// The sigma of a truth value that a rounding could flip.
constexpr double kInDoubt = 0.5;

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

/// The sigma of `f(x)`, from its values at the ends of x's tolerance. Unlike a
/// derivative, that also holds at a kink, a step and the edge of the domain.
template <typename F>
double propagate(F f, N x, double result) {
  if (x.isExact() || x.isUndetermined())
    return x.sigma;
  double largest = 0;
  for (double end : {x.value - x.getTolerance(), x.value + x.getTolerance()}) {
    double other = f(end);
    if (std::isnan(other) != std::isnan(result))
      return kInfinity;
    if (other != result && !std::isnan(result))
      largest = std::max(largest, std::abs(other - result));
  }
  return largest / kSigmas;
}

bool mayBeZero(N x) {
  return !x.isExact() && std::abs(x.value) <= x.getTolerance();
}

/// Float arithmetic in one type.
struct Arithmetic {
  double combine(double a, double b) const {
    if (isCorrelated || a == 0 || b == 0)
      return a + b;
    return std::sqrt(a * a + b * b);
  }

  N add(N a, N b) const {
    return {a.value + b.value, combine(a.sigma, b.sigma)};
  }

  N multiply(N a, N b) const {
    double product = a.value * b.value;
    if (a.isUndetermined() || b.isUndetermined())
      return {product, kInfinity};
    if (!std::isfinite(product)) {
      bool signInDoubt = (std::isinf(a.value) && mayBeZero(b)) ||
                         (std::isinf(b.value) && mayBeZero(a));
      return {product, signInDoubt ? kInfinity : 0};
    }
    return {product,
            combine(a.sigma * std::abs(b.value), b.sigma * std::abs(a.value)) +
                kSigmas * a.sigma * b.sigma};
  }

  N divide(N a, N b) const {
    if (mayBeZero(b))
      return {a.value / b.value, kInfinity};
    // The nearer end of the divisor's tolerance gives the larger change.
    double nearest = std::abs(b.value) - b.getTolerance();
    double sigma = b.isExact() ? 0 : b.sigma / nearest / std::abs(b.value);
    N quotient = multiply(a, {1 / b.value, sigma});
    quotient.value = a.value / b.value;
    // Index arithmetic in floats, as in floor(i / 2.0), relies on whole results.
    bool isWhole = quotient.isExact() && quotient.value == std::trunc(quotient.value);
    return rounding.isStrict || isWhole ? quotient : approximate(quotient, /*floor=*/0);
  }

  /// The larger of `a` and `b`, or with `sign` -1 the smaller.
  N pick(N a, N b, double sign, bool ignoresNaN) const {
    if (a.isUndetermined() || b.isUndetermined())
      return {a.value, kInfinity};
    if (std::isnan(a.value) || std::isnan(b.value))
      return std::isnan(a.value) == ignoresNaN ? b : a;
    bool takesA = a.value == b.value ? std::signbit(sign * b.value)
                                     : sign * a.value > sign * b.value;
    N chosen = takesA ? a : b;
    if (std::abs(a.value - b.value) <= a.getTolerance() + b.getTolerance())
      chosen.sigma = std::max(a.sigma, b.sigma);
    return chosen;
  }

  /// Adds the error of a library function: a few units in the last place of the
  /// result, or of `floor` if that is larger.
  N approximate(N x, double floor) const {
    if (std::isfinite(x.value))
      x.sigma += 2 * rounding.workingUnit * std::max(std::abs(x.value), floor);
    return x;
  }

  /// A fast function scales its argument first, which rounds.
  N perturb(N x) const {
    if (!rounding.isStrict && std::isfinite(x.value))
      x.sigma += rounding.workingUnit * std::abs(x.value);
    return x;
  }

  N call(Unary f, N x, double floor) const {
    double result = f(x.value);
    // Perturbing must not push an exact argument, as in acos(1), out of range.
    double sigma = propagate(f, perturb(x), result);
    if (sigma == kInfinity)
      sigma = propagate(f, x, result);
    return approximate({result, sigma}, rounding.isStrict ? 0 : floor);
  }

  template <typename F>
  N call(F f, N a, N b) const {
    double result = f(a.value, b.value);
    auto ofA = [&](double x) { return f(x, b.value); };
    auto ofB = [&](double y) { return f(a.value, y); };
    return {result, propagate(ofA, a, result) + propagate(ofB, b, result)};
  }

  N power(N base, N exponent) const {
    N result =
        call([](double x, double y) { return std::pow(x, y); }, base, exponent);
    if (exponent.value < 0 && mayBeZero(base))
      result.sigma = kInfinity;
    // Computed as exp(y log x), or by repeated multiplication.
    double magnitude = std::abs(result.value);
    return approximate(result,
                       magnitude == 0 || std::isinf(exponent.value)
                           ? 0
                           : magnitude * (std::abs(exponent.value) +
                                          std::abs(std::log(magnitude))));
  }

  Rounding rounding;
  bool isCorrelated;
};

N negate(N x) { return {-x.value, x.sigma}; }

#define GPUFUSE_LIBM(name) [](double x) { return std::name(x); }

/// Functions whose fast forms have an error relative to the result.
Unary getRelativeFunction(StringRef name) {
  return llvm::StringSwitch<Unary>(name)
      .Case("math.exp", GPUFUSE_LIBM(exp))
      .Case("math.exp2", GPUFUSE_LIBM(exp2))
      .Case("math.expm1", GPUFUSE_LIBM(expm1))
      .Case("math.log1p", GPUFUSE_LIBM(log1p))
      .Case("math.sqrt", GPUFUSE_LIBM(sqrt))
      .Case("math.rsqrt", [](double x) { return 1 / std::sqrt(x); })
      .Case("math.cbrt", GPUFUSE_LIBM(cbrt))
      .Case("math.tan", GPUFUSE_LIBM(tan))
      .Case("math.asin", GPUFUSE_LIBM(asin))
      .Case("math.acos", GPUFUSE_LIBM(acos))
      .Case("math.atan", GPUFUSE_LIBM(atan))
      .Case("math.sinh", GPUFUSE_LIBM(sinh))
      .Case("math.cosh", GPUFUSE_LIBM(cosh))
      .Case("math.asinh", GPUFUSE_LIBM(asinh))
      .Case("math.acosh", GPUFUSE_LIBM(acosh))
      .Case("math.atanh", GPUFUSE_LIBM(atanh))
      .Case("math.erfc", GPUFUSE_LIBM(erfc))
      .Default(nullptr);
}

/// Functions whose fast forms have an error relative to 1 near their zeros.
Unary getAbsoluteFunction(StringRef name) {
  return llvm::StringSwitch<Unary>(name)
      .Case("math.log", GPUFUSE_LIBM(log))
      .Case("math.log2", GPUFUSE_LIBM(log2))
      .Case("math.log10", GPUFUSE_LIBM(log10))
      .Case("math.sin", GPUFUSE_LIBM(sin))
      .Case("math.cos", GPUFUSE_LIBM(cos))
      .Case("math.tanh", GPUFUSE_LIBM(tanh))
      .Case("math.erf", GPUFUSE_LIBM(erf))
      .Default(nullptr);
}

Unary getStepFunction(StringRef name) {
  return llvm::StringSwitch<Unary>(name)
      .Case("math.floor", GPUFUSE_LIBM(floor))
      .Case("math.ceil", GPUFUSE_LIBM(ceil))
      .Case("math.trunc", GPUFUSE_LIBM(trunc))
      .Case("math.round", GPUFUSE_LIBM(round))
      .Case("math.roundeven", GPUFUSE_LIBM(nearbyint))
      .Default(nullptr);
}

#undef GPUFUSE_LIBM

/// A step is taken whole or not at all, so its sigma is that of a choice.
N step(Unary f, N x) {
  double result = f(x.value);
  return {result, propagate(f, x, result) * kSigmas / 2};
}

/// The ops whose result is a float that may be rounded.
ScalarFunction getRoundedFunction(StringRef name, Arithmetic math) {
  auto rounded = [math](auto f) -> ScalarFunction {
    return [=](N a, N b, N c) { return math.rounding.allow(f(a, b, c)); };
  };
  if (Unary f = getRelativeFunction(name))
    return rounded([=](N a, N, N) { return math.call(f, a, /*floor=*/0); });
  if (Unary f = getAbsoluteFunction(name))
    return rounded([=](N a, N, N) { return math.call(f, a, /*floor=*/1); });
  if (name == "arith.addf")
    return rounded([=](N a, N b, N) { return math.add(a, b); });
  if (name == "arith.subf")
    return rounded([=](N a, N b, N) { return math.add(a, negate(b)); });
  if (name == "arith.mulf")
    return rounded([=](N a, N b, N) { return math.multiply(a, b); });
  if (name == "arith.divf")
    return rounded([=](N a, N b, N) { return math.divide(a, b); });
  if (name == "math.fma")
    return rounded(
        [=](N a, N b, N c) { return math.add(math.multiply(a, b), c); });
  if (name == "arith.remf")
    return rounded([=](N a, N b, N) {
      return math.call([](double x, double y) { return std::fmod(x, y); }, a,
                       b);
    });
  if (name == "math.atan2")
    return rounded([=](N a, N b, N) {
      auto f = [](double y, double x) { return std::atan2(y, x); };
      return math.approximate(math.call(f, a, b), /*floor=*/0);
    });
  if (name == "math.powf")
    return rounded([=](N a, N b, N) { return math.power(a, b); });
  if (name == "math.fpowi")
    return rounded([=](N a, N b, N) {
      return math.power(a,
                        {double(b.getInteger()), b.isExact() ? 0 : kInfinity});
    });
  return nullptr;
}

ScalarFunction getFloatFunction(StringRef name, Arithmetic math) {
  if (Unary f = getStepFunction(name))
    return [=](N a, N, N) { return step(f, a); };
  if (name == "arith.extf")
    return [](N a, N, N) { return a; };
  if (name == "arith.truncf")
    return [=](N a, N, N) { return math.rounding.apply(a); };
  if (name == "arith.negf")
    return [](N a, N, N) { return negate(a); };
  if (name == "math.absf")
    return [](N a, N, N) { return N{std::abs(a.value), a.sigma}; };
  if (name == "math.copysign")
    return [](N a, N b, N) {
      return N{std::copysign(a.value, b.value),
               mayBeZero(b) ? a.sigma + std::abs(a.value) : a.sigma};
    };
  if (name == "math.clampf")
    return [=](N x, N low, N high) {
      return math.pick(math.pick(x, low, 1, false), high, -1, false);
    };
  if (llvm::is_contained({"arith.maximumf", "arith.minimumf", "arith.maxnumf",
                          "arith.minnumf"},
                         name)) {
    double sign = name.contains("max") ? 1 : -1;
    bool ignoresNaN = name.contains("num");
    return [=](N a, N b, N) { return math.pick(a, b, sign, ignoresNaN); };
  }
  return getRoundedFunction(name, math);
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

using I = int64_t;
using U = uint64_t;

/// An integer of some width, read both ways.
struct Integer {
  I s;
  U u;
  unsigned width;
};

Integer toInteger(N x, unsigned width) {
  return {x.getInteger(), U(x.getInteger()) & llvm::maskTrailingOnes<U>(width),
          width};
}

N truth(bool value, bool isInDoubt) {
  return N::fromInteger(value ? -1 : 0, isInDoubt ? kInDoubt : 0);
}

U raise(Integer base, Integer exponent) {
  if (exponent.s < 0 && base.s != 1 && base.s != -1)
    return 0;
  U result = 1, square = base.s;
  for (U rest = exponent.u; rest != 0; rest >>= 1, square *= square)
    result *= rest & 1 ? square : 1;
  return result;
}

/// A result that MLIR leaves undefined is `std::nullopt`.
using IntegerFunction = std::optional<U> (*)(Integer, Integer);

IntegerFunction getIntegerFunction(StringRef name) {
#define GPUFUSE_IF(condition, result)                                          \
  [](Integer a, Integer b) {                                                   \
    return (condition) ? std::optional<U>(result) : std::nullopt;              \
  }
#define GPUFUSE_ALWAYS(result) GPUFUSE_IF(true, result)
#define GPUFUSE_SIGNED(result)                                                 \
  GPUFUSE_IF(b.s != 0 && (b.s != -1 || a.s != llvm::minIntN(a.width)), result)
  return llvm::StringSwitch<IntegerFunction>(name)
      .Case("arith.addi", GPUFUSE_ALWAYS(a.u + b.u))
      .Case("arith.subi", GPUFUSE_ALWAYS(a.u - b.u))
      .Case("arith.muli", GPUFUSE_ALWAYS(a.u * b.u))
      .Case("arith.divsi", GPUFUSE_SIGNED(a.s / b.s))
      .Case("arith.remsi", GPUFUSE_SIGNED(a.s % b.s))
      .Case("arith.floordivsi",
            GPUFUSE_SIGNED(llvm::divideFloorSigned(a.s, b.s)))
      .Case("arith.ceildivsi", GPUFUSE_SIGNED(llvm::divideCeilSigned(a.s, b.s)))
      .Case("arith.divui", GPUFUSE_IF(b.u != 0, a.u / b.u))
      .Case("arith.remui", GPUFUSE_IF(b.u != 0, a.u % b.u))
      .Case("arith.ceildivui", GPUFUSE_IF(b.u != 0, llvm::divideCeil(a.u, b.u)))
      .Case("arith.andi", GPUFUSE_ALWAYS(a.u & b.u))
      .Case("arith.ori", GPUFUSE_ALWAYS(a.u | b.u))
      .Case("arith.xori", GPUFUSE_ALWAYS(a.u ^ b.u))
      .Case("arith.shli", GPUFUSE_IF(b.u < a.width, a.u << b.u))
      .Case("arith.shrsi", GPUFUSE_IF(b.u < a.width, a.s >> b.u))
      .Case("arith.shrui", GPUFUSE_IF(b.u < a.width, a.u >> b.u))
      .Case("arith.maxsi", GPUFUSE_ALWAYS(std::max(a.s, b.s)))
      .Case("arith.minsi", GPUFUSE_ALWAYS(std::min(a.s, b.s)))
      .Case("arith.maxui", GPUFUSE_ALWAYS(std::max(a.u, b.u)))
      .Case("arith.minui", GPUFUSE_ALWAYS(std::min(a.u, b.u)))
      .Case("math.absi", GPUFUSE_ALWAYS(a.s < 0 ? -U(a.s) : a.u))
      .Case("math.ctpop", GPUFUSE_ALWAYS(std::popcount(a.u)))
      .Case("math.ctlz", GPUFUSE_ALWAYS(a.width - std::bit_width(a.u)))
      .Case("math.cttz",
            GPUFUSE_ALWAYS(std::min<U>(std::countr_zero(a.u), a.width)))
      .Case("math.ipowi", GPUFUSE_ALWAYS(raise(a, b)))
      .Cases({"arith.extsi", "arith.trunci", "arith.index_cast"},
             GPUFUSE_ALWAYS(a.s))
      .Cases({"arith.extui", "arith.index_castui"}, GPUFUSE_ALWAYS(a.u))
      .Default(nullptr);
#undef GPUFUSE_SIGNED
#undef GPUFUSE_ALWAYS
#undef GPUFUSE_IF
}

ScalarFunction wrapIntegerFunction(StringRef name, IntegerFunction f,
                                   unsigned from, unsigned to, bool isUnary) {
  // Counting and casting keep a doubt as small as it was.
  bool isLinear = name == "arith.addi" || name == "arith.subi" ||
                  name.starts_with("arith.ext") || name.contains("index_cast");
  // An exact 0 decides an `and`, and an exact -1 an `or`.
  std::optional<I> absorbing = name == "arith.andi"  ? std::optional<I>(0)
                               : name == "arith.ori" ? std::optional<I>(-1)
                                                     : std::nullopt;
  return [=](N a, N b, N) {
    std::optional<U> result = f(toInteger(a, from), toInteger(b, from));
    double sigma = isUnary ? a.sigma : a.sigma + b.sigma;
    if ((a.isExact() && a.getInteger() == absorbing) ||
        (b.isExact() && b.getInteger() == absorbing))
      sigma = 0;
    if (!result || (sigma != 0 && !isLinear))
      sigma = to == 1 ? kInDoubt : kInfinity;
    return N::fromInteger(llvm::SignExtend64(result.value_or(0), to), sigma);
  };
}

//===----------------------------------------------------------------------===//
// Comparisons and conversions
//===----------------------------------------------------------------------===//

bool compare(arith::CmpFPredicate predicate, double a, double b) {
  using P = arith::CmpFPredicate;
  if (std::isnan(a) || std::isnan(b))
    return llvm::is_contained(
        {P::UEQ, P::UGT, P::UGE, P::ULT, P::ULE, P::UNE, P::UNO, P::AlwaysTrue},
        predicate);
  switch (predicate) {
  case P::OEQ:
  case P::UEQ:
    return a == b;
  case P::ONE:
  case P::UNE:
    return a != b;
  case P::OGT:
  case P::UGT:
    return a > b;
  case P::OGE:
  case P::UGE:
    return a >= b;
  case P::OLT:
  case P::ULT:
    return a < b;
  case P::OLE:
  case P::ULE:
    return a <= b;
  default:
    return predicate == P::ORD || predicate == P::AlwaysTrue;
  }
}

ScalarFunction compareFloats(arith::CmpFOp op, Relation relation) {
  using P = arith::CmpFPredicate;
  P predicate = op.getPredicate();
  bool onlyTestsNaN = relation == Relation::Identical || predicate == P::ORD ||
                      predicate == P::UNO;
  return [=](N a, N b, N) {
    double doubt = a.getTolerance() + b.getTolerance();
    bool isClose =
        !onlyTestsNaN && doubt > 0 && std::abs(a.value - b.value) <= doubt;
    return truth(compare(predicate, a.value, b.value),
                 isClose || doubt == kInfinity);
  };
}

ScalarFunction compareIntegers(arith::CmpIPredicate predicate, unsigned width) {
  return [=](N a, N b, N) {
    return truth(arith::applyCmpPredicate(predicate,
                                          APInt(width, toInteger(a, width).u),
                                          APInt(width, toInteger(b, width).u)),
                 !a.isExact() || !b.isExact());
  };
}

ScalarFunction classifyFloat(StringRef name, const Format &format) {
  auto wrap = [](auto test) -> ScalarFunction {
    return [=](N a, N, N) { return truth(test(a.value), a.isUndetermined()); };
  };
  if (name == "math.isnan")
    return wrap([](double x) { return std::isnan(x); });
  if (name == "math.isinf")
    return wrap([](double x) { return std::isinf(x); });
  if (name == "math.isfinite")
    return wrap([](double x) { return std::isfinite(x); });
  if (name == "math.isnormal")
    return wrap([=](double x) {
      return std::isfinite(x) && std::abs(x) >= format.minNormal;
    });
  return nullptr;
}

ScalarFunction convertToInteger(bool isSigned, unsigned width) {
  double end = std::ldexp(1.0, int(width) - isSigned);
  return [=](N a, N, N) {
    N whole = step([](double x) { return std::trunc(x); }, a);
    if (!(whole.value < end && whole.value >= (isSigned ? -end : 0)))
      return N::fromInteger(0, kInfinity);
    U bits = isSigned ? U(I(whole.value)) : U(whole.value);
    return N::fromInteger(llvm::SignExtend64(bits, width), whole.sigma);
  };
}

ScalarFunction reinterpret(Type from, Type to, ElementType toStorage) {
  return [=](N a, N, N) {
    U bits = a.getInteger();
    if (auto real = dyn_cast<FloatType>(from)) {
      APFloat value(a.value);
      bool losesInfo = false;
      value.convert(real.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                    &losesInfo);
      bits = value.bitcastToAPInt().getZExtValue();
    }
    N result;
    decode(toStorage, &bits, {0, 0, 1}, &result);
    result.sigma = a.isExact() ? 0 : kInfinity;
    return result;
  };
}

unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

} // namespace

ScalarFunction getScalarFunction(Operation *op, const Contract &contract,
                                 Relation relation) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 ||
      op->getNumOperands() > 3)
    return nullptr;
  StringRef name = op->getName().getStringRef();
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0));
  std::optional<ElementType> fromStorage = getStorageType(from),
                             toStorage = getStorageType(to);
  if (!fromStorage || !toStorage)
    return nullptr;
  Rounding rounding = contract.getRounding(*toStorage);

  if (isa<arith::SelectOp>(op))
    return [real = isFloat(*toStorage)](N condition, N a, N b) {
      return choose(condition, a, b, real);
    };
  if (auto comparison = dyn_cast<arith::CmpFOp>(op))
    return compareFloats(comparison, relation);
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compareIntegers(comparison.getPredicate(), getWidth(from));
  if (isa<arith::BitcastOp>(op))
    return reinterpret(from, to, *toStorage);
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return convertToInteger(isa<arith::FPToSIOp>(op), getWidth(to));
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return [=, isSigned = isa<arith::SIToFPOp>(op),
            width = getWidth(from)](N a, N, N) {
      Integer integer = toInteger(a, width);
      return rounding.apply(
          {isSigned ? double(integer.s) : double(integer.u), a.sigma});
    };
  if (auto cast = dyn_cast<arith::TruncFOp>(op);
      cast &&
      cast.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) !=
          arith::RoundingMode::to_nearest_even)
    return [=](N a, N, N) { return rounding.allow(a); };
  if (IntegerFunction f = getIntegerFunction(name))
    return wrapIntegerFunction(name, f, getWidth(from), getWidth(to),
                               op->getNumOperands() == 1);
  if (ScalarFunction test = classifyFloat(name, Format::get(*fromStorage)))
    return test;
  return getFloatFunction(name, {rounding, relation != Relation::Independent});
}

Number toNumber(Attribute scalar) {
  if (auto real = dyn_cast<FloatAttr>(scalar))
    return {real.getValueAsDouble()};
  return Number::fromInteger(
      cast<IntegerAttr>(scalar).getValue().sextOrTrunc(64).getSExtValue());
}

} // namespace gpufuse::reference
