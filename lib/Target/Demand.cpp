//===- Demand.cpp - What a launch asks of the GPU -------------------------===//

#include "gpufuse/Target/Demand.h"

#include "gpufuse/Target/GemmPlan.h"
#include "gpufuse/Target/Legality.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gpufuse {
namespace {

/// An SM issues four warps' instructions a cycle, and evaluates 16 special
/// functions.
constexpr double kSchedulers = 4;
constexpr double kLanes = kSchedulers * kWarpSize;
constexpr double kSpecialLanes = 16;
constexpr double kVectorBytes = 16;
constexpr double kSectorBytes = 32;
/// What a warp spends in each step on barriers, descriptors and branches.
constexpr double kLoopInstructions = 48;
/// The 16-bit FLOP a cycle that mma.sync can feed. Hopper and Blackwell reach
/// their peak only through other instructions.
constexpr double kMmaSyncFlopsPerCycle = 2560;
/// The share of L2 that keeps data from one wave to the next. Each half of the
/// cache holds its own copy of what both halves read.
constexpr double kReusableL2Share = 0.6;

double ceilDiv(double a, double b) { return std::ceil(a / b); }

double getScalarCycles(const ScalarCost &cost) {
  return std::max((cost.arithmetic + cost.special) / kLanes,
                  cost.special / kSpecialLanes);
}

/// The instructions that an element adds to the section's reductions.
double getReductionCost(const SectionSummary &section) {
  return section.groupReductions + section.rowReductions +
         section.partialsOverColumns + section.partialsOverAll +
         2.0 * (section.partialsOverRows + section.shuffles);
}

//===----------------------------------------------------------------------===//
// Kernels with a GEMM
//===----------------------------------------------------------------------===//

class GemmCounter {
public:
  GemmCounter(const KernelSummary &kernel, const KernelConfig &config,
              const BlockDesign &block, const Gpu &gpu)
      : kernel(kernel), config(config), block(block), gpu(gpu),
        tiles(countTiles(kernel, config)), width(getByteWidth(kernel.lhs.type)),
        tileM(config.tileM), tileN(config.tileN), tileK(config.tileK),
        liveRows(std::max<double>(kernel.rows, 1) /
                 std::max<double>(tiles.rows, 1)),
        liveColumns(std::max<double>(kernel.getGemmColumns(), 1) /
                    std::max<double>(tiles.columns, 1)) {}

  Demand count() const;

private:
  /// One f32 product takes three of TF32.
  double getProducts() const {
    return kernel.lhs.type == ElementType::F32 && !kernel.tf32 ? 3 : 1;
  }
  int getTileWarps() const {
    return config.schedule == Schedule::PingPong ? 4 : config.warps;
  }
  double getFragmentElements() const;
  double getCopyInstructions() const;
  Demand::Step countStep() const;
  Demand::Epilogue countEpilogue() const;
  void addAccess(const AccessSummary &access, double share, double accumulators,
                 Demand::Epilogue &epilogue) const;
  void countPartials(Demand &demand) const;
  double countRereadBytes(double concurrentTiles, double keptBytes) const;

