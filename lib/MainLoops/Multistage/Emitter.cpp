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
    std::string types = substitute("$0, $1", getTypeName(gemm.lhs.summary.type),
                                   getTypeName(rhs.summary.type));
    return getArchInfo(gemm.builder.getArch()).hasFp8
               ? substitute("Fp8Product<$0, $1>", types,
                            gemm.summary.isPromoted())
               : substitute("WidenedFp8Product<$0>", types);
  }
}

/// Whether it is too poorly aligned for cp.async. Its copies then ask what lies
/// beyond the tile.
static bool isRealigned(const MatrixAccess &operand) {
  return operand.summary.alignBytes < 4;
}

/// Declares the CopiedOperand `name`.
static void emitOperand(GemmKernel &gemm, const GemmSection &section,
                        const GemmProduct &product, const MatrixAccess &operand,
                        StringRef name) {
  bool isLhs = operand.free == Axis::Row;
  int extent = isLhs ? gemm.config.tileM : section.tileColumns;
  std::string available = isLhs ? "tile.rows - tile.firstRow"
                                : section.columns + " - tile.firstColumn";
  if (operand.summary.kMajor || !isRealigned(operand))
    available = (isLhs ? gemm.areRowsRagged : section.isRagged)
                    ? substitute("min($0, $1)", available, extent)
                    : std::to_string(extent);
  gemm.out.line(R"(
      const CopiedOperand<$0, $1, $2, $3, $4$5> $6()",
                getTypeName(operand.summary.type), operand.summary.kMajor,
                extent, gemm.config.tileK, operand.summary.alignBytes,
                operand.isBroadcast() ? ", 0" : "", name);
  gemm.out.line(
      "    $0, $1 + $2, $3, $4);", gemm.getStagePart(section, product, operand),
      gemm.builder.getInput(operand.source),
      parenthesize(emitIndex(operand.offset, {"work.batch", "tile.firstRow",
                                              "tile.firstColumn", "0"})),
      emitSize(*operand.offset.getStride(operand.getOuterAxis())), available);
}

static void emitProduct(GemmKernel &gemm, const GemmSection &section,
                        const GemmProduct &product) {
  SourceWriter &out = gemm.out;
  const KernelConfig &config = gemm.config;
  int lineBytes = gemm.plan.stage.getLhs().lineBytes;

  gemm.emitScale(product, "acc.values");
  SmallVector<std::string> names = {"lhs"};
  emitOperand(gemm, section, product, product.lhs, "lhs");
  for (auto [index, rhs] : llvm::enumerate(product.rhs)) {
    names.push_back(substitute("rhs$0", index));
    emitOperand(gemm, section, product, rhs, names.back());
  }

  out.line("auto copyStep = [&](u32 stage, int step) {");
  out.line("  const int k = step * $0;", config.tileK);
  for (auto [index, name] : llvm::enumerate(names)) {
    const MatrixAccess &operand = index ? product.rhs[index - 1] : product.lhs;
    out.line("  $0.copy<$1, $2>(stage, k, $3);", name, gemm.plan.threads,
             index && gemm.plan.streamsRhs,
             isRealigned(operand) ? product.depth + " - k"
             : gemm.isDepthRagged(operand)
                 ? substitute("min($0 - k, $1)", product.depth, config.tileK)
                 : std::to_string(config.tileK));
  }
  out.line(R"(
      };
      auto loadRhs = [&](u32 (&b)[4], u32 stage, int part, int j) {
        const u32 first =
            Tile::kWarpColumns * tile.getWarpN() + 16 * (j % Tile::kFragsN);)");
  for (size_t index = 0; index < product.rhs.size(); ++index)
    out.line("  if (j / Tile::kFragsN == $0)\n"
             "    rhs$0.load<false>(b, stage, first, part);",
             index);
  out.line(R"(
      };
      auto multiply = [](float *d, const u32 (&a)[4], u32 b0, u32 b1, int j) {)");
  for (auto [index, rhs] : llvm::enumerate(product.rhs))
    out.line("  if (j / Tile::kFragsN == $0)\n    $1::run(d, a, b0, b1);",
             index, getProduct(gemm, rhs));
  out.line(R"(
      };
      runMultistage<$0, $1, $2, Tile>(acc.values, tile, lhs, $3,
          prologue, copyStep, loadRhs, multiply);)",
           config.stages, gemm.plan.stage.bytes, lineBytes / 32, product.steps);

  for (auto [index, rhs] : llvm::enumerate(product.rhs))
    if (std::string policy = getProduct(gemm, rhs);
        policy.starts_with("Widened"))
      out.line("rescale<$0, $1>(acc.values, tile);", policy, index);
}

static void emitProducts(GemmKernel &gemm, const GemmSection &section) {
  gemm.out.comment("Multiply.");
  gemm.out.line("RegisterSums<Tile, $0> acc = {};",
                section.products.front().rhs.size());
  for (const GemmProduct &product : section.products) {
    auto scope = gemm.out.scope();
    emitProduct(gemm, section, product);
  }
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
