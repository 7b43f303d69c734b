//===- Indexing.cpp - Index expressions and sizes in the IR ---------------===//

#include "gpufuse/Dialect/Indexing.h"

#include "gpufuse/Dialect/Ops.h"

using namespace mlir;
using namespace gpufuse;

static std::optional<IndexExpr> multiply(const IndexExpr &a,
                                         const IndexExpr &b) {
  if (b.getConstantPart() != b)
    return a.getConstantPart() == a ? multiply(b, a) : std::nullopt;
  IndexExpr product;
  for (const IndexExpr::Term &term : b.getTerms()) {
    if (!term.isConstant())
      return std::nullopt;
    product = product + a * term.stride;
  }
  return product;
}

std::optional<IndexExpr> gpufuse::convertAffineExpr(AffineExpr expr,
                                                    ArrayRef<IndexExpr> dims) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return IndexExpr(constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
    if (dim.getPosition() >= dims.size())
      return std::nullopt;
    return dims[dim.getPosition()];
  }
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr)) {
    if (symbol.getPosition() >= Size::kMaxSymbols)
      return std::nullopt;
    return IndexExpr(Size::getSymbol(symbol.getPosition()));
  }

  auto binary = cast<AffineBinaryOpExpr>(expr);
  std::optional<IndexExpr> lhs = convertAffineExpr(binary.getLHS(), dims);
  std::optional<IndexExpr> rhs = convertAffineExpr(binary.getRHS(), dims);
  if (!lhs || !rhs)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add)
    return *lhs + *rhs;
  if (expr.getKind() == AffineExprKind::Mul)
    return multiply(*lhs, *rhs);
  std::optional<Size> divisor = rhs->getAsSize();
  if (!divisor || divisor->getFactor() <= 0)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Mod)
    return lhs->mod(*divisor);
  if (expr.getKind() == AffineExprKind::CeilDiv)
    *lhs = *lhs + *divisor - 1;
  return lhs->floorDiv(*divisor);
}

IndexExpr gpufuse::toIndexExpr(AffineMap map, const Domain &domain) {
  auto [b, m, n, k] = IndexExpr::getCoordinates(domain);
  return *convertAffineExpr(map.getResult(0), {b, m, n, k});
}

Size gpufuse::toSize(AffineMap map) {
  if (auto constant = dyn_cast<AffineConstantExpr>(map.getResult(0)))
    return constant.getValue();
  return *convertAffineExpr(map.getResult(0), {})->getAsSize();
}

static AffineExpr convertSize(Size size, MLIRContext *context) {
  AffineExpr product = getAffineConstantExpr(1, context);
  for (unsigned symbol = 0; symbol < Size::kMaxSymbols; ++symbol)
    for (unsigned power = 0; power < size.getPower(symbol); ++power)
      product = product * getAffineSymbolExpr(symbol, context);
  return product * size.getFactor();
}

AffineExpr gpufuse::toAffineExpr(const IndexExpr &expr, MLIRContext *context) {
  AffineExpr sum = getAffineConstantExpr(0, context);
  for (const IndexExpr::Term &term : expr.getTerms()) {
    AffineExpr digit = term.axis
                           ? getAffineDimExpr(unsigned(*term.axis), context)
                       : term.nested ? toAffineExpr(*term.nested, context)
                                     : getAffineConstantExpr(1, context);
    if (term.divisor != 1)
      digit = digit.floorDiv(convertSize(term.divisor, context));
    if (term.wraps)
      digit = digit % convertSize(term.extent, context);
    sum = sum + digit * convertSize(term.stride, context);
  }
  return sum;
}

AffineMap gpufuse::toAffineMap(AffineExpr expr) {
  unsigned numSymbols = 0;
  expr.walk([&](AffineExpr part) {
    if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
      numSymbols = std::max(numSymbols, symbol.getPosition() + 1);
  });
  return AffineMap::get(kAxes.size(), numSymbols, expr);
}

AffineMap gpufuse::toAffineMap(const IndexExpr &expr, MLIRContext *context) {
  return toAffineMap(toAffineExpr(expr, context));
}

Domain gpufuse::getDomain(Operation *op) {
  Domain domain = {1, 1, 1, 1};
  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel && !(kernel = op->getParentOfType<KernelOp>()))
    return domain;
  domain.batch = kernel.getBatch();
  domain.row = kernel.getRows();
  if (auto added = dyn_cast<AddProductOp>(op))
    domain.depth = added.getDepth();
  else if (LhsOp lhs = kernel.getLhs())
    domain.depth = lhs.getDepth();
  if (auto section = dyn_cast_or_null<SectionOp>(
          kernel.getBody()->findAncestorOpInBlock(*op))) {
    domain.column = section.getColumns();
    if (AffineMapAttr rows = section.getOwnRows())
      domain.row = toSize(rows.getValue());
  }
  return domain;
}
