//===- TileScheduler.cpp - Which tiles a block computes -------------------===//

#include "Gemm/TileScheduler.h"

using namespace mlir;
using namespace gpufuse;

/// Coordinates are `int`s, which may overhang the problem by a cluster of
/// tiles.
static constexpr int64_t kMaxCoordinate = (int64_t(1) << 31) - 4096;

void TileScheduler::requireRange(const Expr &value, StringRef what) {
  Expr holds = isLess(value, kMaxCoordinate);
  if (holds.getConstant() != 1)
    builder.launch.requirements.push_back(
        {holds, substitute("fewer than $0 $1", kMaxCoordinate, what)});
}

Expr TileScheduler::numberSteps(MutableArrayRef<GemmProduct> products,
                                int tileK, bool needsDepth) {
  Expr end = 0;
  std::string start = "0";
  for (auto [index, product] : llvm::enumerate(products)) {
    Size depth = product.lhs.domain.depth;
    if (needsDepth)
      product.depth = builder.addInteger(
          index == 0 ? "depth" : substitute("depth$0", index), depth);
    end = end + ceilDiv(depth, tileK);
    if (products.size() == 1) {
      product.steps = "work.steps";
      break;
    }
    std::string name =
        builder.addInteger(substitute("endOfProduct$0", index), end);
    product.steps = substitute("work.steps.within($0, $1)",
                               std::exchange(start, name), name);
  }
  return end;
}

TileScheduler::TileScheduler(KernelBuilder &builder, const KernelConfig &config,
                             const Domain &domain,
                             MutableArrayRef<GemmSection> sections)
    : builder(builder), sections(sections) {
  const LoopCapabilities &loop = getMainLoop(config.schedule).capabilities;
  isPersistent = loop.isPersistent;
  requireRange(domain.row, "rows");
  Expr terms = 0;
  for (const GemmProduct &product : sections.front().products)
    terms = terms + product.lhs.domain.depth;
  requireRange(terms, "terms in a sum");
  builder.addInteger("rows", domain.row);
  bool needsDepth =
      !loop.usesTma || sections.front().products.front().lhs.decode;
  for (const GemmSection &section : sections)
    for (const MatrixAccess &rhs : section.products.front().rhs)
      needsDepth |= rhs.decode != nullptr;

  Expr columnTiles = 0, depthSteps = 0;
  std::string firstTile;
  for (GemmSection &section : sections) {
    depthSteps = numberSteps(section.products, config.tileK, needsDepth);
    Size columns = section.op.getColumns();
    requireRange(columns, "columns");
    section.columns = builder.addInteger("columns" + section.suffix, columns);
    section.firstColumn =
        firstTile.empty()
            ? substitute("work.columnTile * $0", section.tileColumns)
            : substitute("(work.columnTile - $0) * $1", firstTile,
                         section.tileColumns);
    columnTiles = columnTiles + roundUp(ceilDiv(columns, section.tileColumns),
                                        config.clusterN);
    firstTile = section.endTile = builder.addInteger(
        &section == &sections.back() ? "columnTiles"
                                     : "endOfSection" + section.suffix,
        columnTiles);
  }
  Expr rowTiles = roundUp(ceilDiv(domain.row, config.tileM), config.clusterM);
  builder.addInteger("rowTiles", rowTiles);
  builder.addInteger("depthSteps", depthSteps);
  numTiles = Expr(domain.batch) * rowTiles * columnTiles;
  Expr items = floorDiv(numTiles, config.getClusterSize()) * config.splitK;
  requireRange(numTiles * config.splitK, "tiles");

  builder.launch.cluster[0] = config.getClusterSize();
  builder.launch.grid[0] =
      (isPersistent ? min(items, Expr::getMaxActiveClusters()) : items) *
      config.getClusterSize();

  builder.include("Work.cuh");
  builder.declarations.line("using Cluster = BlockCluster<$0, $1>;",
                            config.clusterM, config.clusterN);
  builder.declarations.line(
      "using Scheduler = RectangleScheduler<Cluster, $0, $1, $2>;",
      config.tileM, std::max(config.raster / config.clusterM, 1),
      config.splitK);
  if (isPersistent)
    builder.addInteger("items", items);
}

std::string TileScheduler::hasItem(StringRef item) const {
  return substitute("$0 < items", item);
}

std::string TileScheduler::countSteps(StringRef item) const {
  return substitute("Scheduler::countSteps($0, depthSteps)", item);
}

SourceWriter::Block TileScheduler::forEachItem(int teams) {
  SourceWriter &out = builder.body;
  out.line(isPersistent ? "#pragma unroll 1"
                        : "const u32 item = Cluster::getNumber();");
  SourceWriter::Block items =
      isPersistent
          ? out.block("for (u32 item = Cluster::getNumber()$0; $1; item += "
                      "$2clusters)",
                      teams > 1 ? " + team * clusters" : "", hasItem("item"),
                      teams > 1 ? substitute("$0 * ", teams) : "")
          : out.guard("");
  out.line("const WorkItem work = Scheduler::locate(item, rows, rowTiles, "
           "columnTiles, depthSteps);");
  return items;
}

void TileScheduler::forEachSection(
    function_ref<void(const GemmSection &)> emitArm) {
  if (sections.size() == 1)
    return emitArm(sections.front());
  auto isBefore = [](const GemmSection &section) {
    return "work.columnTile < " + section.endTile;
  };
  SourceWriter::Block branch = builder.body.guard(isBefore(sections.front()));
  for (const GemmSection &section : sections) {
    if (&section != &sections.front())
      branch.otherwise(&section == &sections.back() ? "" : isBefore(section));
    emitArm(section);
  }
}
