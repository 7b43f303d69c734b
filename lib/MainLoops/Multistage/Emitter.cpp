//===- Emitter.cpp - The outline of an mma.sync kernel --------------------===//

#include "Gemm/GemmKernel.h"
#include "Gemm/TileEpilogue.h"
#include "ScalarEmitter.h"

using namespace mlir;
using namespace gpufuse;

/// The policy in Mma.cuh that multiplies the left operand by `rhs`.
static std::string getProduct(const GemmKernel &gemm, const MatrixAccess &rhs) {
  switch (gemm.lhs.summary.type) {
  case ElementType::F16:
    return "F16Product";
  case ElementType::BF16:
    return "Bf16Product";
  case ElementType::F32:
    return gemm.summary.tf32 ? "Tf32Product" : "F32Product";
  default:
    return substitute(
        "$0Fp8Product<$1, $2>",
        getArchInfo(gemm.builder.getArch()).hasFp8 ? "" : "Widened",
        getTypeName(gemm.lhs.summary.type), getTypeName(rhs.summary.type));
  }
}

/// Declares the CopiedOperand `name`.
static void emitOperand(GemmKernel &gemm, const GemmSection &section,
                        const MatrixAccess &operand, StringRef name) {
  bool isLhs = operand.free == Axis::Row;
  int extent = isLhs ? gemm.config.tileM : section.tileColumns;
  std::string available = std::to_string(extent);
  if (isLhs ? gemm.areRowsRagged : section.isRagged)
    available = isLhs ? substitute("min(tile.rows - tile.firstRow, $0)", extent)
                      : substitute("min($0 - tile.firstColumn, $1)",
                                   section.columns, extent);
  gemm.out.line(R"(
      const CopiedOperand<$0, $1, $2, $3, $4$5> $6()",
                getTypeName(operand.summary.type), operand.summary.kMajor,
                extent, gemm.config.tileK, operand.summary.alignBytes,
                operand.isBroadcast() ? ", 0" : "", name);
  gemm.out.line(
      "    $0, $1 + $2, $3, $4);", gemm.getStagePart(section, operand),
      gemm.builder.getInput(operand.source),
      parenthesize(emitIndex(operand.offset, {"work.batch", "tile.firstRow",
                                              "tile.firstColumn", "0"})),
      emitSize(*operand.offset.getStride(operand.getOuterAxis())), available);
}

static void emitProducts(GemmKernel &gemm, const GemmSection &section) {
  SourceWriter &out = gemm.out;
  const KernelConfig &config = gemm.config;
  int lineBytes = gemm.plan.stage.getLhs().lineBytes;

  out.comment("Multiply.");
  SmallVector<std::string> names = {"lhs"};
  emitOperand(gemm, section, gemm.lhs, "lhs");
  for (auto [index, rhs] : llvm::enumerate(section.rhs)) {
    names.push_back(substitute("rhs$0", index));
    emitOperand(gemm, section, rhs, names.back());
  }
  out.line("RegisterSums<Tile, $0> acc = {};", section.rhs.size());

  out.line("auto copyStep = [&](u32 stage, int step) {");
  out.line("  const int k = step * $0;", config.tileK);
  std::string count = gemm.isDepthRagged()
                          ? substitute("min(depth - k, $0)", config.tileK)
                          : std::to_string(config.tileK);
  for (const std::string &name : names)
    out.line("  $0.copy<$1>(stage, k, $2);", name, gemm.plan.threads, count);
  out.line(R"(
      };
      auto multiplyStep = [&](u32 stage) {
        #pragma unroll
        for (int part = 0; part < $0; ++part) {
          u32 a[Tile::kFragsM][4];
          loadPart(a, tile, lhs, stage, part);)",
           lineBytes / 32);
  for (auto [index, rhs] : llvm::enumerate(section.rhs))
    out.line(
        "    multiplyPart<$0, $1>(acc.values, tile, a, rhs$1, stage, part);",
        getProduct(gemm, rhs), index);
  out.line(R"(
        }
      };
      runMultistage<$0, $1>(work.firstStep, work.steps, prologue, copyStep,
                    multiplyStep);)",
           config.stages, gemm.plan.stage.bytes);

  for (auto [index, rhs] : llvm::enumerate(section.rhs))
    if (std::string product = getProduct(gemm, rhs);
        product.starts_with("Widened"))
      out.line("rescale<$0, $1>(acc.values, tile);", product, index);
}

void gpufuse::emitMultistageKernel(GemmKernel &gemm) {
  SourceWriter &out = gemm.out;
  gemm.builder.include("Mma.cuh");
  gemm.builder.include("Multistage.cuh");

  out.line("const int warp = threadIdx.x / 32, barrier = 0;");
  gemm.emitTeamState();
  if (gemm.hasTeamBarriers()) {
    {
      auto once = out.guard("threadIdx.x == 0");
      gemm.emitTeamBarrierInit();
    }
    out.line("publishBarriers<$0>();", gemm.config.getClusterSize());
  }
  gemm.emitWaitForEarlierKernels();
  auto items = gemm.scheduler.forEachItem();
  gemm.scheduler.forEachSection([&](const GemmSection &section) {
    TileEpilogue epilogue(gemm, section);
    epilogue.emitBeforeProducts();
    emitProducts(gemm, section);
    epilogue.emitAfterProducts();
  });
  gemm.emitTeamExit();
}
