//===- RowReductions.cpp - Reductions in a kernel with no GEMM ------------===//

#include "Rows/RowKernel.h"

#include "ScalarEmitter.h"

using namespace gpufuse;
using namespace mlir;

std::string RowKernelEmitter::getMonoid(Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return getMonoidName(reduce.getKind(), reduce.getType());
  if (auto partial = dyn_cast<PartialOp>(op))
    return getMonoidName(partial.getKind(), partial.getInput().getType());
  return getMonoidName(cast<CombineOp>(op).getSource().getType().getKind(),
                       op->getResult(0).getType());
}

std::string RowKernelEmitter::takeExchangeBuffer() {
  return exchangeBytes ? substitute("exchange[$0]", exchanges++ % 2)
                       : "nullptr";
}

void RowKernelEmitter::emitRowCombine(CombineOp op) {
  std::string monoid = getMonoid(op);
  std::string states = getName(op.getResult(0)) + "States";
  out.line(R"(
    $0::State $1[kVectorM];
    tile.mergeSlots<$0>($1, $2, $3, $4,
        [&](Row m, int i) { return $5; });)",
           monoid, states, builder.getInput(op.getSource()),
           builder.getPartialCount(op.getSource()), takeExchangeBuffer(),
           getOffset(op.getOffset()));
}

void RowKernelEmitter::emitFoldStep(FoldOp op) {
  SmallVector<Value> arguments(op.getResults());
  llvm::append_range(arguments, op.getElements());
  for (auto [parameter, argument] :
       llvm::zip_equal(op.getBody()->getArguments(), arguments))
    out.line("const $0 $1 = $2;", getTypeName(parameter.getType()),
             get(parameter), get(argument));
  for (Operation &inner : op.getBody()->without_terminator())
    if (!inner.hasTrait<OpTrait::ConstantLike>())
      emitElementOp(&inner);
  for (auto [result, next] : llvm::zip_equal(
           op.getResults(), op.getBody()->getTerminator()->getOperands()))
    out.line("$0 = $1;", get(result), get(next));
}

void RowKernelEmitter::startReductions(const RowPass &pass) {
  if (pass.reductions.empty())
    return;
  for (Operation *op : pass.reductions)
    for (Value result : op->getResults())
      out.line("$0 $1[kVectorM];", getTypeName(result.getType()),
               getName(result));
  auto rows = out.unrolledFor("i", "kVectorM");
  for (Operation *op : pass.reductions)
    for (OpResult result : op->getResults())
      out.line("$0 = $1;", get(result),
               isa<FoldOp>(op) ? get(op->getOperand(result.getResultNumber()))
                               : getMonoid(op) + "::identity()");
}

void RowKernelEmitter::finishReductions(const RowPass &pass, bool splits) {
  if (layout.threadsN > 1)
    for (Operation *op : pass.reductions)
      out.line("tile.mergeRows<$0>($1, $2);", getMonoid(op),
               getName(op->getResult(0)), takeExchangeBuffer());
  if (!splits)
    return;

  auto getPartials = [&](Value result) {
    int bytes = getByteWidth(*getStorageType(result.getType()));
    return builder.addScratch(getTypeName(result.getType()),
                              getName(result) + "Partials" + suffix,
                              domain.row * config.splitK * bytes);
  };
  out.comment("The last of the row's blocks merges all shares, in order.");
  for (Operation *op : pass.reductions)
    out.line("tile.writePartials($0, $1, part, parts);",
             getName(op->getResult(0)), getPartials(op->getResult(0)));
  out.line("if (!isLastBlock(&$0[band], parts))\n  return;",
           builder.addCounters("arrivals" + suffix, countBands()));
  for (Operation *op : pass.reductions)
    out.line(R"(
      tile.mergeSlots<$0>($1, $2, parts, $3,
          [&](Row m, int i) { return m + i; });)",
             getMonoid(op), getName(op->getResult(0)),
             getPartials(op->getResult(0)), takeExchangeBuffer());
}

void RowKernelEmitter::startPartials(ArrayRef<PartialOp> partials) {
  for (PartialOp partial : partials)
    out.line("ColumnStates<$0, Tile> partial$1;", getMonoid(partial),
             partial.getOutput());
}

void RowKernelEmitter::finishPartials(ArrayRef<PartialOp> partials) {
  for (PartialOp partial : partials)
    out.line("partial$0.write(tile, $1, band, $2);", partial.getOutput(),
             builder.getOutput(partial.getOutput()),
             builder.setPartialCount(partial, countBands() * layout.threadsM));
}
