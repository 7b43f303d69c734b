//===- GemmSpace.cpp - The configurations worth trying for a GEMM ---------===//
//
// The space is a tree. Each level chooses one knob from a short list, or takes
// the forced value, and the rules in GemmRules.cpp cut off illegal branches.
//
//===----------------------------------------------------------------------===//

#include "GemmRules.h"

#include <algorithm>
#include <numeric>

using namespace gpufuse;

namespace {
using Member = int KernelConfig::*;
using Values = std::initializer_list<int>;

class GemmSpace {
public:
  /// An `exhaustive` search also keeps what is legal but plainly slow.
  GemmSpace(const KernelSummary &kernel, const Gpu &gpu, Breadth breadth,
            const PartialConfig &forced, bool exhaustive);

  void addSchedule(Schedule schedule);

  std::vector<KernelConfig> configs;
  /// Of the candidate that came nearest to being legal.
  Violation nearest;

private:
  /// Sets the knob to each value in turn, or to its forced one.
  template <typename Range = Values, typename Next>
  void vary(Member knob, const Range &values, Next next) {
    if (std::optional<int> value = forced.lookup(knob)) {
      config.*knob = *value;
      return next();
    }
    for (int value : values) {
      config.*knob = value;
      next();
    }
  }
  bool mayPrune(Member knob) const {
    return !exhaustive && !forced.lookup(knob);
  }
  bool isLegal();

  void chooseTile();
  bool isTileWorthwhile() const;
  void chooseWarps();
  bool areWarpsWorthwhile() const;
  void chooseCluster();
  void chooseSplit();
  void chooseBuffers();
  void chooseStages();
  void chooseRaster();

  const KernelSummary &kernel;
  const Gpu &gpu;
  const PartialConfig &forced;
  bool wide, exhaustive;
  /// The narrowest tile_n that holds a whole row of every section.
  int64_t widestSection = 0;
  /// The narrowest tile_n whose partials are small beside what they reduce.
  int64_t narrowestTile = 0;
  /// What tile_n must be a multiple of, for the accumulators.
  int widthStep = 16;
  bool hasTileOperands = false, hasNarrowStores = false;
  /// Whether reductions or shuffles bound the width of a tile or a warp.
  bool isConstrained = false;

  KernelConfig config;
  GemmPlan plan;
};
} // namespace

GemmSpace::GemmSpace(const KernelSummary &kernel, const Gpu &gpu,
                     Breadth breadth, const PartialConfig &forced,
                     bool exhaustive)
    : kernel(kernel), gpu(gpu), forced(forced), wide(breadth == Breadth::Wide),
      exhaustive(exhaustive) {
  for (const SectionSummary &section : kernel.sections) {
    int accumulators = section.getNumAccumulators();
    widestSection = std::max(widestSection, section.columns * accumulators);
    int64_t reduced = std::min(32 * section.partialsOverColumns, 128);
    narrowestTile = std::max(narrowestTile,
                             std::min(reduced, section.columns) * accumulators);
    widthStep = std::lcm(widthStep, 16 * accumulators);
    SectionTraffic traffic = getTraffic(section);
    hasTileOperands |= traffic.tileOperands > 0;
    hasNarrowStores |= traffic.stagedBytes > 0;
    isConstrained |= section.columnGroup > 16 || section.rowReductions > 0;
  }
}

bool GemmSpace::isLegal() {
  Violation violation = findViolation(kernel, config, gpu.arch, plan);
  if (violation.kind > nearest.kind)
    nearest = violation;
  return !violation;
}

void GemmSpace::addSchedule(Schedule schedule) {
  config = {schedule};
  config.pdl = gpu.getArchInfo().hasDependentLaunch;
  config = forced.applyTo(config);
  int line = 128 / getByteWidth(kernel.lhs.type);
  if (!config.usesWgmma())
    return vary(&KernelConfig::tileK, {line / 2, line}, [&] { chooseTile(); });
  vary(&KernelConfig::tileK, {line}, [&] {
    vary(&KernelConfig::swap, {0, 1}, [&] {
      if (!config.swap || kernel.rows <= 128 || !mayPrune(&KernelConfig::swap))
        chooseTile();
    });
  });
}

