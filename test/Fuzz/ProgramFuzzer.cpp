//===- ProgramFuzzer.cpp - Fuzzing .gpf files -----------------------------===//

#include "../../lib/Runtime/FileHeader.h"
#include "Fuzzer.h"
#include "gpufuse/Runtime/WorkspaceLayout.h"
#include "gpufuse/Support/Checksum.h"

#include <cstring>

using namespace gpufuse;

/// Mends the sizes and the checksum, which would otherwise stop every mutation.
static std::string mendHeader(std::string_view input) {
  std::string bytes(input);
  FileHeader header;
  if (bytes.size() < sizeof(header))
    return bytes;
  std::memcpy(&header, bytes.data(), sizeof(header));
  size_t size = bytes.size() - sizeof(header);
  header.tableBytes = std::min(header.tableBytes, size);
  header.dataBytes = size - header.tableBytes;
  std::memcpy(bytes.data(), &header, sizeof(header));
  header.checksum = getCrc32(std::string_view(bytes).substr(kChecksummedFrom));
  std::memcpy(bytes.data(), &header, sizeof(header));
  return bytes;
}

/// Does what a call would do with the plan before it reaches the driver.
static void evaluate(const LaunchPlan &plan, std::span<const int64_t> symbols) {
  WorkspaceLayout layout(plan);
  std::vector<WorkspaceLayout::Region> regions(layout.getNumRegions());
  layout.place(symbols, 132, std::vector<int64_t>(plan.launches.size(), 66),
               regions);
  for (const Launch &launch : plan.launches)
    for (const Expr &blocks : launch.description.grid)
      test::expect(blocks.evaluate({symbols, 132, 66}) ||
                   !blocks.str().empty());
}

void test::fuzz(std::string_view input) {
  parseProgram(input).IgnoreError();
  absl::StatusOr<Program> program = parseProgram(mendHeader(input));
  if (!program.ok())
    return;
  expect(parseProgram(serializeProgram(*program).value()).ok());
  for (int64_t size : {int64_t{0}, int64_t{7}, int64_t{1} << 40}) {
    std::vector<int64_t> symbols(program->signature.numSymbols, size);
    for (const TensorSpec &spec : program->signature.arguments)
      if (auto shape = spec.getShape(symbols); shape.ok())
        solveSymbols(program->signature, {{TensorRef{0, spec.type, *shape}}})
            .IgnoreError();
    for (const Variant &variant : program->variants)
      if (const LaunchPlan *plan = variant.findPlan(symbols))
        evaluate(*plan, symbols);
  }
}
