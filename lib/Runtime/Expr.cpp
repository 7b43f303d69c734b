//===- Expr.cpp - Integers that are known at launch -----------------------===//

#include "gpufuse/Runtime/Expr.h"

#include "absl/strings/str_cat.h"

#include <algorithm>

using namespace gpufuse;
using Op = Expr::Op;

/// The most values that evaluation holds at once.
static constexpr int kMaxDepth = 64;

static bool isLeaf(Op op) { return op <= Op::MaxActiveClusters; }

static std::optional<int64_t> applyOp(Op op, int64_t lhs, int64_t rhs) {
  int64_t result = 0;
  auto unless = [&](bool failed) {
    return failed ? std::nullopt : std::optional(result);
  };
  if (op >= Op::FloorDiv && op <= Op::Mod && rhs <= 0)
    return std::nullopt;
  switch (op) {
  case Op::Add:
    return unless(__builtin_add_overflow(lhs, rhs, &result));
  case Op::Sub:
    return unless(__builtin_sub_overflow(lhs, rhs, &result));
  case Op::Mul:
    return unless(__builtin_mul_overflow(lhs, rhs, &result));
  case Op::FloorDiv:
    return lhs / rhs - (lhs % rhs < 0);
  case Op::CeilDiv:
    return lhs / rhs + (lhs % rhs > 0);
  case Op::Mod:
    return lhs % rhs + (lhs % rhs < 0 ? rhs : 0);
  case Op::Min:
    return std::min(lhs, rhs);
  case Op::Max:
    return std::max(lhs, rhs);
  case Op::Less:
    return lhs < rhs;
  case Op::Equal:
    return lhs == rhs;
  default:
    return std::nullopt;
  }
}

Expr::Expr(const Size &size) : constant(1) {
  for (unsigned symbol = 0; symbol < Size::kMaxSymbols; ++symbol)
    for (unsigned power = 0; power < size.getPower(symbol); ++power)
      *this = *this * Expr(Node{Op::Symbol, symbol});
  *this = *this * size.getFactor();
}

Expr Expr::getNumSms() { return Expr(Node{Op::NumSms}); }
Expr Expr::getMaxActiveClusters() { return Expr(Node{Op::MaxActiveClusters}); }

/// Simplifies an op whose right operand is a constant.
static std::optional<Expr> foldIdentity(Op op, const Expr &lhs, int64_t rhs) {
  if (rhs == 0 && (op == Op::Add || op == Op::Sub))
    return lhs;
  if (rhs == 1 && (op == Op::Mul || op == Op::FloorDiv || op == Op::CeilDiv))
    return lhs;
  if ((rhs == 0 && op == Op::Mul) || (rhs == 1 && op == Op::Mod))
    return Expr(0);
  return std::nullopt;
}

Expr Expr::getBinary(Op op, const Expr &lhs, const Expr &rhs) {
  std::optional<int64_t> left = lhs.getConstant(), right = rhs.getConstant();
  if (left && right)
    if (std::optional<int64_t> value = applyOp(op, *left, *right))
      return *value;
  if (left && !right && (op == Op::Add || op == Op::Mul))
    return getBinary(op, rhs, lhs);
  if (right)
    if (std::optional<Expr> folded = foldIdentity(op, lhs, *right))
      return *folded;

  Expr result;
  result.nodes = lhs.toPostfix();
  std::ranges::copy(rhs.toPostfix(), std::back_inserter(result.nodes));
  result.nodes.push_back({op});
  return result;
}

std::optional<Expr> Expr::fromPostfix(std::span<const Node> postfix) {
  int depth = 0;
  for (const Node &node : postfix) {
    depth += isLeaf(node.op) ? 1 : -1;
    if (node.op > Op::Equal || depth < 1 || depth > kMaxDepth)
      return std::nullopt;
    if (node.op == Op::Symbol &&
        (node.value < 0 || node.value >= Size::kMaxSymbols))
      return std::nullopt;
  }
  if (depth != 1)
    return std::nullopt;
  if (postfix.size() == 1 && postfix[0].op == Op::Constant)
    return Expr(postfix[0].value);
  Expr result;
  result.nodes.assign(postfix.begin(), postfix.end());
  return result;
}

