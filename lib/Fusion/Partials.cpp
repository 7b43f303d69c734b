//===- Partials.cpp - Reductions that a later kernel finishes -------------===//

#include "Partials.h"

using namespace gpufuse;
using namespace gpufuse::fusion;
using Kind = Scalar::Kind;

/// How many ops of a summand to look through.
constexpr int kMaxSteps = 64;

namespace {
/// `early - late`. A tile knows the first, and a later kernel the second.
struct Shift {
  const Scalar *early, *late;
};

class PartialBuilder {
public:
  PartialBuilder(Plan &plan, NodeId reduction, SectionId section, Span span)
      : pool(plan.graph.pool), reduction(reduction), section(section),
        span(span), domain(plan.sections[section].domain),
        kernel(plan.sections[section].kernel),
        partials(plan.kernels[kernel].partials),
        f32(Float32Type::get(pool.getContext())) {}

  /// Whether it needs the partials of this very kernel.
  bool isLate(const Scalar *value) const {
    return value->lastCombined == kernel;
  }
  /// The member `member` of the finished partials of `input`.
  const Scalar *combine(ReduceKind kind, const Scalar *input,
                        unsigned member = 0);
  const Scalar *sum(const Scalar *summand);
  const SmallVector<Partial, 0> &getPartials() const { return partials; }

private:
  /// Whether a later kernel can compute it, once for the row.
  static bool isRowConstant(const Scalar *value) {
    return !value->varies.column && !value->isLocal;
  }
  std::optional<Shift> matchShift(const Scalar *value);
  const Scalar *sumProduct(const Scalar *a, const Scalar *b);
  const Scalar *sumSelected(const Scalar *select);
  const Scalar *getColumns() {
    Type i64 = IntegerType::get(pool.getContext(), 64);
    if (domain.column.isStatic())
      return pool.getConstant(domain.column.getFactor(), f32);
    return pool.getOp("arith.sitofp", f32, {pool.getIndex(domain.column, i64)});
  }
  /// An op that is null if an operand is.
  const Scalar *apply(StringRef name, ArrayRef<const Scalar *> operands) {
    return llvm::is_contained(operands, nullptr) ? nullptr
                                                 : pool.getOp(name, operands);
  }

  ScalarPool &pool;
  NodeId reduction;
  SectionId section;
  Span span;
  Domain domain;
  KernelId kernel;
  SmallVector<Partial, 0> partials;
  Type f32;
  int steps = 0;
};
} // namespace

const Scalar *PartialBuilder::combine(ReduceKind kind, const Scalar *input,
                                      unsigned member) {
  auto isSame = [&](const Partial &other) {
    return std::tie(other.section, other.kind, other.span, other.input) ==
           std::tie(section, kind, span, input);
  };
  size_t position = llvm::find_if(partials, isSame) - partials.begin();
  if (position == partials.size())
    partials.push_back({section, kind, span, input, reduction});
  auto [b, m, n, k] = IndexExpr::getCoordinates(domain);
  IndexExpr slot = span == Span::Columns ? b * domain.row + m
                   : span == Span::Rows  ? b * domain.column + n
                                         : IndexExpr();
  return pool.getMember(pool.get({.kind = Kind::Combine,
                                  .offset = slot,
                                  .node = NodeId(kernel),
                                  .number = int64_t(position)}),
                        member, f32);
}

std::optional<Shift> PartialBuilder::matchShift(const Scalar *value) {
  if (!isLate(value))
    return Shift{value, pool.getConstant(0, f32)};
  if (isRowConstant(value))
    return Shift{pool.getConstant(0, f32), apply(kNegF, {value})};
  if (!value->is(Kind::Op) || ++steps > kMaxSteps)
    return std::nullopt;

  // Each of these is linear, so it applies to both parts alike.
  const Scalar *a = value->operands.front(), *b = value->operands.back();
  auto isFactor = [&](const Scalar *x) {
    return !isLate(x) && isRowConstant(x);
  };
  auto addUp = [&](const Scalar *x, const Scalar *y) {
    if (y->equals(0))
      return x;
    if (x->equals(0) && value->is(kSubF))
      return y->is(kNegF) ? y->operands[0] : apply(kNegF, {y});
    return x->equals(0) ? y : apply(value->name, {x, y});
  };
  if (value->is(kMulF) && isFactor(a))
    std::swap(a, b);
  std::optional<Shift> left = matchShift(a);
  if (!left)
    return std::nullopt;
  if (value->is(kNegF))
    return Shift{apply(kNegF, {left->early}), apply(kNegF, {left->late})};
  if ((value->is(kMulF) || value->is(kDivF)) && isFactor(b))
    return Shift{apply(value->name, {left->early, b}),
                 apply(value->name, {left->late, b})};
  if (value->is(kAddF) || value->is(kSubF))
    if (std::optional<Shift> right = matchShift(b))
      return Shift{addUp(left->early, right->early),
                   addUp(left->late, right->late)};
  return std::nullopt;
}