  const KernelSummary &kernel;
  const KernelConfig &config;
  const BlockDesign &block;
  const Gpu &gpu;
  TileCounts tiles;
  double width, tileM, tileN, tileK;
  /// What an average tile holds of the matrices. The rest is padding.
  double liveRows, liveColumns;
};

/// The elements that one step reads from shared memory. Each group of warps
/// reads all that its part of the tile needs.
double GemmCounter::getFragmentElements() const {
  if (block.usesWgmma) {
    // Each wgmma multiplies 64 rows by the whole of the other operand.
    auto [rows, columns] =
        config.swap ? std::pair(tileN, tileM) : std::pair(tileM, tileN);
    return (rows + ceilDiv(rows, 64) * columns) * tileK;
  }
  double warpsN = config.warpsN;
  return (tileM * warpsN + tileN * config.warps / warpsN) * tileK;
}

/// The instructions, counted once a warp, that bring in one stage.
double GemmCounter::getCopyInstructions() const {
  if (block.usesTma)
    return 0;
  auto countCopies = [&](double extent, const OperandSummary &operand) {
    // cp.async moves at least four bytes. Less takes a load and a store.
    double each = operand.alignBytes < 4 ? 6 : 3;
    return each * extent * tileK * width / operand.alignBytes / kWarpSize;
  };
  return countCopies(tileM, kernel.lhs) +
         countCopies(tileN, kernel.sections.front().rhs.front());
}

Demand::Step GemmCounter::countStep() const {
  Demand::Step step;
  double flops = 2 * tileM * tileN * tileK * getProducts();
  step.tensorCycles = flops / gpu.getTensorFlopsPerCycle(kernel.lhs.type);
  step.loadBytes = (liveRows + liveColumns) * tileK * width;
  double fragments = getFragmentElements();
  step.sharedBytes = (fragments + (tileM + tileN) * tileK) * width;

  double instructions = getCopyInstructions();
  if (!block.usesWgmma) {
    // An mma takes 16 x 8 x 32 bytes, and an ldmatrix 16 bytes a lane.
    instructions += flops * width / (2 * 16 * 8 * 32) +
                    fragments * width / (kVectorBytes * kWarpSize);
    bool widensFp8 = width == 1 && !gpu.getArchInfo().hasFp8;
    double conversions = getProducts() > 1 ? 3 : widensFp8 ? 1 : 0;
    instructions += conversions * fragments / kWarpSize;
  }
  step.issueCycles = instructions / kSchedulers;
  if (kernel.hasPrologue)
    step.issueCycles += tileM * tileK * config.warpsN *
                        (getScalarCycles(kernel.prologueCost) + 1 / kLanes);
  if (block.usesWgmma && width == 1)
    step.promotionCycles = tileM * tileN / kLanes;
  step.issueSlots = step.issueCycles + step.promotionCycles +
                    kLoopInstructions * getTileWarps() / kSchedulers;
  if (!block.usesWgmma)
    step.issueCycles =
        std::max(step.issueCycles, step.tensorCycles * gpu.tensorFlopsPerCycle /
                                       kMmaSyncFlopsPerCycle);
  return step;
}

/// `share` is the part of all tiles that belongs to the access's section.
void GemmCounter::addAccess(const AccessSummary &access, double share,
                            double accumulators,
                            Demand::Epilogue &epilogue) const {
  double elements = share * tileM * tileN / accumulators;
  if (!access.isFullTile()) {
    // A column's value comes from shared memory, once for two rows.
    epilogue.issueCycles += access.variesByColumn * 0.25 * elements / kLanes;
    return;
  }
  double elementBytes = getByteWidth(access.type);
  double bytes = share * liveRows * liveColumns / accumulators * elementBytes;
  bool isVector = access.vectorAlongColumns * elementBytes >= kVectorBytes;
  bool isPair = access.vectorAlongColumns >= 2;
  if (isVector && elementBytes <= 2 &&
      (access.isStore ? config.staged : config.prefetch)) {
    epilogue.issueCycles += 0.25 * elements / kLanes;
    epilogue.storeBytes += access.isStore * bytes;
    return;
  }
  // Four lanes cover eight columns, which fill a sector only if they are f32.
  double run = (isPair ? 8 : 4) * elementBytes;
  double moved = bytes * std::max(1.0, kSectorBytes / run);
  epilogue.issueCycles += (isPair ? 1 : 2) * elements / kLanes;
  (access.isStore ? epilogue.storeBytes : epilogue.loadBytes) += moved;
  // A thread has registers for about 32 values on their way.
  if (!access.isStore)
    epilogue.roundTrips += elements / (32.0 * getTileWarps() * kWarpSize);
}

/// The average over the tiles of all sections.
Demand::Epilogue GemmCounter::countEpilogue() const {
  Demand::Epilogue epilogue{.warps = getTileWarps()};
  double allColumns = std::max<double>(kernel.getGemmColumns(), 1);
  for (const SectionSummary &section : kernel.sections) {
    double accumulators = section.getNumAccumulators();
    double share = section.columns * accumulators / allColumns;
    ScalarCost cost = section.cost;
    cost.arithmetic += getReductionCost(section) + 2.0 * config.swap;
    epilogue.issueCycles +=
        share * tileM * tileN / accumulators * getScalarCycles(cost);
    for (const AccessSummary &access : section.accesses)
      addAccess(access, share, accumulators, epilogue);

    // An exchange through shared memory takes a fraction of a trip to DRAM.
    double exchange = config.clusterN > 1 && section.rowReductions ? 0.5 : 0.1;
    epilogue.roundTrips += share * (section.reductionStages * exchange +
                                    (section.combines > 0 ? 0.5 : 0));
  }
  return epilogue;
}

void GemmCounter::countPartials(Demand &demand) const {
  // A partial is one or two floats.
  constexpr double kPartialBytes = 6;
  for (const SectionSummary &section : kernel.sections) {
    double across =
        ceilDiv(section.columns * section.getNumAccumulators(), tileN);
    double down = tiles.rows;
    demand.partialBytes += kPartialBytes * kernel.batch *
                           (section.partialsOverColumns * across * kernel.rows +
                            section.partialsOverRows * down * section.columns);
    demand.partialsPerSlot = std::max({demand.partialsPerSlot,
                                       section.partialsOverColumns ? across : 0,
                                       section.partialsOverRows ? down : 0});
  }
}

/// What DRAM sends again because L2 did not keep it. The tiles of a wave move
/// along k together, so they share their loads. Waves go along a band of rows:
/// each needs the band's part of A again, and each band needs all of B again.
double GemmCounter::countRereadBytes(double concurrentTiles,
                                     double keptBytes) const {
  double rowTiles = std::max<double>(tiles.rows, 1);
  double columnTiles = std::max<double>(tiles.columns, 1);
  double band =
      std::min<double>(std::max(config.raster, config.clusterM), rowTiles);
  double waveColumns = std::clamp(concurrentTiles / band, 1.0, columnTiles);
  double waveRows = std::clamp(concurrentTiles / waveColumns, band, rowTiles);

  double lhsPanel = liveRows * kernel.depth * width;
  double rhsPanel = liveColumns * kernel.depth * width;
  auto getMissRate = [&](double bytesBetweenUses) {
    double ratio = bytesBetweenUses / keptBytes;
    double power = ratio * ratio * ratio * ratio;
    return power / (1 + power);
  };
  double lhs = rowTiles * lhsPanel * (columnTiles / waveColumns - 1) *
               getMissRate(waveRows * lhsPanel + waveColumns * rhsPanel);
  double rhs = columnTiles * rhsPanel * (rowTiles / waveRows - 1) *
               getMissRate(waveRows * lhsPanel + columnTiles * rhsPanel);
  return kernel.batch * (lhs + rhs);
}

Demand GemmCounter::count() const {
  Demand demand;
  demand.tiles = tiles.total;
  demand.sms = std::max(1, gpu.getUsableSms(config.getClusterSize()));
  demand.blocksPerSm = std::max(1, getBlocksPerSm(gpu.arch, block.resources));
  demand.warpsPerBlock = block.resources.threads / kWarpSize;
  demand.mainLoopWarps = getTileWarps();
  demand.persistent = block.usesTma;
  demand.alternates = config.schedule == Schedule::PingPong;
  demand.clustered = config.getClusterSize() > 1;
  demand.steps = tiles.depthSteps;
  demand.stages = config.stages;
  demand.heldStages = block.usesWgmma ? 2 : 1.5;
  demand.step = countStep();
  demand.epilogue = countEpilogue();
  countPartials(demand);
  demand.splitK = config.splitK;
  demand.splitBytes = config.splitK > 1 ? tileM * tileN * sizeof(float) : 0;

  demand.usefulTensorCycles = kernel.getFlops() * getProducts() /
                              gpu.getTensorFlopsPerCycle(kernel.lhs.type);
  double stepBytes =
      (liveRows / block.lhsSlices + liveColumns / block.rhsSlices) * tileK *
      width;
  demand.l2Bytes =
      tiles.total * (tiles.depthSteps * stepBytes + 2 * demand.splitBytes) +
      kernel.bytesWritten;
  double concurrentTiles =
      1.0 * demand.sms * demand.blocksPerSm / config.splitK;
  double keptBytes = kReusableL2Share * gpu.l2Bytes;
  double reread = countRereadBytes(concurrentTiles, keptBytes);
  demand.dramBytesRead = kernel.bytesRead + reread;
  demand.dramBytesAtRisk =
      countRereadBytes(concurrentTiles, keptBytes / 2) - reread;
  return demand;
}

//===----------------------------------------------------------------------===//
// Kernels with none
//===----------------------------------------------------------------------===//

Demand countRows(const KernelSummary &kernel, const KernelConfig &config,
                 const Gpu &gpu) {
  const SectionSummary &section = kernel.sections.front();
  double rows = 1.0 * kernel.batch * kernel.rows;
  double columns = std::max<double>(section.columns, 1);
  bool reduces = section.rowReductions > 0 || section.hasFold;
  double columnTiles = reduces ? config.splitK : ceilDiv(columns, config.tileN);
  double trips = ceilDiv(columns / columnTiles, config.tileN);
  double blocks = ceilDiv(rows, config.tileM) * columnTiles;

  ScalarCost cost = section.cost;
  cost.arithmetic += getReductionCost(section);
  bool storesElements = false;
  for (const AccessSummary &access : section.accesses) {
    if (!access.variesByColumn)
      continue;
    storesElements |= access.isStore;
    cost.arithmetic +=
        3.0 / std::max(access.vectorAlongColumns, access.vectorAlongRows);
  }
  // A row that the registers cannot hold is read again after each reduction.
  double passes =
      trips > 1 ? std::max(section.reductionStages + storesElements, 1) : 1;

  Demand demand;
  BlockResources resources = getResources(kernel, config, gpu.arch);
  demand.tiles = static_cast<int64_t>(blocks);
  demand.sms = gpu.smCount;
  demand.blocksPerSm = std::max(1, getBlocksPerSm(gpu.arch, resources));
  demand.warpsPerBlock = std::max(1, resources.threads / kWarpSize);
  demand.splitK = config.splitK;
  double share = 1 / std::max(blocks, 1.0);
  demand.epilogue = {.issueCycles = share * rows * columns *
                                    getScalarCycles(cost) * (1 + passes) / 2,
                     .loadBytes = share * passes * kernel.bytesRead,
                     .storeBytes = share * kernel.bytesWritten,
                     .roundTrips = trips * passes + (section.combines > 0),
                     .warps = demand.warpsPerBlock};
  demand.l2Bytes = passes * kernel.bytesRead + kernel.bytesWritten;
  // The second pass finds in L2 what the resident blocks read in the first.
  double resident = share * kernel.bytesRead *
                    std::min(blocks, 1.0 * demand.sms * demand.blocksPerSm);
  bool isKept = resident < kReusableL2Share * gpu.l2Bytes;
  demand.dramBytesRead = (isKept ? 1 : passes) * kernel.bytesRead;
  return demand;
}

Demand addTotals(Demand demand, const KernelSummary &kernel,
                 const KernelConfig &config) {
  demand.dependentLaunch = config.pdl;
  demand.dramBytesWritten = kernel.bytesWritten;
  demand.distinctBytes = 1.0 * kernel.bytesRead + kernel.bytesWritten;
  return demand;
}

} // namespace

