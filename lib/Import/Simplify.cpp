//===- Simplify.cpp - Folds that cannot change a result -------------------===//

#include "SizeBounds.h"
#include "Transforms.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;

namespace gpufuse {
namespace {

//===----------------------------------------------------------------------===//
// Folding
//===----------------------------------------------------------------------===//

bool isInteger(Type type) { return type.isIntOrIndex(); }

/// Whether the op's folder only moves values or does integer arithmetic.
bool foldsExactly(Operation *op) {
  if (isa<tensor::ExtractOp, tensor::DimOp, tensor::RankOp,
          UnrealizedConversionCastOp>(op))
    return true;
  StringRef dialect = op->getName().getDialectNamespace();
  return llvm::is_contained({"arith", "affine", "index"}, dialect) &&
         op->getNumRegions() == 0 && op->getNumOperands() > 0 &&
         llvm::all_of(op->getOperandTypes(), isInteger) &&
         llvm::all_of(op->getResultTypes(), isInteger);
}

/// Moves constant operands of a slice into its attributes. Sizes stay as they
/// are, because they decide its type.
template <typename SliceOp>
void foldOffsetsAndStrides(SliceOp slice) {
  SmallVector<OpFoldResult> offsets = slice.getMixedOffsets();
  if (succeeded(foldDynamicOffsetSizeList(offsets))) {
    auto [constants, values] = decomposeMixedValues(offsets);
    slice.getOffsetsMutable().assign(values);
    slice.setStaticOffsets(constants);
  }
  SmallVector<OpFoldResult> strides = slice.getMixedStrides();
  if (succeeded(foldDynamicStrideList(strides))) {
    auto [constants, values] = decomposeMixedValues(strides);
    slice.getStridesMutable().assign(values);
    slice.setStaticStrides(constants);
  }
}

/// Kernels cannot stop, and clamp the indices that assertions guard.
LogicalResult eraseAssertion(cf::AssertOp assertion) {
  if (isa<func::FuncOp>(assertion->getParentOp()) &&
      matchPattern(assertion.getArg(), m_Zero()))
    return emitError(assertion.getLoc())
           << "this assertion always fails: " << assertion.getMsg();
  assertion.erase();
  return success();
}

//===----------------------------------------------------------------------===//
// Dead code
//===----------------------------------------------------------------------===//

/// The results that are used, or whose running value one of those reads.
llvm::BitVector findLiveResults(linalg::GenericOp generic) {
  Block *body = generic.getBody();
  llvm::BitVector live(generic.getNumResults());
  llvm::SetVector<Value> needed;
  auto markLive = [&](unsigned result) {
    live.set(result);
    needed.insert(body->back().getOperand(result));
  };
  for (OpResult result : generic.getResults())
    if (!result.use_empty())
      markLive(result.getResultNumber());
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
    if (value.getParentBlock() != body)
      continue;
    if (Operation *op = value.getDefiningOp()) {
      op->walk([&](Operation *nested) {
        needed.insert_range(nested->getOperands());
      });
    } else if (int64_t result = cast<BlockArgument>(value).getArgNumber() -
                                generic.getNumDpsInputs();
               result >= 0) {
      markLive(result);
    }
  }
  return live;
}

void eraseIfDead(Operation *op);

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    eraseIfDead(&op);
}

void dropDeadResults(linalg::GenericOp generic) {
  if (generic.getNumResults() < 2 || !isMemoryEffectFree(generic))
    return;
  llvm::BitVector live = findLiveResults(generic);
  unsigned numInputs = generic.getNumDpsInputs();
  SmallVector<AffineMap> allMaps = generic.getIndexingMapsArray();
  SmallVector<AffineMap> maps(ArrayRef(allMaps).take_front(numInputs));
  SmallVector<Value> inits;
  for (unsigned result : live.set_bits()) {
    maps.push_back(allMaps[numInputs + result]);
    inits.push_back(generic.getOutputs()[result]);
  }
  // A dead result may be all that gives some loop its extent.
  if (live.all() ||
      !inversePermutation(concatAffineMaps(maps, generic.getContext())))
    return;

  OpBuilder builder(generic);
  auto pruned = linalg::GenericOp::create(
      builder, generic.getLoc(), ValueRange(inits).getTypes(),
      generic.getInputs(), inits, maps, generic.getIteratorTypesArray());
  pruned.getRegion().takeBody(generic.getRegion());
  for (auto [result, kept] : llvm::zip(live.set_bits(), pruned.getResults()))
    generic.getResult(result).replaceAllUsesWith(kept);
  generic.erase();

  Block *body = pruned.getBody();
  llvm::BitVector dead = live.flip();
  body->back().eraseOperands(dead);
  eraseDeadOps(*body);
  for (int result = dead.find_last(); result >= 0;
       result = dead.find_prev(result))
    body->eraseArgument(numInputs + result);
}

void eraseIfDead(Operation *op) {
  if (op->getName().getDialectNamespace() == "gpufuse")
    return;
  if (isOpTriviallyDead(op))
    return op->erase();
  for (Region &region : op->getRegions())
    for (Block &block : region)
      eraseDeadOps(block);
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    dropDeadResults(generic);
}

} // namespace

SmallVector<Value> foldExactly(Operation *op) {
  OpBuilder builder(op);
  SmallVector<Value> values;
  if (!foldsExactly(op) || failed(builder.tryFold(op, values)) ||
      values.empty())
    return op->getResults();
  op->replaceAllUsesWith(values);
  return values;
}

LogicalResult simplify(ModuleOp module) {
  // Operands come before their users, so one sweep in each direction is enough.
  SizeBounds bounds;
  for (Operation *op : collectOps(module)) {
    if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
      if (failed(eraseAssertion(assertion)))
        return failure();
    } else if (auto extraction = dyn_cast<tensor::ExtractSliceOp>(op)) {
      foldOffsetsAndStrides(extraction);
    } else if (auto insertion = dyn_cast<tensor::InsertSliceOp>(op)) {
      foldOffsetsAndStrides(insertion);
    } else if (Value decided = bounds.visit(op)) {
      op->getResult(0).replaceAllUsesWith(decided);
    } else {
      foldExactly(op);
    }
  }
  for (auto function : module.getOps<func::FuncOp>())
    for (Block &block : function.getBody())
      eraseDeadOps(block);
  return success();
}

} // namespace gpufuse
