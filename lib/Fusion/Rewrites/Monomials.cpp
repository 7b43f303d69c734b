//===- Monomials.cpp - A value as a sum of products -----------------------===//

#include "Rewrites/Monomials.h"

#include "Rewrites/Algebra.h"

using namespace gpufuse;
using namespace gpufuse::fusion;
using Kind = Scalar::Kind;

constexpr int kMaxSteps = 512;
constexpr size_t kMaxTerms = 24;

static const Scalar *stripWideRounding(const Scalar *value) {
  const Scalar *narrow = value->getRounded();
  return narrow && hasWideRange(narrow->type) ? value->stripRounding() : value;
}

SmallVector<Monomial>
Monomials::expand(const Scalar *value,
                  function_ref<bool(const Scalar *)> splits) {
  steps = 0;
  SmallVector<Monomial> terms = expand(value, /*divides=*/false, splits);
  if (steps > kMaxSteps)
    terms.clear();
  return terms;
}

SmallVector<Monomial>
Monomials::expand(const Scalar *value, bool divides,
                  function_ref<bool(const Scalar *)> splits) {
  const Scalar *inner = stripWideRounding(value);
  while (readsPointwise(graph, inner) && ++steps <= kMaxSteps)
    inner = stripWideRounding(graph.expand(inner));

  if (double constant = inner->getFloat().value_or(0); isModest(constant))
    return {{divides ? 1 / constant : constant}};
  bool isProduct = inner->is(kMulF) || inner->is(kDivF);
  bool isSum = (inner->is(kAddF) || inner->is(kSubF)) && !divides;
  if (++steps > kMaxSteps ||
      !(isProduct || inner->is(kNegF) || (isSum && splits(inner)))) {
    Monomial alone;
    (value->varies.column ? alone.ofColumn : alone.ofRow) = {{value, divides}};
    return {alone};
  }

  SmallVector<Monomial> last =
      expand(inner->operands.back(), divides != inner->is(kDivF), splits);
  if (inner->is(kNegF) || inner->is(kSubF))
    for (Monomial &term : last)
      term.coefficient = -term.coefficient;
  if (inner->is(kNegF))
    return last;
  SmallVector<Monomial> first = expand(inner->operands[0], divides, splits);
  if (first.size() * last.size() > kMaxTerms)
    steps = kMaxSteps + 1;
  if (isSum || steps > kMaxSteps) {
    llvm::append_range(first, last);
    return first;
  }
  SmallVector<Monomial> products;
  for (const Monomial &a : first)
    for (const Monomial &b : last) {
      Monomial &product = products.emplace_back(a);
      product.coefficient *= b.coefficient;
      llvm::append_range(product.ofColumn, b.ofColumn);
      llvm::append_range(product.ofRow, b.ofRow);
    }
  return products;
}

const Scalar *Monomials::getIdentity(const Scalar *root) {
  // A residual stream is as deep as its model, so the stack is our own.
  SmallVector<const Scalar *> pending = {root};
  while (!pending.empty()) {
    const Scalar *value = pending.back();
    if (identities.contains(value)) {
      pending.pop_back();
      continue;
    }
    const Scalar *same = stripWideRounding(value);
    if (readsPointwise(graph, value) &&
        countDigits(value->offset) <= kMaxOffsetDigits)
      same = graph.expand(value);
    Scalar rebuilt = *value;
    if (same != value)
      rebuilt.operands = {same};

    size_t waiting = pending.size();
    for (const Scalar *&operand : rebuilt.operands) {
      if (!identities.contains(operand))
        pending.push_back(operand);
      operand = identities.lookup(operand);
    }
    if (pending.size() == waiting)
      identities[value] =
          same != value ? rebuilt.operands[0] : pool.get(std::move(rebuilt));
  }
  return identities.at(root);
}

void Monomials::cancel(Factors &a, Factors &b) {
  Factors left;
  for (Factor own : a) {
    auto *twin = llvm::find_if(b, [&](Factor other) {
      return own.divides == other.divides &&
             getIdentity(own.value) == getIdentity(other.value);
    });
    if (twin == b.end())
      left.push_back(own);
    else
      b.erase(twin);
  }
  a = std::move(left);
}

const Scalar *Monomials::multiply(const Scalar *first,
                                  ArrayRef<Factor> factors) const {
  for (Factor factor : factors)
    first = pool.getOp(factor.divides ? kDivF : kMulF, {first, factor.value});
  return first;
}