void GemmSpace::chooseTile() {
  std::vector<int> widths;
  for (int width = widthStep; width <= kMaxTileExtent; width += widthStep)
    widths.push_back(width);
  vary(&KernelConfig::tileM, {16, 32, 64, 128, 192, 256}, [&] {
    vary(&KernelConfig::tileN, widths, [&] {
      if (isTileWorthwhile())
        chooseWarps();
    });
  });
}

bool GemmSpace::isTileWorthwhile() const {
  bool wgmma = config.usesWgmma();
  int tileM = config.tileM, tileN = config.tileN;
  // Whether tiles of 64x64 would already keep every SM busy.
  bool isLarge = kernel.batch * kernel.rows * kernel.getGemmColumns() >=
                 int64_t(4) * 64 * 64 * gpu.smCount;
  if (mayPrune(&KernelConfig::tileM)) {
    if (tileM > 64 && tileM - 64 >= kernel.rows)
      return false;
    if (config.swap && tileM > 16 && tileM / 2 >= kernel.rows)
      return false;
    if (!wgmma && (tileM == 192 || (tileM < 64 && kernel.rows > 4 * tileM)))
      return false;
  }
  if (mayPrune(&KernelConfig::tileN)) {
    if (tileN < narrowestTile)
      return false;
    if (tileN > 64 && tileN / 2 >= widestSection && !isConstrained)
      return false;
    if (isLarge && kernel.rows > 128 &&
        tileN < std::min<int64_t>(64, widestSection))
      return false;
    if (!wgmma && !isConstrained && tileN > 32 && tileN % 32 && !wide)
      return false;
  }
  return true;
}

void GemmSpace::chooseWarps() {
  auto next = [&] {
    if (areWarpsWorthwhile())
      chooseCluster();
  };
  if (config.usesWgmma())
    return vary(&KernelConfig::warps, {4, 8, 12}, next);
  vary(&KernelConfig::warps, {4, 8},
       [&] { vary(&KernelConfig::warpsN, {1, 2, 4, 8}, next); });
}

bool GemmSpace::areWarpsWorthwhile() const {
  if (config.usesWgmma())
    return config.schedule == Schedule::PingPong || config.warps > 4 ||
           config.tileM <= 64 || !mayPrune(&KernelConfig::warps);
  if (!mayPrune(&KernelConfig::warpsN) || !mayPrune(&KernelConfig::warps) ||
      isConstrained)
    return true;
  // A square share loads the fewest fragments for its products.
  int rows = config.tileM * config.warpsN / config.warps;
  int columns = config.tileN / config.warpsN;
  int skew = wide ? 4 : 2;
  return rows <= skew * columns && columns <= (rows == 16 ? 4 : skew) * rows;
}

void GemmSpace::chooseCluster() {
  const SectionSummary &first = kernel.sections.front();
  int64_t rowTiles = divideUp<int64_t>(kernel.rows, std::max(config.tileM, 1));
  int64_t columnTiles =
      divideUp<int64_t>(widestSection, std::max(config.tileN, 1));
  bool spansRow = first.rowReductions > 0 && columnTiles > 1;
  int wideN = spansRow ? std::min<int64_t>(columnTiles, 16) : 2;
  vary(&KernelConfig::clusterM, {1, 2}, [&] {
    vary(&KernelConfig::clusterN, {1, wideN}, [&] {
      bool idleM = config.clusterM > rowTiles;
      bool idleN = config.clusterN > columnTiles;
      bool both = config.clusterM > 1 && config.clusterN > 1 && !wide;
      if ((mayPrune(&KernelConfig::clusterM) && (idleM || both)) ||
          (mayPrune(&KernelConfig::clusterN) && idleN))
        return;
      // The least of everything that remains. If that is illegal, all is.
      config.splitK = config.blocksPerSm = 1;
      config.staged = config.prefetch = 0;
      config.stages = 2;
      config = forced.applyTo(config);
      if (isLegal())
        chooseSplit();
    });
  });
}

