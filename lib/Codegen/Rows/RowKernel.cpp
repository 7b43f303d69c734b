//===- RowKernel.cpp - Kernels with no GEMM -------------------------------===//

#include "Rows/RowKernel.h"

#include "gpufuse/Dialect/RowDomain.h"

#include <numeric>

using namespace gpufuse;
using namespace mlir;

RowKernelEmitter::RowKernelEmitter(KernelBuilder &builder,
                                   const KernelSummary &summary,
                                   const KernelConfig &config)
    : builder(builder), out(builder.body), config(config),
      section(builder.getKernel().getSections().front()),
      domain(getDomain(section)), variance(builder.getKernel()),
      layout(getRowLayout(summary, config)),
      reduces(summary.sections.front().reductionStages > 0),
      exchangeBytes(getRowExchangeBytes(summary, config)) {}

void RowKernelEmitter::emitPass(const RowPass &pass, Walk walk, bool splits) {
  // These loads are then in flight while the row's values are computed.
  bool loadsFirst = walk == Walk::Resident && !pass.loads.empty() &&
                    llvm::all_of(pass.loads, llvm::IsaPred<LoadOp>);
  if (loadsFirst) {
    out.blank();
    emitLoads(pass);
  }
  emitRowOps(pass.rowOps);
  if (pass.stores.empty() && pass.reductions.empty())
    return;

  out.comment(pass.reductions.empty() ? "Results." : "Reduce the row.");
  startReductions(pass);
  if (walk == Walk::Resident) {
    if (!loadsFirst)
      emitLoads(pass);
    emitElements(pass);
  } else {
    out.line("#pragma unroll 1");
    auto tiles = out.block(
        "for (Column first = $0; first < columns; first += $1)",
        splits ? "part * kTileN" : "0", splits ? "parts * kTileN" : "kTileN");
    out.line("tile.moveTo(first);");
    emitLoads(pass);
    emitElements(pass);
  }
  finishReductions(pass, splits);
}

RowKernelEmitter::RowPass
RowKernelEmitter::sortOps(const SectionSchedule::Pass &pass) {
  RowPass sorted;
  for (Operation *op : pass.rowOps) {
    if (auto store = dyn_cast<StoreOp>(op))
      rowStores.push_back(store);
    else if (!op->hasTrait<OpTrait::ConstantLike>())
      sorted.rowOps.push_back(op);
  }
  // A gather computes its own offset, so what only that needs is left out.
  DenseSet<Value> needed(llvm::from_range, pass.kept);
  for (Operation *op : pass.sinks) {
    if (auto store = dyn_cast<StoreOp>(op)) {
      sorted.stores.push_back(store);
      needed.insert(SectionSchedule::getInput(store));
    } else {
      sorted.reductions.push_back(op);
      needed.insert_range(op->getOperands());
    }
  }
  for (Operation *op : llvm::reverse(pass.ops)) {
    if (isa<LoadOp, GatherOp>(op)) {
      sorted.loads.insert(sorted.loads.begin(), op);
    } else if (llvm::any_of(op->getResults(), [&](Value result) {
                 return needed.contains(result);
               })) {
      sorted.elementOps.insert(sorted.elementOps.begin(), op);
      needed.insert_range(op->getOperands());
    }
  }
  held.insert_range(pass.kept);
  return sorted;
}

void RowKernelEmitter::emitPasses(Walk walk) {
  SectionSchedule schedule(section, variance,
                           walk == Walk::Resident
                               ? SectionSchedule::Keep::Everything
                               : SectionSchedule::Keep::Nothing);
  held.clear();
  rowStores.clear();
  for (auto [number, pass] : llvm::enumerate(schedule.passes))
    emitPass(sortOps(pass), walk, number == 0 && config.splitK > 1);
  emitRowStores();
}

