//===- ScalarEmitter.cpp - Scalar ops and reductions as C++ ---------------===//

#include "ScalarEmitter.h"

#include "Approximate.h"
#include "IndexEmitter.h"
#include "SourceWriter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <charconv>

using namespace gpufuse;
using namespace mlir;

namespace {

/// How an op's operands enter its C++ expression, and how the result leaves.
enum class Reading {
  /// As they are.
  Plain,
  /// As float or double. A narrow result is rounded.
  Float,
  /// Extended to at least 32 bits. An integer result is truncated.
  Signed,
  Unsigned,
};

struct Spelling {
  Reading reading;
  /// $0, $1 and $2 are the operands. $3 is "f" for float and empty for double,
  /// $4 is the width of the first operand, and $5 is the result's type.
  const char *format;
};

} // namespace

/// The ops that are one line of C++.
static const llvm::StringMap<Spelling> &getSpellings() {
  using enum Reading;
  static const llvm::StringMap<Spelling> spellings = {
      {"arith.select", {Plain, "$0 ? $1 : $2"}},
      {"arith.bitcast", {Plain, "bitCast<$5>($0)"}},

      {"arith.addf", {Float, "$0 + $1"}},
      {"arith.subf", {Float, "$0 - $1"}},
      {"arith.mulf", {Float, "$0 * $1"}},
      {"arith.divf", {Float, "$0 / $1"}},
      {"arith.negf", {Float, "-$0"}},
      {"arith.remf", {Float, "fmod$3($0, $1)"}},
      {"arith.maximumf", {Float, "maximum($0, $1)"}},
      {"arith.minimumf", {Float, "minimum($0, $1)"}},
      {"arith.maxnumf", {Float, "fmax$3($0, $1)"}},
      {"arith.minnumf", {Float, "fmin$3($0, $1)"}},
      {"math.absf", {Float, "fabs$3($0)"}},
      {"math.acos", {Float, "acos$3($0)"}},
      {"math.acosh", {Float, "acosh$3($0)"}},
      {"math.asin", {Float, "asin$3($0)"}},
      {"math.asinh", {Float, "asinh$3($0)"}},
      {"math.atan", {Float, "atan$3($0)"}},
      {"math.atan2", {Float, "atan2$3($0, $1)"}},
      {"math.atanh", {Float, "atanh$3($0)"}},
      {"math.cbrt", {Float, "cbrt$3($0)"}},
      {"math.ceil", {Float, "ceil$3($0)"}},
      {"math.clampf", {Float, "maximum(minimum($0, $2), $1)"}},
      {"math.copysign", {Float, "copysign$3($0, $1)"}},
      {"math.cos", {Float, "cos$3($0)"}},
      {"math.cosh", {Float, "cosh$3($0)"}},
      {"math.erf", {Float, "erf$3($0)"}},
      {"math.erfc", {Float, "erfc$3($0)"}},
      {"math.exp", {Float, "exp$3($0)"}},
      {"math.exp2", {Float, "exp2$3($0)"}},
      {"math.expm1", {Float, "expm1$3($0)"}},
      {"math.floor", {Float, "floor$3($0)"}},
      {"math.fma", {Float, "fma$3($0, $1, $2)"}},
      // A float cannot hold the parity of a large exponent.
      {"math.fpowi", {Float, "pow(double($0), double($1))"}},
      {"math.isfinite", {Float, "fabs$3($0) < infinity()"}},
      {"math.isinf", {Float, "fabs$3($0) == infinity()"}},
      {"math.isnan", {Float, "$0 != $0"}},
      {"math.log", {Float, "log$3($0)"}},
      {"math.log10", {Float, "log10$3($0)"}},
      {"math.log1p", {Float, "log1p$3($0)"}},
      {"math.log2", {Float, "log2$3($0)"}},
      {"math.powf", {Float, "pow$3($0, $1)"}},
      {"math.round", {Float, "round$3($0)"}},
      {"math.roundeven", {Float, "rint$3($0)"}},
      {"math.rsqrt", {Float, "rsqrt$3($0)"}},
      {"math.sin", {Float, "sin$3($0)"}},
      {"math.sinh", {Float, "sinh$3($0)"}},
      {"math.sqrt", {Float, "sqrt$3($0)"}},
      {"math.tan", {Float, "tan$3($0)"}},
      {"math.tanh", {Float, "tanh$3($0)"}},
      {"math.trunc", {Float, "trunc$3($0)"}},

      {"arith.addi", {Unsigned, "$0 + $1"}},
      {"arith.subi", {Unsigned, "$0 - $1"}},
      {"arith.muli", {Unsigned, "$0 * $1"}},
      {"arith.divsi", {Signed, "quotient($0, $1)"}},
      {"arith.divui", {Unsigned, "quotient($0, $1)"}},
      {"arith.remsi", {Signed, "modulo($0, $1)"}},
      {"arith.remui", {Unsigned, "modulo($0, $1)"}},
      {"arith.ceildivsi", {Signed, "ceilQuotient($0, $1)"}},
      {"arith.ceildivui", {Unsigned, "ceilQuotient($0, $1)"}},
      {"arith.floordivsi", {Signed, "floorQuotient($0, $1)"}},
      {"arith.andi", {Plain, "$5($0 & $1)"}},
      {"arith.ori", {Plain, "$5($0 | $1)"}},
      {"arith.xori", {Plain, "$5($0 ^ $1)"}},
      {"arith.shli", {Unsigned, "$0 << $1 % $4"}},
      {"arith.shrui", {Unsigned, "$0 >> $1 % $4"}},
      {"arith.shrsi", {Signed, "$0 >> u32($1) % $4"}},
      {"arith.maxsi", {Signed, "max($0, $1)"}},
      {"arith.maxui", {Unsigned, "max($0, $1)"}},
      {"arith.minsi", {Signed, "min($0, $1)"}},
      {"arith.minui", {Unsigned, "min($0, $1)"}},
      {"arith.extsi", {Signed, "$0"}},
      {"arith.extui", {Unsigned, "$0"}},
      {"arith.trunci", {Signed, "$0"}},
      {"arith.index_cast", {Signed, "$0"}},
      {"arith.index_castui", {Unsigned, "$0"}},
      {"math.absi", {Signed, "$0 < 0 ? 0 - u64($0) : u64($0)"}},
      {"math.ctlz", {Unsigned, "__clzll($0) - (64 - $4)"}},
      {"math.cttz", {Unsigned, "$0 == 0 ? $4 : __ffsll($0) - 1"}},
      {"math.ctpop", {Unsigned, "__popcll($0)"}},
      {"math.ipowi", {Signed, "integerPower($0, $1)"}},
  };
  return spellings;
}

