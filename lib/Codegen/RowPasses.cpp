//===- RowPasses.cpp - The order of a kernel with no GEMM -----------------===//

#include "RowPasses.h"

#include "gpufuse/Dialect/Summary.h"
#include "llvm/ADT/SetVector.h"

using namespace gpufuse;
using namespace mlir;

static bool isLoad(Operation *op) { return isa<LoadOp, GatherOp>(op); }

/// The ops for each element that `users` need, in order. `stopsAt` marks those
/// whose own operands are not wanted.
static SmallVector<Operation *>
findProducers(ArrayRef<Operation *> users, const VarianceAnalysis &variance,
              function_ref<bool(Operation *)> stopsAt) {
  SmallVector<Operation *> worklist(users);
  SetVector<Operation *> found;
  while (!worklist.empty()) {
    for (Value operand : worklist.pop_back_val()->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (variance.lookup(operand).column && found.insert(producer) &&
          !stopsAt(producer))
        worklist.push_back(producer);
    }
  }
  SmallVector<Operation *> ops(found.getArrayRef());
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return ops;
}

SmallVector<Operation *>
gpufuse::getOffsetOps(GatherOp gather, const VarianceAnalysis &variance) {
  SmallVector<Operation *> ops =
      findProducers(gather.getOperation(), variance, isLoad);
  llvm::erase_if(ops, isLoad);
  return ops;
}

/// Fills in the loads and element ops that the stores and reductions of `pass`
/// need. `done` has those that are still in registers, and gains the new ones.
static void collectElementOps(RowPass &pass, const VarianceAnalysis &variance,
                              DenseSet<Operation *> &done,
                              DenseSet<Value> &held) {
  SmallVector<Operation *> users = pass.reductions;
  llvm::append_range(users, pass.stores);
  auto isDone = [&](Operation *op) { return done.contains(op); };
  for (Operation *op : findProducers(users, variance, isDone))
    if (isLoad(op) && !isDone(op))
      pass.loads.push_back(op);

  auto isFetched = [&](Operation *op) { return isLoad(op) || isDone(op); };
  for (Operation *op : findProducers(users, variance, isFetched)) {
    if (!isFetched(op))
      pass.elementOps.push_back(op);
    else if (!isLoad(op))
      held.insert_range(op->getResults());
  }
  done.insert_range(pass.loads);
  done.insert_range(pass.elementOps);
}

RowPasses gpufuse::planRowPasses(SectionOp section,
                                 const VarianceAnalysis &variance,
                                 bool resident) {
  DenseMap<Value, int> stages = getReductionStages(section);
  int lastStage = 0;
  for (auto [value, stage] : stages)
    lastStage = std::max(lastStage, stage);

  RowPasses plan;
  plan.passes.resize(lastStage + 1);
  for (Operation &op : *section.getBody()) {
    if (auto store = dyn_cast<StoreOp>(op)) {
      if (store.getOffset().dependsOn(Axis::Column))
        plan.passes[stages.lookup(store.getValue())].stores.push_back(store);
      else
        plan.rowStores.push_back(store);
      continue;
    }
    Value result = op.getResult(0);
    int stage = stages.lookup(result);
    if (isa<ReduceOp, FoldOp>(op))
      plan.passes[stage - 1].reductions.push_back(&op);
    if (!variance.lookup(result).column &&
        !op.hasTrait<OpTrait::ConstantLike>() && !isa<ReduceOp, FoldOp>(op))
      plan.passes[stage].rowOps.push_back(&op);
  }

  DenseSet<Operation *> done;
  for (RowPass &pass : plan.passes) {
    collectElementOps(pass, variance, done, plan.held);
    if (!resident)
      done.clear();
  }
  return plan;
}
