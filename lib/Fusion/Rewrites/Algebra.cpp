//===- Algebra.cpp - What the rewrites may assume of a value --------------===//

#include "Rewrites/Algebra.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace gpufuse;
using namespace gpufuse::fusion;
using Kind = Scalar::Kind;

bool fusion::isRoot(const Graph &graph, const Scalar *value) {
  constexpr int kMaxSteps = 64;
  for (int step = 0; step < kMaxSteps; ++step) {
    if (readsPointwise(graph, value)) {
      value = graph.expand(value);
      continue;
    }
    if (!value->is(Kind::Op))
      return false;
    const Scalar *a = value->operands.front(), *b = value->operands.back();
    if (value->is("math.sqrt") || value->is("math.rsqrt") ||
        (value->is("math.powf") && (b->equals(0.5) || b->equals(-0.5))))
      return true;
    if (!value->is(kExtF) && !value->is(kTruncF)) {
      bool scales = value->is(kMulF) || value->is(kDivF);
      if (!scales && !value->is(kAddF) && !value->is("arith.maximumf"))
        return false;
      if (a->is(Kind::Constant))
        std::swap(a, b);
      double size = b->getFloat().value_or(-1);
      if (!(size >= 0 && (isModest(size) || (!scales && size < 1))))
        return false;
    }
    value = a;
  }
  return false;
}

std::optional<std::pair<const Scalar *, double>>
fusion::matchScaled(const Scalar *value) {
  if (value->is(kNegF))
    return {{value->operands[0], -1}};
  if (!value->is(kMulF) && !value->is(kDivF))
    return std::nullopt;
  const Scalar *a = value->operands[0], *b = value->operands[1];
  if (value->is(kMulF) && a->is(Kind::Constant))
    std::swap(a, b);
  double constant = b->getFloat().value_or(0);
  if (!isModest(constant))
    return std::nullopt;
  return {{a, value->is(kDivF) ? 1 / constant : constant}};
}

std::optional<OneHot> fusion::matchOneHot(const Scalar *condition,
                                          Size columns) {
  using enum arith::CmpIPredicate;
  if (!condition->is(arith::CmpIOp::getOperationName()))
    return std::nullopt;
  auto relation =
      cast<arith::CmpIPredicateAttr>(condition->getPredicate()).getValue();
  const Scalar *index = condition->operands[0], *label = condition->operands[1];
  if (label->varies.column)
    std::swap(index, label);
  auto keepsIndex = [](const Scalar *cast) {
    return (cast->is("arith.index_cast") || cast->is("arith.extsi")) &&
           (cast->type.isIndex() || cast->type.getIntOrFloatBitWidth() >= 32);
  };
  while (keepsIndex(index))
    index = index->operands[0];
  if ((relation != eq && relation != ne) || label->varies.column ||
      !index->is(Kind::Index) ||
      index->offset.getPart(Axis::Column) !=
          IndexExpr::get(Axis::Column, columns))
    return std::nullopt;
  return OneHot{index, label, relation == eq};
}
