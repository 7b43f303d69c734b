//===- Expr.h - Integers that are known at launch ---------------*- C++ -*-===//

#ifndef GPUFUSE_RUNTIME_EXPR_H
#define GPUFUSE_RUNTIME_EXPR_H

#include "gpufuse/Support/Size.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gpufuse {

/// What the leaves of an expression stand for in one launch.
struct ExprBindings {
  std::span<const int64_t> symbols;
  int64_t numSms = 0;
  int64_t maxActiveClusters = 0;
};

/// A 64-bit integer expression over the program's symbols and the device. A
/// persistent grid over s0 rows and 3 column tiles is
///
///     min(ceilDiv(Size::getSymbol(0), 128) * 3, Expr::getMaxActiveClusters())
///
/// Constants fold as the expression is built. The stored form is postfix.
class Expr {
public:
  /// The numbers are stored in programs, so they never change.
  enum class Op : uint8_t {
    Constant = 0,
    Symbol = 1,
    NumSms = 2,
    MaxActiveClusters = 3,
    Add = 4,
    Sub = 5,
    Mul = 6,
    FloorDiv = 7,
    CeilDiv = 8,
    Mod = 9,
    Min = 10,
    Max = 11,
    Less = 12,
    Equal = 13,
  };
  struct Node {
    Op op;
    /// The constant, or the symbol's number.
    int64_t value = 0;
    bool operator==(const Node &) const = default;
  };

  Expr(int64_t constant = 0) : constant(constant) {}
  Expr(const Size &size);
  /// The SM count of the device that runs the program.
  static Expr getNumSms();
  /// How many clusters of this launch the device holds at once, and at least 1.
  /// Without clusters it counts blocks. It differs from kernel to kernel, so it
  /// may size only a launch's own grid, parameters, scratch and counters.
  static Expr getMaxActiveClusters();
  static Expr getBinary(Op op, const Expr &lhs, const Expr &rhs);
  /// Returns nothing unless `postfix` is one well-formed expression.
  static std::optional<Expr> fromPostfix(std::span<const Node> postfix);

  std::vector<Node> toPostfix() const;
  std::optional<int64_t> getConstant() const {
    return nodes.empty() ? std::optional(constant) : std::nullopt;
  }
  bool uses(Op op) const;

  /// Returns nothing on overflow, a divisor that is not positive, or a symbol
  /// with no value. Never allocates.
  std::optional<int64_t> evaluate(const ExprBindings &bindings) const {
    return nodes.empty() ? constant : evaluateNodes(bindings);
  }
  /// For example "min(ceildiv(s0, 128), clusters)".
  std::string str() const;

  /// Compares structure. `isEqual` builds a comparison of values.
  bool operator==(const Expr &) const = default;

private:
  explicit Expr(Node leaf) : nodes{leaf} {}
  std::optional<int64_t> evaluateNodes(const ExprBindings &bindings) const;

  /// Empty for a constant.
  std::vector<Node> nodes;
  int64_t constant = 0;
};

Expr operator+(const Expr &lhs, const Expr &rhs);
Expr operator-(const Expr &lhs, const Expr &rhs);
Expr operator*(const Expr &lhs, const Expr &rhs);
Expr floorDiv(const Expr &lhs, const Expr &rhs);
Expr ceilDiv(const Expr &lhs, const Expr &rhs);
Expr mod(const Expr &lhs, const Expr &rhs);
/// The smallest multiple of `step` that is no less than `value`.
Expr roundUp(const Expr &value, const Expr &step);
Expr min(const Expr &lhs, const Expr &rhs);
Expr max(const Expr &lhs, const Expr &rhs);

/// Conditions are 1 or 0, so `min` is "and" and `max` is "or".
Expr isLess(const Expr &lhs, const Expr &rhs);
Expr isEqual(const Expr &lhs, const Expr &rhs);
/// Both branches are evaluated.
Expr select(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse);

} // namespace gpufuse

#endif // GPUFUSE_RUNTIME_EXPR_H
