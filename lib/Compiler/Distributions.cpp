//===- Distributions.cpp - Random values that suit an argument ------------===//

#include "Distributions.h"

#include "Sizes.h"
#include "gpufuse/Dialect/Ops.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace gpufuse;
using namespace mlir;

namespace {

/// Follows a tensor's elements through copies, casts and small adjustments.
class UseFinder {
public:
  explicit UseFinder(Value tensor) {
    reached.insert(tensor);
    // The set grows meanwhile.
    for (size_t i = 0; i < reached.size(); ++i)
      for (OpOperand &use : Value(reached[i]).getUses())
        visit(use);
  }

  /// The greatest depth of a GEMM that it is the weight of.
  int64_t depth = 0;
  /// The fewest things that it chooses among.
  std::optional<int64_t> indexLimit;
  bool mustBePositive = false;

private:
  void visit(OpOperand &use);
  void visitScalar(OpOperand &use);
  void addDepth(Operation *product);
  void addIndexLimit(int64_t limit) {
    indexLimit = std::min(indexLimit.value_or(limit), limit);
  }

  llvm::SetVector<Value> reached;
};

} // namespace

void UseFinder::addDepth(Operation *product) {
  std::vector<int64_t> symbols(Size::kMaxSymbols, kDefaultSymbol);
  depth = std::max(depth, getDomain(product).depth.evaluate(symbols));
}

/// In a chain W2 (W1 x), the weights are on the left.
static bool multipliesActivation(KernelOp kernel) {
  auto weight = cast<BlockArgument>(
      kernel.getSections().front().getDots().front().getSource());
  auto producer =
      kernel.getInputs()[weight.getArgNumber()].getDefiningOp<KernelOp>();
  while (producer && !producer.getLhs() && !producer.getInputs().empty())
    producer = producer.getInputs().front().getDefiningOp<KernelOp>();
  return producer && producer.getLhs();
}

void UseFinder::visit(OpOperand &use) {
  Operation *user = use.getOwner();
  auto parent = user->getParentOfType<KernelOp>();
  if (auto kernel = dyn_cast<KernelOp>(user))
    reached.insert(kernel.getBody()->getArgument(use.getOperandNumber() -
                                                 kernel.getSizes().size()));
  else if (!parent)
    return;
  else if (isa<DotOp>(user) ||
           (isa<AddProductOp>(user) && use.getOperandNumber() == 2) ||
           (isa<LhsOp>(user) && multipliesActivation(parent)))
    addDepth(user);
  else if (isa<LoadOp, GatherOp>(user) && use.getOperandNumber() == 0)
    reached.insert(user->getResult(0));
  else if (auto store = dyn_cast<StoreOp>(user))
    reached.insert(parent->getResult(store.getOutput()));
  else if (user->getNumResults() == 1)
    visitScalar(use);
}

void UseFinder::visitScalar(OpOperand &use) {
  Operation *user = use.getOwner();
  StringRef name = user->getName().stripDialect();
  auto is = [&](std::initializer_list<StringRef> names) {
    return llvm::is_contained(names, name);
  };
  Value other = user->getNumOperands() == 2
                    ? user->getOperand(1 - use.getOperandNumber())
                    : Value();
  bool isFirst = use.getOperandNumber() == 0;
  APInt bound;
  if (is({"sqrt", "rsqrt", "log", "log2", "log10"}) ||
      (name == "powf" && isFirst) ||
      (is({"divf", "remf", "divsi", "divui", "remsi", "remui"}) && !isFirst))
    mustBePositive = true;
  else if (is({"minsi", "minui"}) && matchPattern(other, m_ConstantInt(&bound)))
    addIndexLimit(bound.getSExtValue() + 1);
  else if (is({"minsi", "minui"}) && other.getDefiningOp() &&
           isa<IndexOp>(other.getDefiningOp()))
    addIndexLimit(1);
  else if (is({"extf", "truncf", "extsi", "extui", "trunci", "index_cast",
               "index_castui", "maxsi"}) ||
           (name == "select" && !isFirst &&
            isa<IntegerType, IndexType>(use.get().getType())) ||
           (is({"addf", "mulf"}) && matchPattern(other, m_Constant())))
    reached.insert(user->getResult(0));
}

Distribution gpufuse::chooseDistribution(Value tensor) {
  UseFinder uses(tensor);
  Type element = getElementTypeOrSelf(tensor);
  if (element.isInteger(1))
    return {0, 2};
  if (!isa<FloatType>(element)) {
    // Unbounded integers may be labels, masks or quantised values.
    int64_t limit = std::clamp<int64_t>(uses.indexLimit.value_or(2), 1,
                                        element.isInteger(8) ? 127 : 32767);
    return uses.mustBePositive ? Distribution{1, 8}
                               : Distribution{0, static_cast<double>(limit)};
  }
  // A lone number is a scale, a temperature or an epsilon.
  auto type = cast<ShapedType>(tensor.getType());
  if (uses.mustBePositive ||
      (type.hasStaticShape() && type.getNumElements() == 1))
    return {0.5, 1.5};
  // A product with values of variance 1 / depth keeps its operand's variance.
  // Eight-bit floats have too little range for that, and come with scales.
  double bound = uses.depth > 3 && element.getIntOrFloatBitWidth() > 8
                     ? std::sqrt(3.0 / uses.depth)
                     : 1;
  return {-bound, bound};
}