void GemmSpace::chooseSplit() {
  TileCounts tiles = countTiles(kernel, config);
  vary(&KernelConfig::splitK, {1, 2, 3, 4, 6, 8, 12, 16, 32, 64}, [&] {
    // Splitting pays only for idle SMs, and parts long enough to fill a
    // pipeline.
    int split = config.splitK;
    bool pays = tiles.total * split <= (wide ? 4 : 2) * gpu.smCount &&
                tiles.total < gpu.smCount && tiles.depthSteps >= 8 * split &&
                (wide || config.getClusterSize() == 1);
    if (split == 1 || pays || forced.lookup(&KernelConfig::splitK))
      chooseBuffers();
  });
}

void GemmSpace::chooseBuffers() {
  vary(&KernelConfig::prefetch, {0, 1}, [&] {
    if (config.prefetch && !hasTileOperands &&
        !forced.lookup(&KernelConfig::prefetch))
      return;
    vary(&KernelConfig::staged, {1, 0}, [&] {
      if (config.staged == hasNarrowStores ||
          forced.lookup(&KernelConfig::staged) ||
          (hasNarrowStores && (wide || exhaustive)))
        chooseStages();
    });
  });
}

void GemmSpace::chooseStages() {
  vary(&KernelConfig::blocksPerSm, {1, 2}, [&] {
    // Hopper's blocks fill an SM, and others share one if they can anyway.
    if (config.blocksPerSm > 1 && !forced.lookup(&KernelConfig::blocksPerSm) &&
        (config.usesWgmma() ? !wide : config.warps == 4))
      return;
    int wanted = (config.usesWgmma() ? 1 : 2) + (wide ? 2 : 0);
    int most = config.usesWgmma() ? 8 : (wide ? 6 : 4);
    vary(&KernelConfig::stages, {8, 7, 6, 5, 4, 3, 2}, [&] {
      bool isChosen = !forced.lookup(&KernelConfig::stages);
      if ((isChosen && (wanted == 0 || config.stages > most)) || !isLegal())
        return;
      if (mayPrune(&KernelConfig::stages) &&
          (plan.pieceColumns < 32 || (config.usesWgmma() && config.stages < 3)))
        return;
      if (!exhaustive && !wide && plan.safeRegisters > plan.registerLimit)
        return;
      --wanted;
      chooseRaster();
    });
  });
}

void GemmSpace::chooseRaster() {
  // One wave of blocks should cover a square of the result, which reads least.
  TileCounts tiles = countTiles(kernel, config);
  int square = 1;
  while (2 * square * square * config.tileM <= gpu.smCount * config.tileN)
    square *= 2;
  bool matters = tiles.rows > 1 && tiles.rows * tiles.columns > gpu.smCount;
  std::vector<int> bands = {matters ? square : 1};
  if (wide && matters)
    bands.insert(bands.end(), {std::max(square / 4, 1), 2 * square});
  vary(&KernelConfig::raster, bands, [&] { configs.push_back(config); });
}

absl::StatusOr<std::vector<KernelConfig>>
gpufuse::enumerateGemmConfigs(const KernelSummary &kernel, const Gpu &gpu,
                              Breadth breadth, const PartialConfig &forced) {
  Violation nearest;
  for (bool exhaustive : {false, true}) {
    GemmSpace space(kernel, gpu, breadth, forced, exhaustive);
    if (forced.schedule) {
      space.addSchedule(*forced.schedule);
    } else {
      if (!findWgmmaObstacle(kernel, gpu.arch)) {
        space.addSchedule(Schedule::Cooperative);
        space.addSchedule(Schedule::PingPong);
      }
      if (space.configs.empty() || breadth == Breadth::Wide)
        space.addSchedule(Schedule::Multistage);
    }
    if (!space.configs.empty())
      return std::move(space.configs);
    nearest = space.nearest;
  }
  std::string message = "no configuration";
  if (!forced.empty())
    message += " with " + forced.str();
  return absl::InvalidArgumentError(message + " suits this kernel on " +
                                    std::string(getName(gpu.arch)) + ": " +
                                    nearest.text);
}
