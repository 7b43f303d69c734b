//===- Expr.cpp - Integers that are known at launch -----------------------===//

#include "gpufuse/Runtime/Expr.h"

#include "absl/strings/str_cat.h"

#include <algorithm>
#include <functional>
#include <utility>

using namespace gpufuse;
using Op = Expr::Op;

/// The most values that evaluation holds at once.
static constexpr int kMaxDepth = 64;

static bool isLeaf(Op op) { return op <= Op::MaxActiveClusters; }

/// Every launch runs this several times, so a node costs one jump and the top
/// of the stack stays in a register.
static std::optional<int64_t> evaluatePostfix(std::span<const Expr::Node> nodes,
                                              const ExprBindings &bindings) {
  int64_t stack[kMaxDepth], top = 0;
  int depth = 0;
  auto push = [&](int64_t value) {
    if (depth == kMaxDepth)
      return false;
    stack[depth++] = std::exchange(top, value);
    return true;
  };
  auto combine = [&](auto op) {
    top = op(stack[--depth], top);
    return true;
  };
  auto divide = [&](auto op) { return top > 0 && combine(op); };
  auto step = [&](const Expr::Node &node) {
    switch (node.op) {
    case Op::Constant:
      return push(node.value);
    case Op::Symbol:
      return static_cast<size_t>(node.value) < bindings.symbols.size() &&
             push(bindings.symbols[node.value]);
    case Op::NumSms:
      return push(bindings.numSms);
    case Op::MaxActiveClusters:
      return push(bindings.maxActiveClusters);
    case Op::Add:
      return !__builtin_add_overflow(stack[--depth], top, &top);
    case Op::Sub:
      return !__builtin_sub_overflow(stack[--depth], top, &top);
    case Op::Mul:
      return !__builtin_mul_overflow(stack[--depth], top, &top);
    case Op::FloorDiv:
      return divide([](int64_t a, int64_t b) { return a / b - (a % b < 0); });
    case Op::CeilDiv:
      return divide([](int64_t a, int64_t b) { return a / b + (a % b > 0); });
    case Op::Mod:
      return divide(
          [](int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); });
    case Op::Min:
      return combine(std::ranges::min);
    case Op::Max:
      return combine(std::ranges::max);
    case Op::Less:
      return combine(std::less());
    case Op::Equal:
      return combine(std::equal_to());
    }
    return false;
  };
  for (const Expr::Node &node : nodes)
    if (!step(node))
      return std::nullopt;
  return top;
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
  if (left && right) {
    Node postfix[] = {{Op::Constant, *left}, {Op::Constant, *right}, {op}};
    if (std::optional<int64_t> value = evaluatePostfix(postfix, {}))
      return *value;
  }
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

std::optional<int64_t> Expr::evaluateNodes(const ExprBindings &bindings) const {
  return evaluatePostfix(nodes, bindings);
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
