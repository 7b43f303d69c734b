//===- Variance.cpp - Which coordinates a value depends on ----------------===//

#include "gpufuse/Dialect/Variance.h"

#include "gpufuse/Dialect/Ops.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpufuse;

static Variance getVariance(const IndexExpr &offset) {
  Variance variance;
  for (Axis axis : kAxes)
    variance[axis] = offset.dependsOn(axis);
  return variance;
}

VarianceAnalysis::VarianceAnalysis(Operation *root,
                                   const PerAxis<IndexExpr> *coordinates) {
  // Accumulators and statistics live in each thread's own registers, so they
  // count as varying along an axis even when its extent is 1.
  bool batched = getDomain(root).batch != 1;
  root->getRegion(0).walk<WalkOrder::PreOrder>([&](Operation *op) {
    Variance variance;
    for (Value operand : op->getOperands())
      for (Axis axis : kAxes)
        variance[axis] |= lookup(operand)[axis];

    TypeSwitch<Operation *>(op)
        .Case<LoadOp, IndexOp, CombineOp>([&](auto indexed) {
          IndexExpr offset = indexed.getOffset();
          variance = getVariance(coordinates ? offset.substitute(*coordinates)
                                             : offset);
        })
        .Case([&](DotOp dot) {
          for (Region &decode : dot.getDecode())
            variances[decode.getArgument(0)] = {batched, false, true, true};
          variance = {batched, true, true, false};
        })
        .Case([&](ShuffleOp) { variance.column = true; })
        .Case([&](ReduceOp reduce) {
          variance.column = reduce.getGroup().has_value();
        })
        .Case([&](LhsOp lhs) {
          for (Value element : lhs.getPrologue().getArguments())
            variances[element] = {batched, true, false, true};
          variance = {batched, true, false, false};
        })
        .Case([&](FoldOp fold) {
          variance.column = true;
          for (Value argument : fold.getBody()->getArguments())
            variances[argument] = variance;
          variance.column = false;
        });
    for (Value result : op->getResults())
      variances[result] = variance;
  });
}
