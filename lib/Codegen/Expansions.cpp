//===- Expansions.cpp - Functions that an exporter spelled out ------------===//
//
// An expression and a pattern are both written as text, in which the operands
// of a commutative op are sorted, and then compared.
//
//===----------------------------------------------------------------------===//

#include "Expansions.h"

#include "Precision.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringExtras.h"

using namespace gpufuse;
using namespace mlir;

using Term = std::string;

static Term number(float value) {
  return llvm::utohexstr(llvm::bit_cast<uint32_t>(value));
}

static Term call(StringRef name, SmallVector<Term, 3> operands) {
  if (name == "addf" || name == "mulf")
    llvm::sort(operands);
  return (name + "(" + llvm::join(operands, ",") + ")").str();
}

/// `value` as a function of `x`. It visits at most `budget` ops.
static Term describe(Value value, Value x, int &budget) {
  if (value == x)
    return "x";
  if (std::optional<double> constant = getFloatConstant(value))
    return number(static_cast<float>(*constant));
  Operation *op = value.getDefiningOp();
  if (!op || --budget < 0)
    return "?";
  SmallVector<Term, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(describe(operand, x, budget));
  auto comparison = dyn_cast<arith::CmpFOp>(op);
  return call(comparison ? stringifyEnum(comparison.getPredicate())
                         : op->getName().stripDialect(),
              std::move(operands));
}

static Term horner(const Term &x, ArrayRef<float> coefficients) {
  Term sum = number(coefficients.front());
  for (float coefficient : coefficients.drop_front())
    sum = call("addf", {call("mulf", {sum, x}), number(coefficient)});
  return sum;
}

static Term describeErfc() {
  auto ifBelow = [](const Term &a, float bound, const Term &then,
                    const Term &otherwise) {
    return call("select", {call("olt", {a, number(bound)}), then, otherwise});
  };
  Term x = "x", one = number(1);
  Term magnitude = call("absf", {x}), square = call("mulf", {x, x});
  Term inverse = call("divf", {one, square}), exponent = call("negf", {square});

  Term near =
      horner(square, {7.85386146e-5f, -8.0101937e-4f, 0.00518832775f,
                      -0.0268538129f, 0.112835854f, -0.37612626f, 1.12837911f});
  Term middle = horner(inverse, {2.326820e-2f, -0.138703942f, 0.368742466f,
                                 -0.582473278f, 0.621000468f, -0.494451523f,
                                 3.404880e-1f, -0.274112701f, 0.563825965f});
  Term far =
      horner(inverse, {-10.477664f, 1.297720e1f, -7.49551868f, 2.92101908f,
                       -1.01526523f, 0.42184633f, -0.282076746f, 0.564189494f});

  Term scale =
      call("mulf", {call("exp", {exponent}), call("divf", {one, magnitude})});
  Term tail =
      ifBelow(exponent, -88.7228394f, number(0),
              call("mulf", {scale, ifBelow(magnitude, 2, middle, far)}));
  return ifBelow(magnitude, 1, call("subf", {one, call("mulf", {x, near})}),
                 ifBelow(x, 0, call("subf", {number(2), tail}), tail));
}

Value gpufuse::matchExpandedErfc(Value value) {
  auto select = value.getDefiningOp<arith::SelectOp>();
  auto test =
      select ? select.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  auto magnitude = test ? test.getLhs().getDefiningOp<math::AbsFOp>() : nullptr;
  if (!magnitude || !magnitude.getType().isF32())
    return nullptr;
  static const Term pattern = describeErfc();
  int budget = 400;
  Value x = magnitude.getOperand();
  return describe(value, x, budget) == pattern ? x : nullptr;
}