StringRef gpufuse::getTypeName(ElementType type) {
  switch (type) {
  case ElementType::F32:
    return "float";
  case ElementType::F64:
    return "double";
  case ElementType::F8E4M3:
    return "e4m3";
  case ElementType::F8E5M2:
    return "e5m2";
  case ElementType::I1:
    return "bool";
  default:
    return getName(type);
  }
}

StringRef gpufuse::getTypeName(Type type) {
  return getTypeName(*getStorageType(type));
}

static unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

static bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && getWidth(type) < 32;
}

//===----------------------------------------------------------------------===//
// Operands and results
//===----------------------------------------------------------------------===//

static std::string read(const std::string &value, Type type, Reading reading) {
  if (reading == Reading::Plain)
    return value;
  if (isa<FloatType>(type))
    return isNarrowFloat(type) ? substitute("toFloat($0)", value) : value;
  if (reading == Reading::Unsigned)
    return substitute("asUnsigned($0)", value);
  if (type.isInteger(1))
    return substitute("(-i32($0))", value);
  return getWidth(type) < 32 ? substitute("i32($0)", value) : value;
}

/// Converts `value`, a float or a double, to the float type `type`.
static std::string convertFloat(const std::string &value, bool isDouble,
                                Type type) {
  if (isNarrowFloat(type))
    return substitute(isDouble ? "roundTo<$0>(roundToOdd($1))"
                               : "roundTo<$0>($1)",
                      getTypeName(type), value);
  if (isDouble == type.isF64())
    return value;
  return substitute("$0($1)", getTypeName(type), value);
}

static std::string truncateInteger(const std::string &value, Type type) {
  if (type.isInteger(1))
    return substitute("bool($0 & 1)", parenthesize(value));
  return substitute("$0($1)", getTypeName(type), value);
}

//===----------------------------------------------------------------------===//
// Ops that take more than a format
//===----------------------------------------------------------------------===//

/// The shortest literal that reads back as `value`.
template <typename T>
static std::string emitFloat(T value) {
  std::string text;
  if (std::isfinite(value)) {
    char buffer[32];
    text.assign(buffer, std::to_chars(buffer, std::end(buffer), value).ptr);
    if (text.find_first_of(".e") == std::string::npos)
      text += ".0";
    return sizeof(T) == 4 ? text + "f" : text;
  }
  text = std::isnan(value) ? "notANumber()" : "infinity()";
  if (std::signbit(value))
    text = "-" + text;
  return sizeof(T) == 4 ? text : "double(" + text + ")";
}

