//===- IndexEmitter.cpp - Index expressions as C++ ------------------------===//

#include "IndexEmitter.h"

#include "SourceWriter.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace gpufuse;

/// Half of an int's range. The rest is for coordinates that overhang.
static constexpr int64_t kIntLimit = int64_t{1} << 30;

std::string gpufuse::emitSize(const Size &size) { return size.str(); }

bool gpufuse::fitsInInt(const Size &size) {
  return size.isStatic() && std::abs(size.getFactor()) < kIntLimit;
}

bool gpufuse::fitsInInt(const IndexExpr &expr) {
  double bound = 0;
  for (const IndexExpr::Term &term : expr.getTerms()) {
    if (!term.stride.isStatic() || !term.extent.isStatic())
      return false;
    double largestDigit = term.isConstant() ? 1 : term.extent.getFactor() - 1;
    bound += std::abs(term.stride.getFactor()) * largestDigit;
  }
  return bound < kIntLimit;
}

std::string gpufuse::parenthesize(std::string expression) {
  int depth = 0;
  for (char c : expression) {
    if (c == '(' || c == '[')
      ++depth;
    else if (c == ')' || c == ']')
      --depth;
    else if (depth == 0 && !llvm::isAlnum(c) && c != '_' && c != '.')
      return "(" + expression + ")";
  }
  return expression;
}

/// The term's digit, as `type`.
static std::string emitDigit(const IndexExpr::Term &term,
                             const Coordinates &point, llvm::StringRef type) {
  std::string base =
      term.axis ? point[*term.axis] : emitIndex(*term.nested, point);
  if (term.divisor == 1 && !term.wraps)
    return substitute("$0($1)", type, base);

  // Unsigned division is the shorter. Only a leading digit knows how large its
  // base can be, so the others leave the width to `asUnsigned`.
  std::string digit = substitute("asUnsigned($0)", base);
  if (term.divisor != 1)
    digit += " / " + parenthesize(emitSize(term.divisor));
  if (term.wraps)
    digit += " % " + parenthesize(emitSize(term.extent));
  return substitute("$0($1)", type, digit);
}

std::string gpufuse::emitIndex(const IndexExpr &expr,
                               const Coordinates &point) {
  llvm::StringRef type = fitsInInt(expr) ? "int" : "i64";
  std::string sum;
  for (const IndexExpr::Term &term : expr.getTerms()) {
    bool negative = term.stride.getFactor() < 0;
    if (!sum.empty())
      sum += negative ? " - " : " + ";
    else if (negative)
      sum += "-";
    Size stride = term.stride * (negative ? -1 : 1);
    if (term.isConstant()) {
      sum += emitSize(stride);
      continue;
    }
    sum += emitDigit(term, point, type);
    if (stride != 1)
      sum += " * " + emitSize(stride);
  }
  return sum.empty() ? "0" : sum;
}