std::vector<Expr::Node> Expr::toPostfix() const {
  return nodes.empty() ? std::vector<Node>{{Op::Constant, constant}} : nodes;
}

bool Expr::uses(Op op) const {
  return std::ranges::find(nodes, op, &Node::op) != nodes.end();
}

static std::optional<int64_t> getLeafValue(const Expr::Node &node,
                                           const ExprBindings &bindings) {
  switch (node.op) {
  case Op::Symbol:
    if (static_cast<size_t>(node.value) >= bindings.symbols.size())
      return std::nullopt;
    return bindings.symbols[node.value];
  case Op::NumSms:
    return bindings.numSms;
  case Op::MaxActiveClusters:
    return bindings.maxActiveClusters;
  default:
    return node.value;
  }
}

std::optional<int64_t> Expr::evaluateNodes(const ExprBindings &bindings) const {
  int64_t stack[kMaxDepth];
  int depth = 0;
  for (const Node &node : nodes) {
    std::optional<int64_t> value;
    if (isLeaf(node.op)) {
      value = getLeafValue(node, bindings);
    } else {
      depth -= 2;
      value = applyOp(node.op, stack[depth], stack[depth + 1]);
    }
    if (!value || depth == kMaxDepth)
      return std::nullopt;
    stack[depth++] = *value;
  }
  return stack[0];
}

static std::string spellLeaf(const Expr::Node &node) {
  if (node.op == Op::NumSms)
    return "sms";
  if (node.op == Op::MaxActiveClusters)
    return "clusters";
  return absl::StrCat(node.op == Op::Symbol ? "s" : "", node.value);
}

static std::string spellBinary(Op op, const std::string &lhs,
                               const std::string &rhs) {
  static constexpr const char *kNames[] = {
      "+", "-", "*", "floordiv", "ceildiv", "mod", "min", "max", "<", "=="};
  const char *name = kNames[static_cast<int>(op) - static_cast<int>(Op::Add)];
  if (op >= Op::FloorDiv && op <= Op::Max)
    return absl::StrCat(name, "(", lhs, ", ", rhs, ")");
  return absl::StrCat("(", lhs, " ", name, " ", rhs, ")");
}

std::string Expr::str() const {
  std::vector<std::string> stack;
  for (const Node &node : toPostfix()) {
    if (isLeaf(node.op)) {
      stack.push_back(spellLeaf(node));
      continue;
    }
    std::string rhs = std::move(stack.back());
    stack.pop_back();
    stack.back() = spellBinary(node.op, stack.back(), rhs);
  }
  const std::string &text = stack.front();
  return text.front() == '(' ? text.substr(1, text.size() - 2) : text;
}

Expr gpufuse::operator+(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::Add, lhs, rhs);
}
Expr gpufuse::operator-(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::Sub, lhs, rhs);
}
Expr gpufuse::operator*(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::Mul, lhs, rhs);
}
Expr gpufuse::floorDiv(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::FloorDiv, lhs, rhs);
}
Expr gpufuse::ceilDiv(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::CeilDiv, lhs, rhs);
}
Expr gpufuse::mod(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::Mod, lhs, rhs);
}
Expr gpufuse::roundUp(const Expr &value, const Expr &step) {
  return ceilDiv(value, step) * step;
}
Expr gpufuse::min(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::Min, lhs, rhs);
}
Expr gpufuse::max(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::Max, lhs, rhs);
}
Expr gpufuse::isLess(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::Less, lhs, rhs);
}
Expr gpufuse::isEqual(const Expr &lhs, const Expr &rhs) {
  return Expr::getBinary(Op::Equal, lhs, rhs);
}
Expr gpufuse::select(const Expr &condition, const Expr &ifTrue,
                     const Expr &ifFalse) {
  return ifTrue + isEqual(condition, 0) * (ifFalse - ifTrue);
}
