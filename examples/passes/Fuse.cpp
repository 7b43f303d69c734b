//===- Fuse.cpp - gpufuse's passes inside another compiler ----------------===//
//
// Fuses the functions of an MLIR file and prints the result.
//
//===----------------------------------------------------------------------===//

#include "gpufuse/Fusion/Fusion.h"
#include "gpufuse/Import/Import.h"
#include "gpufuse/Import/Source.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

int main(int argc, char **argv) {
  if (argc != 2) {
    llvm::errs() << "usage: " << argv[0] << " input.mlir\n";
    return 1;
  }
  mlir::DialectRegistry registry;
  gpufuse::registerInputDialects(registry);
  gpufuse::registerFusionPasses();
  mlir::MLIRContext context(registry);

  auto module = mlir::parseSourceFile<mlir::ModuleOp>(argv[1], &context);
  mlir::PassManager manager(&context);
  gpufuse::buildImportPipeline(manager);
  if (!module ||
      failed(parsePassPipeline("func.func(gpufuse-fuse)", manager)) ||
      failed(manager.run(*module)))
    return 1;
  module->print(llvm::outs());
}
