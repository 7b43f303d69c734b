//===- PtxFuzzer.cpp - Fuzzing the simulator's parser and decoder ---------===//

#include "Decode/KernelBuilder.h"
#include "Error.h"
#include "Fuzzer.h"

void gpufuse::test::fuzz(std::string_view input) {
  try {
    sim::ptx::Module module = sim::ptx::parseModule(input);
    sim::GlobalAddresses globals;
    for (const sim::ptx::Variable &variable : module.variables)
      globals[variable.name] = 1 << 20;
    for (const sim::ptx::Function &function : module.functions)
      if (function.isKernel && function.isDefined)
        sim::buildKernel(module, function, globals);
  } catch (const sim::Error &) {
    // This is how the simulator refuses a module.
  }
}
