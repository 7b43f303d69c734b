//===- EpilogueSchedule.cpp - A section as passes over a tile -------------===//

#include "Gemm/EpilogueSchedule.h"

#include "ScalarEmitter.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpufuse;

EpilogueSchedule::Facts EpilogueSchedule::analyze(Operation *op) const {
  Facts result = {Scope::Tile};
  for (Value operand : op->getOperands()) {
    if (isa<BlockArgument>(operand))
      continue;
    Facts input = lookup(operand);
    result.scope = std::max(result.scope, input.scope);
    result.pass = std::max(result.pass, input.pass);
    result.comesFromAccumulator |= input.comesFromAccumulator;
  }
  TypeSwitch<Operation *>(op)
      .Case([&](DotOp) { result = {Scope::Element, 0, true}; })
      .Case(
          [&](ShuffleOp) { result = {Scope::Element, result.pass + 1, true}; })
      .Case([&](ReduceOp reduce) {
        result = {reduce.getGroup() ? Scope::Element : Scope::Row,
                  result.pass + 1, false};
      })
      .Case<LoadOp, IndexOp, CombineOp, StoreOp>([&](auto indexed) {
        IndexExpr offset = indexed.getOffset();
        if (offset.dependsOn(Axis::Column))
          result.scope = Scope::Element;
        else if (offset.dependsOn(Axis::Row) || isa<StoreOp>(op))
          result.scope = std::max(result.scope, Scope::Row);
      });
  return result;
}

EpilogueSchedule::Pass &EpilogueSchedule::getPass(unsigned number) {
  if (number >= passes.size())
    passes.resize(number + 1);
  return passes[number];
}

void EpilogueSchedule::place(Operation *op) {
  Facts own = analyze(op);
  for (Value result : op->getResults())
    facts[result] = own;
  if (isa<ReduceOp, ShuffleOp, PartialOp>(op) ||
      (isa<StoreOp>(op) && own.scope == Scope::Element))
    getPass(lookup(op->getOperand(0)).pass).sinks.push_back(op);
  else if (own.scope == Scope::Row)
    getPass(own.pass).rowOps.push_back(op);
  else if (own.scope == Scope::Tile)
    tileOps.push_back(op);
}

Value EpilogueSchedule::getInput(Operation *sink) {
  Value input = sink->getOperand(0);
  Value unrounded = isa<StoreOp>(sink) ? getUnrounded(input) : Value();
  return unrounded ? unrounded : input;
}

void EpilogueSchedule::require(Value root, unsigned pass) {
  SmallVector<Value> pending = {root};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (getScope(value) != Scope::Element || isa<DotOp>(op))
      continue;
    if (auto found = computedIn.find(value); found != computedIn.end()) {
      if (found->second == pass)
        continue;
      if (lookup(value).comesFromAccumulator) {
        if (!llvm::is_contained(passes[found->second].kept, value))
          passes[found->second].kept.push_back(value);
        continue;
      }
    }
    for (Value result : op->getResults())
      computedIn[result] = pass;
    passes[pass].ops.push_back(op);
    // An earlier pass has left the inputs of these behind.
    if (!isa<ReduceOp, ShuffleOp>(op))
      llvm::append_range(pending, op->getOperands());
  }
}

EpilogueSchedule::EpilogueSchedule(SectionOp section) {
  getPass(0);
  for (Operation &op : *section.getBody())
    place(&op);
  for (auto [number, pass] : llvm::enumerate(passes)) {
    for (Operation *sink : pass.sinks)
      require(getInput(sink), number);
    llvm::sort(pass.ops, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });
  }
}

bool EpilogueSchedule::outlivesRowOps(Value value) const {
  const Pass &pass = passes[lookup(value).pass];
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (!llvm::is_contained(pass.rowOps, user))
      return true;
    // A store may skip the rounding, and take this value from a pass.
    return user->getNumResults() == 1 && getUnrounded(user->getResult(0)) &&
           outlivesRowOps(user->getResult(0));
  });
}