const Scalar *PartialBuilder::sumProduct(const Scalar *a, const Scalar *b) {
  if (isRowConstant(a) || (!isLate(a) && !isRowConstant(b)))
    std::swap(a, b);
  if (isRowConstant(b))
    return apply(kMulF, {sum(a), b});
  std::optional<Shift> shift = matchShift(a);
  if (shift && a == b) {
    const Scalar *distance = apply(
        kSubF, {combine(ReduceKind::Moments, shift->early, 0), shift->late});
    return apply(kAddF, {combine(ReduceKind::Moments, shift->early, 1),
                         apply(kMulF, {apply(kMulF, {distance, distance}),
                                       getColumns()})});
  }
  if (!shift || isLate(b))
    return nullptr;
  return apply(kSubF, {sum(apply(kMulF, {shift->early, b})),
                       apply(kMulF, {shift->late, sum(b)})});
}

const Scalar *PartialBuilder::sumSelected(const Scalar *select) {
  const Scalar *condition = select->operands[0];
  const Scalar *zero = pool.getConstant(0, f32);
  unsigned arm = select->operands[2]->equals(0) ? 1 : 2;
  std::optional<Shift> shift = matchShift(select->operands[arm]);
  if (!shift || isLate(condition) || !select->operands[3 - arm]->equals(0))
    return nullptr;
  auto sumWhereSelected = [&](const Scalar *value) {
    return sum(arm == 1 ? apply(kSelect, {condition, value, zero})
                        : apply(kSelect, {condition, zero, value}));
  };
  const Scalar *count = sumWhereSelected(pool.getConstant(1, f32));
  // A row with nothing selected sums to 0 even if its shift is not finite.
  return apply(kSelect, {pool.getEqual(count, zero), zero,
                         apply(kSubF, {sumWhereSelected(shift->early),
                                       apply(kMulF, {shift->late, count})})});
}

const Scalar *PartialBuilder::sum(const Scalar *summand) {
  if (!isLate(summand))
    return combine(ReduceKind::Sum, summand);
  if (isRowConstant(summand))
    return apply(kMulF, {summand, getColumns()});
  if (!summand->is(Kind::Op) || ++steps > kMaxSteps)
    return nullptr;

  const Scalar *a = summand->operands.front(), *b = summand->operands.back();
  if (summand->is(kNegF))
    return apply(kNegF, {sum(a)});
  if (summand->is(kAddF) || summand->is(kSubF))
    return apply(summand->name, {sum(a), sum(b)});
  if (summand->is(kMulF))
    return sumProduct(a, b);
  if (summand->is(kDivF) && isRowConstant(b))
    return apply(kDivF, {sum(a), b});
  if (summand->is(kSelect))
    return sumSelected(summand);
  std::optional<Shift> shift = summand->is(kExp) ? matchShift(a) : std::nullopt;
  if (!shift)
    return nullptr;
  const Scalar *distance =
      apply(kSubF, {combine(ReduceKind::ExpSum, shift->early, 0), shift->late});
  return apply(kMulF, {combine(ReduceKind::ExpSum, shift->early, 1),
                       apply(kExp, {distance})});
}

const Scalar *fusion::addPartials(Plan &plan, NodeId reduction,
                                  SectionId section, const Scalar *reduce,
                                  Span span) {
  section = plan.resolve(section);
  PartialBuilder builder(plan, reduction, section, span);
  auto kind = ReduceKind(reduce->number);
  const Scalar *input = reduce->operands[0], *value = nullptr;
  if (!builder.isLate(input))
    value = builder.combine(kind, input);
  else if (kind == ReduceKind::Sum && span == Span::Columns &&
           plan.graph.numerics == Numerics::Default)
    value = builder.sum(input);
  if (value)
    plan.kernels[plan.sections[section].kernel].partials =
        builder.getPartials();
  return value;
}