void RowKernelEmitter::declareLayout() {
  auto isWhole = [](const Size &extent, int64_t tile) {
    return extent.isStatic() && extent.isMultipleOf(tile);
  };
  builder.declarations.line(
      R"(
    using Row = $0;
    using Column = $1;
    constexpr int kVectorM = $2, kVectorN = $3, kRepeats = $4, kTileN = $5;)",
      fitsInInt(domain.row) ? "int" : "i64",
      fitsInInt(domain.column) ? "int" : "i64", layout.vectorM, layout.vectorN,
      layout.repeats, config.tileN);
  builder.declarations.blank();
  builder.declarations.line(
      R"(
    struct Layout {
      using Row = ::Row;
      using Column = ::Column;
      static constexpr int kVectorM = ::kVectorM, kVectorN = ::kVectorN;
      static constexpr int kRepeats = ::kRepeats;
      static constexpr int kThreadsM = $0, kThreadsN = $1;
      static constexpr bool kRowsFastest = $2;
      static constexpr int kLaneBitsOfRow = $3, kWarpsPerRow = $4;
      static constexpr int kRowUnit = $5, kColumnUnit = $6;
      static constexpr bool kWholeRows = $7, kWholeColumns = $8;
    };
    using Tile = RowTile<Layout>;)",
      layout.threadsM, layout.threadsN, layout.rowsFastest,
      layout.getLaneBitsOfRow(), layout.getWarpsPerRow(),
      std::gcd(domain.row.getFactor(), layout.vectorM),
      std::gcd(domain.column.getFactor(), layout.vectorN),
      isWhole(domain.row, config.tileM),
      isWhole(domain.column,
              int64_t{layout.threadsN} * layout.vectorN * layout.repeats));
}

void RowKernelEmitter::placeBlock() {
  Expr rowTiles = ceilDiv(domain.row, config.tileM);
  Expr parts =
      reduces ? Expr(config.splitK) : ceilDiv(domain.column, config.tileN);
  // A row with no columns still has its shared results.
  if (llvm::any_of(section.getOps<StoreOp>(), [](StoreOp store) {
        return !store.getOffset().dependsOn(Axis::Column);
      }))
    parts = max(parts, 1);
  builder.launch.grid[0] = rowTiles * parts;
  builder.launch.block[0] = config.warps * kWarpSize;
  builder.launch.dependentLaunch = config.pdl;
  builder.minBlocksPerSm = 0;

  builder.addInteger("rows", domain.row, fitsInInt(domain.row) ? 32 : 64);
  builder.addInteger("columns", domain.column,
                     fitsInInt(domain.column) ? 32 : 64);
  builder.addInteger("parts", parts);
  if (exchangeBytes)
    out.line("__shared__ uint4 exchange[2][$0];",
             llvm::divideCeil(exchangeBytes, 16));
  if (layout.stagingBytes)
    out.line("__shared__ u32 staging[$0];",
             llvm::divideCeil(layout.stagingBytes, 4));
  if (rowTiles.getConstant() == 1)
    out.line("const int rowTile = 0, part = blockIdx.x;");
  else
    out.line("const int rowTile = blockIdx.x / parts, "
             "part = blockIdx.x % parts;");
  out.line("Tile tile(rows, columns, rowTile);");
  out.line("const Row m = tile.m;");
  if (!reduces)
    out.line("tile.moveTo(Column(part) * kTileN);");
  if (config.pdl)
    out.line("waitForEarlierKernels();\nallowNextKernel();");
}

void RowKernelEmitter::emit() {
  builder.include("Rows.cuh");
  declareLayout();
  placeBlock();

  if (!reduces)
    return emitPasses(Walk::Resident);
  if (config.splitK > 1 || domain.column.getFactor() > config.tileN)
    return emitPasses(Walk::Looped);
  if (domain.column.isStatic())
    return emitPasses(Walk::Resident);
  SectionSchedule looped(section, variance, SectionSchedule::Keep::Nothing);
  if (llvm::count_if(looped.passes,
                     [](auto &pass) { return !pass.sinks.empty(); }) < 2)
    return emitPasses(Walk::Looped);
  out.comment("A row that fits in registers is read only once.");
  auto fits = out.block("if (columns <= kTileN)");
  emitPasses(Walk::Resident);
  fits.otherwise();
  emitPasses(Walk::Looped);
}

std::string gpufuse::emitRowKernel(KernelBuilder &builder,
                                   const KernelSummary &summary,
                                   const KernelConfig &config) {
  applyRowDomain(builder.getKernel());
  RowKernelEmitter(builder, summary, config).emit();
  return summary.sections.front().reductionStages ? "reduce" : "map";
}
