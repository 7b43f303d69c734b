//===- CheckLowering.cpp - Checks fusion with no code generation ----------===//
//
// Fuses a program, lowers its kernels back to linalg, and checks what the
// reference makes of that against the original. It takes the flags of
// `gpufuse run`, in a small fraction of the time.
//
//===----------------------------------------------------------------------===//

#include "gpufuse/Dialect/Passes.h"
#include "gpufuse/Dialect/Shapes.h"
#include "gpufuse/Fusion/Fusion.h"
#include "gpufuse/Import/Import.h"
#include "gpufuse/Import/Source.h"
#include "gpufuse/Reference/Check.h"
#include "gpufuse/Support/Safetensors.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

using namespace gpufuse;
using namespace mlir;
namespace cl = llvm::cl;

static cl::opt<std::string> programPath(cl::Positional, cl::Required);
static cl::opt<std::string> inputsPath("inputs", cl::Required);
static cl::opt<std::string> archName("arch", cl::init("sm_90a"));
static cl::opt<std::string> config("config", cl::desc("Ignored"));
static cl::opt<FusionGoal>
    goal("fusion", cl::values(clEnumValN(FusionGoal::Auto, "auto", ""),
                              clEnumValN(FusionGoal::Max, "max", ""),
                              clEnumValN(FusionGoal::None, "none", "")));
static cl::opt<Numerics>
    numerics("numerics",
             cl::values(clEnumValN(Numerics::Default, "default", ""),
                        clEnumValN(Numerics::Strict, "strict", "")));

static std::vector<TensorView> getViews(ArrayRef<HostTensor> tensors) {
  std::vector<TensorView> views;
  for (const HostTensor &tensor : tensors)
    views.push_back({tensor.type, tensor.shape, tensor.bytes.data()});
  return views;
}

static absl::StatusOr<std::vector<HostTensor>> readArguments() {
  auto file = llvm::MemoryBuffer::getFile(inputsPath);
  if (!file)
    return absl::NotFoundError(inputsPath.getValue());
  GPUFUSE_ASSIGN_OR_RETURN(NamedTensors named,
                           parseSafetensors((*file)->getBuffer()));
  std::vector<HostTensor> arguments;
  for (size_t i = 0; i < named.size(); ++i)
    arguments.push_back(named.at("arg" + std::to_string(i)));
  return arguments;
}

/// The value of each symbol, from the first dimension that is a multiple of it
/// alone.
static std::vector<int64_t> findSymbols(func::FuncOp function,
                                        ArrayRef<HostTensor> arguments) {
  std::vector<int64_t> symbols(Size::kMaxSymbols);
  for (auto [position, argument] : llvm::enumerate(arguments)) {
    Shape shape = *getArgumentShape(function, position);
    for (auto [size, extent] : llvm::zip(shape, argument.shape))
      for (unsigned i = 0; i < Size::kMaxSymbols; ++i)
        if (size.withFactor(1) == Size::getSymbol(i))
          symbols[i] = extent / size.getFactor();
  }
  return symbols;
}

static absl::StatusOr<std::vector<HostTensor>>
evaluate(func::FuncOp function, ArrayRef<HostTensor> arguments) {
  GPUFUSE_ASSIGN_OR_RETURN(auto values,
                           evaluateReference(function, getViews(arguments)));
  std::vector<int64_t> symbols = findSymbols(function, arguments);
  std::vector<HostTensor> results;
  for (auto [position, type] : llvm::enumerate(function.getResultTypes())) {
    std::vector<int64_t> extents;
    Shape shape = *getResultShape(function, position);
    for (const Size &size : shape)
      extents.push_back(size.evaluate(symbols));
    HostTensor result = HostTensor::getZeros(*getStorageType(type), extents);
    if (values[position].size() != static_cast<size_t>(result.getNumElements()))
      return absl::InternalError("a result does not have its declared shape");
    for (auto [index, value] : llvm::enumerate(values[position]))
      result.set(static_cast<int64_t>(index), value);
    results.push_back(std::move(result));
  }
  return results;
}

static absl::StatusOr<CheckReport> check() {
  DialectRegistry registry;
  registerInputDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  OwningOpRef<ModuleOp> module = parseSource(programPath, sources, context);
  FailureOr<func::FuncOp> entry;
  if (module)
    entry = selectEntry(*module);
  if (failed(entry))
    return absl::InvalidArgumentError("cannot read the program");
  OwningOpRef<func::FuncOp> original = entry->clone();

  GPUFUSE_ASSIGN_OR_RETURN(Arch arch, parseArch(archName));
  FusionOptions options = {
      .goal = goal, .numerics = numerics, .gpu = &getDefaultGpu(arch)};
  if (failed(importModule(*module)) || failed(fuse(*entry, options)) ||
      failed(verify(*module)) || failed(checkRunnable(*entry)))
    return absl::InternalError("cannot fuse the program");
  if (failed(lowerToLinalg(*entry)) || failed(verify(*module)))
    return absl::InternalError("cannot lower the kernels");

  GPUFUSE_ASSIGN_OR_RETURN(auto arguments, readArguments());
  GPUFUSE_ASSIGN_OR_RETURN(auto results, evaluate(*entry, arguments));
  // The evaluation skips every rounding, so it cannot be held to strict ones.
  return checkResults(*original, getViews(arguments), getViews(results));
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::ParseCommandLineOptions(argc, argv);
  absl::StatusOr<CheckReport> report = check();
  if (!report.ok()) {
    llvm::errs() << "error: " << report.status().ToString() << "\n";
    return 1;
  }
  llvm::outs() << report->str();
  return report->passed() ? 0 : 1;
}