static std::string emitConstant(TypedAttr attribute) {
  Type type = attribute.getType();
  if (auto real = dyn_cast<FloatAttr>(attribute)) {
    APFloat value = real.getValue();
    if (type.isF32())
      return emitFloat(value.convertToFloat());
    if (type.isF64())
      return emitFloat(value.convertToDouble());
    return substitute("$0{0x$1}", getTypeName(type),
                      llvm::utohexstr(value.bitcastToAPInt().getZExtValue()));
  }
  APInt value = cast<IntegerAttr>(attribute).getValue();
  if (type.isInteger(1))
    return value.isZero() ? "false" : "true";
  if (value.getSExtValue() == INT64_MIN)
    return "i64(1ull << 63)";
  return substitute("$0($1)", getTypeName(type), value.getSExtValue());
}

static const char *getFormat(arith::CmpFPredicate predicate) {
  // In the order of the enum.
  static constexpr const char *kFormats[] = {"false",
                                             "$0 == $1",
                                             "$0 > $1",
                                             "$0 >= $1",
                                             "$0 < $1",
                                             "$0 <= $1",
                                             "$0 < $1 || $0 > $1",
                                             "$0 == $0 && $1 == $1",
                                             "!($0 < $1 || $0 > $1)",
                                             "!($0 <= $1)",
                                             "!($0 < $1)",
                                             "!($0 >= $1)",
                                             "!($0 > $1)",
                                             "$0 != $1",
                                             "$0 != $0 || $1 != $1",
                                             "true"};
  return kFormats[static_cast<int>(predicate)];
}

static std::string emitComparison(arith::CmpIOp op,
                                  ArrayRef<std::string> operands) {
  // In the order of the enum, whose last four are unsigned.
  static constexpr const char *kOperators[] = {"==", "!=", "<",  "<=", ">",
                                               ">=", "<",  "<=", ">",  ">="};
  Reading reading = op.getPredicate() >= arith::CmpIPredicate::ult
                        ? Reading::Unsigned
                        : Reading::Signed;
  Type type = op.getLhs().getType();
  return substitute("$0 $1 $2", read(operands[0], type, reading),
                    kOperators[static_cast<int>(op.getPredicate())],
                    read(operands[1], type, reading));
}

/// The enumerator in Math.cuh, or null for ties to even.
static const char *getRoundingName(arith::TruncFOp op) {
  using arith::RoundingMode;
  switch (op.getRoundingmode().value_or(RoundingMode::to_nearest_even)) {
  case RoundingMode::downward:
    return "Downward";
  case RoundingMode::upward:
    return "Upward";
  case RoundingMode::toward_zero:
    return "TowardZero";
  case RoundingMode::to_nearest_away:
    return "NearestAway";
  default:
    return nullptr;
  }
}

static std::string emitFloatCast(Operation *op, const std::string &operand) {
  Type from = op->getOperand(0).getType();
  std::string value = read(operand, from, Reading::Float);
  std::string nearest =
      convertFloat(value, from.isF64(), op->getResult(0).getType());
  auto truncation = dyn_cast<arith::TruncFOp>(op);
  if (const char *mode = truncation ? getRoundingName(truncation) : nullptr)
    return substitute("roundAgain<Rounding::$0>($1, $2)", mode, value, nearest);
  return nearest;
}

static std::string emitIntegerToFloat(Operation *op, const std::string &operand,
                                      Reading reading) {
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  // Going through float would round a wide integer twice.
  bool viaDouble = to.isF64() || (isNarrowFloat(to) && getWidth(from) > 16);
  return convertFloat(substitute("$0($1)", viaDouble ? "double" : "float",
                                 read(operand, from, reading)),
                      viaDouble, to);
}

/// The intrinsics saturate, where a cast would be undefined.
static std::string emitFloatToInteger(Operation *op, const std::string &operand,
                                      bool isSigned) {
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  return truncateInteger(
      substitute("__$02$1$2_rz($3)", from.isF64() ? "double" : "float",
                 isSigned ? "" : "u", getWidth(to) == 64 ? "ll" : "int",
                 read(operand, from, Reading::Float)),
      to);
}

