//===- gpufuse-opt.cpp - An opt tool with gpufuse's passes ----------------===//

#include "gpufuse/Compiler/Pipeline.h"
#include "gpufuse/Fusion/Fusion.h"
#include "gpufuse/Fusion/LowerToLinalg.h"
#include "gpufuse/Import/Import.h"
#include "gpufuse/Import/Source.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

/// Reads the input as `gpufuse` does, older spellings and StableHLO included.
static std::unique_ptr<llvm::MemoryBuffer> readInput(StringRef path) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  std::unique_ptr<llvm::MemoryBuffer> input =
      gpufuse::readSource(path, context);
  return input ? gpufuse::prepareSource(std::move(input), context) : nullptr;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  DialectRegistry registry;
  gpufuse::registerInputDialects(registry);
  registerCanonicalizerPass();
  registerCSEPass();
  registerSymbolDCEPass();
  gpufuse::registerImportPasses();
  gpufuse::registerFusionPasses();
  gpufuse::registerPipeline();
  gpufuse::registerLowerToLinalgPass();

  auto [inputPath, outputPath] = registerAndParseCLIOptions(
      argc, argv, "Fuses tensor ops into GPU kernels\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  // Foreign ops pass through, whatever their dialect.
  config.allowUnregisteredDialects(true);
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, registry));

  std::unique_ptr<llvm::MemoryBuffer> input = readInput(inputPath);
  if (!input)
    return EXIT_FAILURE;
  std::string error;
  std::unique_ptr<llvm::ToolOutputFile> output =
      openOutputFile(outputPath, &error);
  if (!output) {
    llvm::errs() << "error: " << error << '\n';
    return EXIT_FAILURE;
  }
  if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
