//===- LiftWeights.cpp - Weights with no values become arguments ----------===//

#include "Transforms.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/MapVector.h"

#include <map>

using namespace mlir;

namespace gpufuse {
namespace {

bool lacksValues(Attribute value) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  return resource && !resource.getRawHandle().getBlob();
}

class WeightLifter {
public:
  explicit WeightLifter(ModuleOp module) : module(module), symbols(module) {}

  void run() {
    for (auto function : module.getOps<func::FuncOp>())
      function.walk([&](Operation *op) { visit(op, function); });
    if (weights.empty())
      return;
    passToCallers();
    for (auto &[function, facts] : functions)
      addArguments(function, facts);
    for (auto &[function, facts] : functions)
      rewriteUses(facts);
  }

private:
  struct Weight {
    Type type;
    Location loc;
  };

  struct FunctionFacts {
    /// The weights that it or its callees use, and the argument of each.
    std::map<unsigned, Value> arguments;
    SmallVector<std::pair<Operation *, unsigned>> uses;
    SmallVector<func::CallOp> calls;
    SmallVector<func::FuncOp> callers;
  };

  void visit(Operation *op, func::FuncOp function) {
    if (auto call = dyn_cast<func::CallOp>(op)) {
      functions[function].calls.push_back(call);
      functions[getCallee(call)].callers.push_back(function);
    } else if (const void *identity = identifyWeight(op)) {
      Type type = op->getResult(0).getType();
      auto [entry, isNew] =
          numbers.try_emplace({identity, type}, weights.size());
      if (isNew)
        weights.push_back({type, op->getLoc()});
      functions[function].arguments[entry->second] = nullptr;
      functions[function].uses.push_back({op, entry->second});
    }
  }

  /// Null unless `op` gives a weight with no values. Ops that give the same
  /// weight have the same identity.
  const void *identifyWeight(Operation *op) {
    if (isa<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(op))
      return resolveGlobal(op);
    if (!op->hasTrait<OpTrait::ConstantLike>())
      return nullptr;
    for (NamedAttribute attribute : op->getAttrs()) {
      if (!lacksValues(attribute.getValue()))
        continue;
      auto handle =
          cast<DenseResourceElementsAttr>(attribute.getValue()).getRawHandle();
      if (handle.getKey().starts_with("__elided__"))
        return op;
      return handle.getResource();
    }
    return nullptr;
  }

  /// Replaces the load of an immutable global with its value, if it has one.
  const void *resolveGlobal(Operation *load) {
    auto global = symbols.lookup<ml_program::GlobalOp>(
        load->getAttrOfType<SymbolRefAttr>("global").getRootReference());
    if (!global || global.getIsMutable())
      return nullptr;
    auto value = dyn_cast_if_present<ElementsAttr>(global.getValueAttr());
    if (!value || lacksValues(value))
      return global.getOperation();
    if (value.getType() == load->getResult(0).getType()) {
      OpBuilder builder(load);
      load->replaceAllUsesWith(
          arith::ConstantOp::create(builder, load->getLoc(), value));
      load->erase();
    }
    return nullptr;
  }

  func::FuncOp getCallee(func::CallOp call) {
    return symbols.lookup<func::FuncOp>(call.getCallee());
  }

  void passToCallers() {
    SmallVector<func::FuncOp> worklist(llvm::make_first_range(functions));
    while (!worklist.empty()) {
      FunctionFacts &callee = functions[worklist.pop_back_val()];
      for (func::FuncOp caller : callee.callers) {
        auto &arguments = functions[caller].arguments;
        size_t before = arguments.size();
        arguments.insert(callee.arguments.begin(), callee.arguments.end());
        if (arguments.size() != before)
          worklist.push_back(caller);
      }
    }
  }

  void addArguments(func::FuncOp function, FunctionFacts &facts) {
    if (facts.arguments.empty())
      return;
    SmallVector<Type> types(function.getArgumentTypes());
    for (auto &[number, argument] : facts.arguments) {
      const Weight &weight = weights[number];
      types.push_back(weight.type);
      argument = function.front().addArgument(weight.type, weight.loc);
    }
    // This form also extends the list of argument attributes.
    cast<FunctionOpInterface>(*function).setType(FunctionType::get(
        module.getContext(), types, function.getResultTypes()));
  }

  void rewriteUses(FunctionFacts &facts) {
    for (auto [op, number] : facts.uses) {
      op->getResult(0).replaceAllUsesWith(facts.arguments[number]);
      op->erase();
    }
    for (func::CallOp call : facts.calls)
      for (auto [number, argument] : functions[getCallee(call)].arguments)
        call.getOperandsMutable().append(facts.arguments[number]);
  }

  ModuleOp module;
  SymbolTable symbols;
  SmallVector<Weight> weights;
  DenseMap<std::pair<const void *, Type>, unsigned> numbers;
  llvm::MapVector<func::FuncOp, FunctionFacts> functions;
};

} // namespace

void liftWeights(ModuleOp module) { WeightLifter(module).run(); }

} // namespace gpufuse
