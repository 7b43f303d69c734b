//===- gpufuse-opt.cpp - An opt tool with gpufuse's passes ----------------===//

#include "gpufuse/Compiler/Pipeline.h"
#include "gpufuse/Dialect/Passes.h"
#include "gpufuse/Fusion/Fusion.h"
#include "gpufuse/Import/Import.h"
#include "gpufuse/Import/Source.h"
#include "gpufuse/Support/Files.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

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
  gpufuse::registerDialectPasses();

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
  // The output may be the input, so it is replaced only by a whole result.
  std::string text;
  llvm::raw_string_ostream buffer(text);
  llvm::raw_ostream &stream =
      outputPath == "-" ? static_cast<llvm::raw_ostream &>(llvm::outs())
                        : buffer;
  if (failed(MlirOptMain(stream, std::move(input), registry, config)))
    return EXIT_FAILURE;
  absl::Status written = gpufuse::writeFileAtomically(outputPath, text);
  if (!written.ok())
    llvm::errs() << "error: " << std::string(written.message()) << '\n';
  return written.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}
