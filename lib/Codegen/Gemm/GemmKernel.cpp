//===- GemmKernel.cpp - What the emitters of a GEMM kernel share ----------===//

#include "Gemm/GemmKernel.h"

#include "ScalarEmitter.h"

using namespace mlir;
using namespace gpufuse;

/// Coordinates are `int`s, which may overhang the problem by a cluster of
/// tiles.
static constexpr int64_t kMaxCoordinate = (int64_t(1) << 31) - 4096;

GemmKernel::GemmKernel(KernelBuilder &builder, const KernelSummary &summary,
                       const KernelConfig &config)
    : builder(builder), out(builder.body), summary(summary), config(config),
      plan(planGemm(summary, config, builder.getArch())),
      lhs(builder.getKernel().getLhs()),
      areRowsRagged(
          !lhs.domain.row.isMultipleOf(config.tileM * config.clusterM)) {
  for (const char *header : {"Shared.cuh", "Work.cuh", "Tile.cuh"})
    builder.include(header);
  builder.launch.block[0] = plan.threads;
  builder.launch.cluster[0] = config.getClusterSize();
  builder.launch.sharedBytes = plan.shared.totalBytes;
  builder.launch.dependentLaunch = config.pdl;
  builder.minBlocksPerSm = config.blocksPerSm;

  std::vector<SectionOp> ops = builder.getKernel().getSections();
  for (SectionOp op : ops) {
    std::string suffix = ops.size() > 1 ? std::to_string(sections.size()) : "";
    GemmSection &section = sections.emplace_back(GemmSection{op, suffix});
    for (DotOp dot : op.getDots())
      section.rhs.emplace_back(dot);
    section.tileColumns = config.tileN / section.rhs.size();
    section.isRagged =
        !op.getColumns().isMultipleOf(section.tileColumns * config.clusterN);
  }
  declareTiles();
}

void GemmKernel::requireRange(const Expr &value, StringRef what) {
  Expr holds = isLess(value, kMaxCoordinate);
  if (holds.getConstant() != 1)
    builder.launch.requirements.push_back(
        {holds, substitute("fewer than $0 $1", kMaxCoordinate, what)});
}

void GemmKernel::declareTiles() {
  const Domain &domain = lhs.domain;
  requireRange(domain.row, "rows");
  requireRange(domain.depth, "terms in a sum");
  builder.addInteger("rows", domain.row);
  if (summary.hasPrologue || (isDepthRagged() && !config.usesWgmma()))
    builder.addInteger("depth", domain.depth);

  Expr columnTiles = 0;
  std::string firstTile;
  for (GemmSection &section : sections) {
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
  builder.addInteger("depthSteps", ceilDiv(domain.depth, config.tileK));
  numTiles = Expr(domain.batch) * rowTiles * columnTiles;
  numItems = floorDiv(numTiles, config.getClusterSize()) * config.splitK;
  requireRange(numTiles * config.splitK, "tiles");

  builder.declarations.line("using Work = WorkItem<$0, $1, $2, $3>;",
                            config.clusterM, config.clusterN,
                            std::max(config.raster / config.clusterM, 1),
                            config.splitK);
}

void GemmKernel::emitWork(StringRef item) {
  out.line("const Work work($0, rowTiles, columnTiles, depthSteps);", item);
}

void GemmKernel::forEachSection(
    function_ref<void(const GemmSection &)> emitArm) {
  if (sections.size() == 1)
    return emitArm(sections.front());
  auto isBefore = [](const GemmSection &section) {
    return "work.columnTile < " + section.endTile;
  };
  SourceWriter::Block branch = out.guard(isBefore(sections.front()));
  for (const GemmSection &section : sections) {
    if (&section != &sections.front())
      branch.otherwise(&section == &sections.back() ? "" : isBefore(section));
    emitArm(section);
  }
}

void GemmKernel::emitTeamBarrierInit() {
  const SharedPlan::Region &control = plan.shared.control;
  for (int team = 0; team < plan.teams; ++team) {
    int offset = control.offset + team * control.bytesPerTeam;
    if (hasPrefetch()) {
      auto warps = out.unrolledFor("warp", getEpilogueWarps());
      out.line("Mbarrier{$0u + 8 * warp}.init(1);", offset + kOperandBarriers);
    }
    if (plan.exchangesRows)
      out.line("RowExchange<$0>::init($1);", config.clusterN,
               offset + kExchangeBarriers);
  }
}

int GemmKernel::getStagingBytes() const {
  int buffers = getEpilogueWarps() * (config.usesWgmma() ? 2 : 1);
  int box = 16 * plan.pieceColumns;
  return plan.shared.staging.bytesPerTeam / buffers / box * box;
}

void GemmKernel::emitTeamState() {
  const SharedPlan &shared = plan.shared;
  const std::pair<const char *, SharedPlan::Region> regions[] = {
      {"operandsAt", shared.operands},     {"stagingAt", shared.staging},
      {"transposeAt", shared.transpose},   {"columnsAt", shared.columns},
      {"mergeAt", shared.merge},           {"partialsAt", shared.partials},
      {"statisticsAt", shared.statistics}, {"exchangeAt", shared.exchange},
      {"controlAt", shared.control}};
  for (auto [name, region] : regions) {
    if (region.bytesPerTeam == 0)
      continue;
    out.line(plan.teams == 1
                 ? "[[maybe_unused]] constexpr u32 $0 = $1;"
                 : "[[maybe_unused]] const u32 $0 = $1 + $2 * team;",
             name, region.offset, region.bytesPerTeam);
  }

  if (config.usesWgmma() && (hasStaging() || hasPrefetch())) {
    builder.include("Staging.cuh");
    builder.include("TmaEpilogue.cuh");
  }
  if (hasStaging() && config.usesWgmma()) {
    out.line("TmaStaging<$0> staging = {stagingAt + $1 * warp};",
             getStagingBytes(), 2 * getStagingBytes());
  } else if (hasStaging()) {
    builder.include("Staging.cuh");
    out.line("[[maybe_unused]] Staging staging = {stagingAt + $0 * warp};",
             getStagingBytes());
  }
  if (hasPrefetch())
    out.line(R"(
        [[maybe_unused]] const Mbarrier operandsLanded = {controlAt + $0 + 8 * warp};
        [[maybe_unused]] u32 operandsParity = 0;)",
             kOperandBarriers);
  if (plan.exchangesRows) {
    builder.include("Barrier.cuh");
    builder.include("RowExchange.cuh");
    out.line(R"(
        RowExchange<$0> exchange = {exchangeAt, controlAt + $1, Work::getBlockN(),
                                   Work::getBlockM() * $0};)",
             config.clusterN, kExchangeBarriers);
  }
}

void GemmKernel::emitTeamExit() {
  if (hasStaging() && config.usesWgmma())
    out.line("staging.drain();");
}

void GemmKernel::emitWaitForEarlierKernels() {
  if (config.pdl)
    out.line("waitForEarlierKernels();\nallowNextKernel();");
}

std::string gpufuse::emitGemmKernel(KernelBuilder &builder,
                                    const KernelSummary &summary,
                                    const KernelConfig &config) {
  builder.declarations.line("// $0", config.str());
  GemmKernel gemm(builder, summary, config);
  if (config.usesWgmma())
    emitWgmmaKernel(gemm);
  else
    emitMultistageKernel(gemm);
  ElementType type = summary.lhs.type;
  return substitute("gemm_$0_$1x$2",
                    type == ElementType::F32 ? "f32" : getTypeName(type),
                    config.tileM, config.tileN);
}
