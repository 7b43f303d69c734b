//===- Exactness.cpp - Which types hold a value without rounding ----------===//

#include "Rewrites/Exactness.h"

#include "llvm/IR/ConstantRange.h"

using namespace gpufuse;
using namespace gpufuse::fusion;
using llvm::ConstantRange;
using Kind = Scalar::Kind;

/// How deep to look.
constexpr int kMaxDepth = 12;

static ConstantRange getRange(const Scalar *integer, int depth = kMaxDepth) {
  unsigned width =
      integer->type.isIndex() ? 64 : integer->type.getIntOrFloatBitWidth();
  if (std::optional<Size> size = integer->offset.getAsSize();
      integer->is(Kind::Index) && size && size->isStatic())
    return APInt(64, size->getFactor(), /*isSigned=*/true).trunc(width);
  if (!integer->is(Kind::Op) || depth == 0)
    return ConstantRange::getFull(width);

  auto get = [&](int i) { return getRange(integer->operands[i], depth - 1); };
  using Binary = ConstantRange (ConstantRange::*)(const ConstantRange &) const;
  static constexpr std::pair<StringRef, Binary> kBinary[] = {
      {"arith.addi", &ConstantRange::add},
      {"arith.subi", &ConstantRange::sub},
      {"arith.andi", &ConstantRange::binaryAnd},
      {"arith.xori", &ConstantRange::binaryXor},
      {"arith.shrui", &ConstantRange::lshr},
      {"arith.shrsi", &ConstantRange::ashr}};
  for (auto [name, apply] : kBinary)
    if (integer->is(name))
      return (get(0).*apply)(get(1));
  if (integer->is(kSelect))
    return get(1).unionWith(get(2));
  if (integer->is("arith.extui"))
    return get(0).zeroExtend(width);
  if (integer->is("arith.extsi") || integer->is("arith.trunci"))
    return get(0).sextOrTrunc(width);
  return ConstantRange::getFull(width);
}

static bool convertsInteger(const Scalar *value) {
  return value->is("arith.sitofp") || value->is("arith.uitofp");
}

/// Bounds on a float that is sure to be a whole number.
static std::optional<std::pair<double, double>>
getWholeRange(const Scalar *value, int depth = kMaxDepth) {
  if (std::optional<double> constant = value->getFloat();
      constant && *constant == std::trunc(*constant))
    return {{*constant, *constant}};
  if (convertsInteger(value)) {
    ConstantRange range = getRange(value->operands[0]);
    if (value->is("arith.uitofp"))
      return {{range.getUnsignedMin().roundToDouble(),
               range.getUnsignedMax().roundToDouble()}};
    return {{range.getSignedMin().signedRoundToDouble(),
             range.getSignedMax().signedRoundToDouble()}};
  }
  if (depth == 0 || !(value->is(kAddF) || value->is(kSubF)))
    return std::nullopt;
  auto a = getWholeRange(value->operands[0], depth - 1),
       b = getWholeRange(value->operands[1], depth - 1);
  if (!a || !b)
    return std::nullopt;
  if (value->is(kSubF))
    b = {{-b->second, -b->first}};
  return {{a->first + b->first, a->second + b->second}};
}

static int getPrecision(Type type) {
  return cast<FloatType>(type).getFPMantissaWidth();
}

/// The type that `value` was widened from, or its own.
static Type getSourceType(const Graph &graph, const Scalar *value) {
  if (value->is(kExtF))
    return value->operands[0]->type;
  return value->is(Kind::Read) ? graph[value->node].elementType : value->type;
}

static bool isExactIn(const Graph &graph, const Scalar *value, Type type,
                      int depth) {
  const llvm::fltSemantics &semantics =
      cast<FloatType>(type).getFloatSemantics();
  if (Type source = getSourceType(graph, value); APFloat::isRepresentableBy(
          cast<FloatType>(source).getFloatSemantics(), semantics))
    return true;
  if (std::optional<double> constant = value->getFloat()) {
    bool isInexact;
    APFloat(*constant).convert(semantics, APFloat::rmNearestTiesToEven,
                               &isInexact);
    return !isInexact;
  }
  if (auto range = getWholeRange(value);
      range && (type.isF16() || type.isBF16()))
    return std::max(-range->first, range->second) <=
           std::ldexp(1, getPrecision(type));
  return depth > 0 && (value->is(kSelect) || value->is(kNegF)) &&
         llvm::all_of(llvm::drop_begin(value->operands, value->is(kSelect)),
                      [&](const Scalar *operand) {
                        return isExactIn(graph, operand, type, depth - 1);
                      });
}

bool fusion::isExactIn(const Graph &graph, const Scalar *value, Type type) {
  return ::isExactIn(graph, value, type, kMaxDepth);
}

/// A bound on the significant bits of a float.
static int countBits(const Graph &graph, const Scalar *value,
                     int depth = kMaxDepth) {
  if (auto range = getWholeRange(value))
    return std::ceil(std::log2(std::max({-range->first, range->second, 2.0})));
  if (!value->is(kMulF) || depth == 0)
    return getPrecision(getSourceType(graph, value));
  int a = countBits(graph, value->operands[0], depth - 1),
      b = countBits(graph, value->operands[1], depth - 1);
  return a + b - (std::min(a, b) == 1);
}

bool fusion::fitsBf16(const Graph &graph, const Scalar *value) {
  Type type = BFloat16Type::get(graph.pool.getContext());
  return isExactIn(graph, value, type) ||
         countBits(graph, value) <= getPrecision(type);
}

const Scalar *fusion::simplifyCasts(const Graph &graph, const Scalar *value) {
  ScalarPool &pool = graph.pool;
  return pool.rewrite(value, [&](const Scalar *, Scalar &&rebuilt) {
    const Scalar *own = pool.get(std::move(rebuilt));
    if (const Scalar *input = own->stripRounding();
        input != own && isExactIn(graph, input, own->getRounded()->type))
      return input;
    if (!convertsInteger(own))
      return own;
    const Scalar *integer = own->operands[0];
    auto [least, most] = *getWholeRange(own);
    bool isSigned = least < 0;
    for (unsigned bits : {4, 8, 16})
      if (bits < integer->type.getIntOrFloatBitWidth() &&
          std::max(-least, most + 1) <= 1 << (bits - isSigned))
        return pool.getOp(isSigned ? "arith.sitofp" : "arith.uitofp", own->type,
                          pool.getOp("arith.trunci",
                                     IntegerType::get(pool.getContext(), bits),
                                     integer));
    return own;
  });
}
