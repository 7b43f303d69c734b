//===- Entry.cpp - Choosing the function to compile -----------------------===//

#include "Transforms.h"
#include "gpufuse/Import/Source.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace gpufuse {
namespace {

using Functions = SmallVector<func::FuncOp>;

/// Calls `visit` for each symbol of the module that `op` refers to.
void visitReferences(Operation *op, SymbolTable &symbols,
                     function_ref<void(Operation *)> visit) {
  op->walk([&](Operation *nested) {
    // Generics and arithmetic are most of a model, and refer to nothing.
    StringRef dialect = nested->getName().getDialectNamespace();
    if (dialect == "linalg" || dialect == "arith" || dialect == "tensor")
      return;
    nested->getAttrDictionary().walk([&](SymbolRefAttr reference) {
      if (Operation *symbol = symbols.lookup(reference.getRootReference()))
        visit(symbol);
    });
  });
}

/// Narrows `candidates` to those that pass `test`, unless none does.
void prefer(Functions &candidates, function_ref<bool(func::FuncOp)> test) {
  if (llvm::any_of(candidates, test))
    llvm::erase_if(candidates, std::not_fn(test));
}

void listNames(InFlightDiagnostic &error, const Functions &functions) {
  constexpr size_t kMaxNames = 10;
  llvm::interleaveComma(
      ArrayRef(functions).take_front(kMaxNames), error,
      [&](func::FuncOp function) { error << function.getName(); });
  if (functions.size() > kMaxNames)
    error << ", ...";
}

FailureOr<func::FuncOp> findEntry(ModuleOp module, SymbolTable &symbols,
                                  StringRef name) {
  Functions candidates(module.getOps<func::FuncOp>());
  llvm::erase_if(candidates, std::mem_fn(&func::FuncOp::isExternal));
  if (candidates.empty())
    return emitError(module.getLoc())
           << "the input has no func.func with a body, so there is nothing to "
              "compile";

  if (name.consume_front("@") || !name.empty()) {
    auto entry = symbols.lookup<func::FuncOp>(name);
    if (entry && !entry.isExternal())
      return entry;
    InFlightDiagnostic error = emitError(module.getLoc())
                               << "there is no function named '" << name
                               << "'; the input has ";
    listNames(error, candidates);
    return error;
  }

  if (candidates.size() > 1) {
    SmallPtrSet<Operation *, 8> called;
    visitReferences(module, symbols,
                    [&](Operation *symbol) { called.insert(symbol); });
    prefer(candidates, [](func::FuncOp f) { return f.isPublic(); });
    // A `main` with no results is a test harness around the model.
    prefer(candidates, [](func::FuncOp f) { return f.getNumResults() > 0; });
    prefer(candidates, [&](func::FuncOp f) { return !called.contains(f); });
    prefer(candidates, [](func::FuncOp f) {
      return f.getName() == "main" || f.getName() == "forward";
    });
  }
  if (candidates.size() == 1)
    return candidates.front();
  InFlightDiagnostic error = emitError(candidates[1].getLoc())
                             << "the input has several functions; choose one "
                                "with --entry: ";
  listNames(error, candidates);
  return error;
}

/// A program's arguments and results are tensors of signless elements.
Type getBoundaryType(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (auto integer = dyn_cast<IntegerType>(element))
    element = IntegerType::get(type.getContext(), integer.getWidth());
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.clone(element);
  return type.isSignlessIntOrIndexOrFloat() ? RankedTensorType::get({}, element)
                                            : type;
}

/// Converts between a type and its boundary type, either way.
Value convert(OpBuilder &builder, Location loc, Value value, Type type) {
  if (!isa<TensorType>(type))
    return tensor::ExtractOp::create(builder, loc, value, ValueRange());
  if (!isa<TensorType>(value.getType()))
    return tensor::FromElementsOp::create(builder, loc, type, value);
  return UnrealizedConversionCastOp::create(builder, loc, type, value)
      .getResult(0);
}

void useBoundaryTypes(func::FuncOp entry) {
  auto exit = dyn_cast<func::ReturnOp>(entry.front().back());
  if (!exit || !entry.getBody().hasOneBlock())
    return;
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  for (BlockArgument argument : entry.getArguments()) {
    Type inner = argument.getType();
    argument.setType(getBoundaryType(inner));
    if (argument.getType() == inner)
      continue;
    Value converted = convert(builder, argument.getLoc(), argument, inner);
    argument.replaceAllUsesExcept(converted, converted.getDefiningOp());
  }
  builder.setInsertionPoint(exit);
  for (OpOperand &result : exit->getOpOperands())
    if (Type outer = getBoundaryType(result.get().getType());
        outer != result.get().getType())
      result.set(convert(builder, exit.getLoc(), result.get(), outer));
  entry.setType(builder.getFunctionType(entry.front().getArgumentTypes(),
                                        exit.getOperandTypes()));
}

} // namespace

FailureOr<func::FuncOp> selectEntry(ModuleOp module, StringRef name) {
  SymbolTable symbols(module);
  FailureOr<func::FuncOp> entry = findEntry(module, symbols, name);
  if (failed(entry))
    return failure();
  entry->setPublic();

  llvm::SetVector<Operation *> reached;
  reached.insert(*entry);
  bool isRecursive = false;
  for (size_t i = 0; i < reached.size(); ++i)
    visitReferences(reached[i], symbols, [&](Operation *symbol) {
      reached.insert(symbol);
      isRecursive |= symbol == *entry;
    });
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (!reached.contains(function))
      function.erase();
    else if (function != *entry)
      function.setPrivate();
  }
  module.getContext()->loadDialect<tensor::TensorDialect>();
  liftWeights(module);
  // A recursive entry is refused later, and until then has to match its calls.
  if (!isRecursive)
    useBoundaryTypes(*entry);
  return entry;
}

} // namespace gpufuse