Demand getDemand(const KernelSummary &kernel, const KernelConfig &config,
                 const BlockDesign &block, const Gpu &gpu) {
  return addTotals(GemmCounter(kernel, config, block, gpu).count(), kernel,
                   config);
}

Demand getDemand(const KernelSummary &kernel, const KernelConfig &config,
                 const Gpu &gpu) {
  if (!kernel.hasGemm())
    return addTotals(countRows(kernel, config, gpu), kernel, config);
  GemmPlan plan = planGemm(kernel, config, gpu.arch);
  BlockDesign block{.resources = getResources(kernel, config, gpu.arch),
                    .usesWgmma = config.usesWgmma(),
                    .usesTma = config.usesWgmma(),
                    .lhsSlices = plan.lhsSlices,
                    .rhsSlices = plan.rhsSlices};
  Demand demand = getDemand(kernel, config, block, gpu);
  // A persistent grid has only the blocks that the configuration asks for.
  if (demand.persistent)
    demand.blocksPerSm = std::min(demand.blocksPerSm, config.blocksPerSm);
  return demand;
}

KernelSummary getPlainGemm(ElementType type, int64_t m, int64_t n, int64_t k) {
  int width = getByteWidth(type);
  ElementType resultType = width == 1 ? ElementType::BF16 : type;
  int resultWidth = getByteWidth(resultType);
  int align = static_cast<int>(std::gcd<int64_t>(k * width, 16));
  OperandSummary operand{
      .type = type, .alignBytes = align, .fitsTma = align == 16};
  AccessSummary store{.type = resultType,
                      .isStore = true,
                      .variesByRow = true,
                      .variesByColumn = true,
                      .vectorAlongColumns = static_cast<int>(
                          std::gcd<int64_t>(n, 16 / resultWidth))};
  return {.rows = m,
          .depth = k,
          .lhs = operand,
          .sections = {{.columns = n,
                        .rhs = {operand},
                        .cost = {.arithmetic = 0.5},
                        .accesses = {store}}},
          .bytesRead = (m + n) * k * width,
          .bytesWritten = m * n * resultWidth};
}

} // namespace gpufuse
