//===- RowPasses.cpp - The order of a kernel with no GEMM -----------------===//

#include "RowPasses.h"

#include "gpufuse/Dialect/Summary.h"

using namespace gpufuse;
using namespace mlir;

/// Fills in the loads and element ops that the stores and reductions of `pass`
/// need. `done` has those that are still in registers, and gains the new ones.
static void collectElementOps(RowPass &pass, const VarianceAnalysis &variance,
                              DenseSet<Operation *> &done,
                              DenseSet<Value> &held) {
  SmallVector<Operation *> worklist = pass.reductions, found;
  llvm::append_range(worklist, pass.stores);
  DenseSet<Operation *> own;
  while (!worklist.empty()) {
    for (Value operand : worklist.pop_back_val()->getOperands()) {
      if (!variance.lookup(operand).column)
        continue;
      Operation *producer = operand.getDefiningOp();
      if (done.contains(producer)) {
        if (!isa<LoadOp>(producer))
          held.insert(operand);
      } else if (own.insert(producer).second) {
        worklist.push_back(producer);
        found.push_back(producer);
      }
    }
  }
  llvm::sort(found,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *op : found) {
    if (auto load = dyn_cast<LoadOp>(op))
      pass.loads.push_back(load);
    else
      pass.elementOps.push_back(op);
  }
  done.insert_range(found);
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