static std::string emitIsNormal(const std::string &operand, FloatType type) {
  APFloat smallest = APFloat::getSmallestNormalized(type.getFloatSemantics());
  return substitute(
      "fabs($0) >= $1 && fabs($0) < infinity()",
      read(operand, type, Reading::Float),
      emitConstant(FloatAttr::get(
          type.isF64() ? Type(type) : Float32Type::get(type.getContext()),
          smallest.convertToDouble())));
}

/// Whether a product must be rounded before it is added to anything. One with
/// several uses must, so that all of them see the same value: in
/// `x * s - max(x * s)`, the largest element has to give exactly 0.
static bool mustRoundProduct(Operation *op) {
  return op->getParentOfType<KernelOp>().getNumerics() == Numerics::Strict ||
         !op->hasOneUse();
}

static std::string emitSpelling(Operation *op, Spelling spelling,
                                ArrayRef<std::string> operands) {
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  std::string values[3];
  for (auto [i, type] : llvm::enumerate(op->getOperandTypes()))
    values[i] = read(operands[i], type, spelling.reading);
  std::string text =
      substitute(spelling.format, values[0], values[1], values[2],
                 from.isF64() ? "" : "f", getWidth(from), getTypeName(to));
  if (spelling.reading == Reading::Plain)
    return text;
  if (spelling.reading != Reading::Float)
    return truncateInteger(text, to);
  if (!isa<FloatType>(to))
    return text;
  bool isDouble = from.isF64() || StringRef(text).starts_with("pow(double");
  return convertFloat(text, isDouble, to);
}

//===----------------------------------------------------------------------===//
// Entry points
//===----------------------------------------------------------------------===//

bool gpufuse::isScalarOp(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  return dialect == "arith" || dialect == "math";
}

static bool isIsNormal(Operation *op) {
  return op->getName().getStringRef() == "math.isnormal";
}

bool gpufuse::canEmitScalarOp(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<FloatAttr, IntegerAttr>(constant.getValue());
  return getSpellings().contains(op->getName().getStringRef()) ||
         isIsNormal(op) ||
         isa<arith::CmpFOp, arith::CmpIOp, arith::ExtFOp, arith::TruncFOp,
             arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp,
             arith::FPToUIOp>(op);
}

std::string gpufuse::emitScalarOp(Operation *op,
                                  function_ref<std::string(Value)> getOperand) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return emitConstant(constant.getValue());

  SmallVector<std::string, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(parenthesize(getOperand(operand)));
  Type from = op->getOperand(0).getType();

  if (auto function = op->getAttrOfType<StringAttr>(kApproximationAttrName))
    return substitute(function.getValue(), operands.front(), operands.back());
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return emitSpelling(op, {Reading::Float, getFormat(compare.getPredicate())},
                        operands);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return emitComparison(compare, operands);
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return emitFloatCast(op, operands[0]);
  if (isa<arith::SIToFPOp>(op))
    return emitIntegerToFloat(op, operands[0], Reading::Signed);
  if (isa<arith::UIToFPOp>(op))
    return emitIntegerToFloat(op, operands[0], Reading::Unsigned);
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return emitFloatToInteger(op, operands[0], isa<arith::FPToSIOp>(op));
  if (isIsNormal(op))
    return emitIsNormal(operands[0], cast<FloatType>(from));
  if (isa<arith::MulFOp>(op) && mustRoundProduct(op))
    return emitSpelling(op,
                        {Reading::Float, from.isF64() ? "__dmul_rn($0, $1)"
                                                      : "__fmul_rn($0, $1)"},
                        operands);
  return emitSpelling(op, getSpellings().at(op->getName().getStringRef()),
                      operands);
}

Value gpufuse::getUnrounded(Value value) {
  auto op = value.getDefiningOp<arith::TruncFOp>();
  if (!op || !op.getIn().getType().isF32() || getRoundingName(op))
    return nullptr;
  return op.getIn();
}

std::string gpufuse::getMonoidName(ReduceKind kind, Type type) {
  // In the order of the enum.
  static constexpr const char *kNames[] = {
      "Sum<$0>",    "Product<$0>", "Max<$0>", "Min<$0>",
      "MaxNum<$0>", "MinNum<$0>",  "And<$0>", "Or<$0>",
      "Xor<$0>",    "ExpSum",      "Moments"};
  return substitute(kNames[static_cast<int>(kind)], getTypeName(type));
}

int gpufuse::getPartialBytes(ReduceKind kind) {
  if (kind == ReduceKind::Moments)
    return 16;
  return kind == ReduceKind::ExpSum ? 8 : 4;
}
