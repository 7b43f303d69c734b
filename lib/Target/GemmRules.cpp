//===- GemmRules.cpp - The rules that a GEMM's configuration obeys --------===//
//
// Each check returns the rule that is broken, or null. The texts are constants,
// because a search breaks rules by the thousand.
//
//===----------------------------------------------------------------------===//

#include "GemmRules.h"

#include <algorithm>
#include <bit>

using namespace gpufuse;

static bool isWithin(int value, int low, int high) {
  return value >= low && value <= high;
}

static const char *checkCommonKnobs(const KernelConfig &config, Arch arch) {
  const ArchInfo &info = getArchInfo(arch);
  if (config.schedule == Schedule::Rows)
    return "a kernel with a GEMM cannot take the rows schedule";
  if (!isWithin(config.tileM, 16, kMaxTileExtent) || config.tileM % 16 ||
      !isWithin(config.tileN, 16, kMaxTileExtent) || config.tileN % 16)
    return "tile_m and tile_n must be multiples of 16, up to 256";
  if (!isWithin(config.stages, 2, 16))
    return "stages must be from 2 to 16";
  if (!isWithin(config.splitK, 1, 64))
    return "split_k must be from 1 to 64";
  if (config.raster < 1)
    return "raster must be at least 1";
  if (!isWithin(config.blocksPerSm, 1, 4))
    return "blocks_per_sm must be from 1 to 4";
  for (int value : {config.swap, config.staged, config.prefetch, config.pdl})
    if (!isWithin(value, 0, 1))
      return "swap, staged, prefetch and pdl must be 0 or 1";
  if (config.pdl && !info.hasDependentLaunch)
    return "pdl needs sm_90a or later";
  if (config.clusterM < 1 || config.clusterN < 1 ||
      config.getClusterSize() > info.maxClusterSize)
    return "a cluster has 1 to 8 blocks, and only 1 before sm_90a";
  return nullptr;
}

static const char *checkMultistageKnobs(const KernelConfig &config,
                                        int depthBytes) {
  if (config.swap || config.prefetch || config.clusterM > 1)
    return "swap, prefetch and cluster_m need a wgmma schedule";
  if (depthBytes != 64 && depthBytes != 128)
    return "the multistage loop needs a tile_k of 64 or 128 bytes";
  if (config.warps != 4 && config.warps != 8 && config.warps != 16)
    return "the multistage loop takes 4, 8 or 16 warps";
  if (config.warpsN < 1 || config.warps % config.warpsN)
    return "warps_n must divide warps";
  if (config.tileM % (16 * config.warps / config.warpsN))
    return "each warp needs a multiple of 16 rows";
  return nullptr;
}

static const char *checkWgmmaKnobs(const KernelConfig &config, int depthBytes) {
  bool pingPong = config.schedule == Schedule::PingPong;
  if (depthBytes != 128)
    return "a wgmma schedule needs a tile_k of 128 bytes";
  if (config.warpsN != 1)
    return "warps_n needs the multistage schedule";
  if (config.blocksPerSm > 2)
    return "a wgmma schedule takes 1 or 2 blocks_per_sm";
  if (pingPong && config.warps != 8)
    return "pingpong takes 8 warps";
  if (!isWithin(config.warps, 4, 16) || config.warps % 4)
    return "cooperative takes 4, 8, 12 or 16 warps";
  if (config.prefetch && config.splitK > 1)
    return "prefetch cannot go with split_k, under which most blocks run no "
           "epilogue";
  if (!config.swap)
    return config.tileM % (pingPong ? 64 : 16 * config.warps)
               ? "each warpgroup needs a multiple of 64 rows, unless swap is "
                 "set"
               : nullptr;
  if (!pingPong && config.warps != 4)
    return "swap takes one warpgroup for a tile: pingpong, or 4 warps";
  if (config.tileM > 64 || !std::has_single_bit(unsigned(config.tileM)) ||
      config.tileN % 64)
    return "swap needs a tile_m of 16, 32 or 64, and a multiple of 64 for "
           "tile_n";
  return nullptr;
}

static const char *checkKnobs(const KernelSummary &kernel,
                              const KernelConfig &config, Arch arch) {
  int depthBytes = config.tileK * getByteWidth(kernel.lhs.type);
  if (const char *rule = checkCommonKnobs(config, arch))
    return rule;
  if (const char *rule = config.usesWgmma()
                             ? checkWgmmaKnobs(config, depthBytes)
                             : checkMultistageKnobs(config, depthBytes))
    return rule;
  if (!dividesAmongWarps(kernel, config, config.warpsN))
    return "each warp needs a multiple of 16 columns of each accumulator";
  return nullptr;
}

static const char *findWgmmaObstacle(const OperandSummary &operand) {
  if (!operand.fitsTma)
    return "TMA needs operands whose strides and offsets are multiples of 16 "
           "bytes";
  if (!operand.kMajor && getByteWidth(operand.type) != 2)
    return "wgmma takes f32 and fp8 operands only if they are contiguous in k";
  return nullptr;
}

const char *gpufuse::findWgmmaObstacle(const KernelSummary &kernel, Arch arch) {
  if (!getArchInfo(arch).hasWgmma)
    return "cooperative and pingpong need sm_90a";
  if (kernel.lhs.type == ElementType::F32 && !kernel.tf32)
    return "wgmma takes an f32 GEMM only under --tf32";
  if (const char *rule = ::findWgmmaObstacle(kernel.lhs))
    return rule;
  for (const SectionSummary &section : kernel.sections) {
    for (const OperandSummary &rhs : section.rhs) {
      if (const char *rule = ::findWgmmaObstacle(rhs))
        return rule;
      if (rhs.kMajor != section.rhs[0].kMajor ||
          rhs.type != section.rhs[0].type)
        return "wgmma needs a section's right operands to share a type and a "
               "layout";
    }
  }
  return nullptr;
}

static const char *checkOperands(const KernelSummary &kernel,
                                 const KernelConfig &config, Arch arch) {
  if (config.usesWgmma())
    if (const char *rule = findWgmmaObstacle(kernel, arch))
      return rule;
  if (config.splitK > 1 && !kernel.dynamicDepth &&
      config.splitK > divideUp<int64_t>(kernel.depth, config.tileK))
    return "each part of split_k needs at least one step of tile_k";
  return nullptr;
}

static const char *checkEpilogue(const KernelSummary &kernel,
                                 const KernelConfig &config) {
  if (!keepsGroupsInWarps(kernel, config, config.warpsN))
    return "a warp's columns must hold whole groups of each reduction and "
           "shuffle";
  bool exchanges = false;
  for (const SectionSummary &section : kernel.sections) {
    int columns = getTileColumns(section, config);
    if (!section.rowReductions || section.columns <= columns)
      continue;
    exchanges = true;
    if (kernel.sections.size() > 1)
      return "with several sections, a reduced row must fit in one tile";
    if (config.clusterN != divideUp<int64_t>(section.columns, columns))
      return "a reduced row must fit in one tile, or span exactly cluster_n";
    if (config.splitK > 1)
      return "split_k cannot go with a row reduction across a cluster";
  }
  if (!config.usesWgmma() && config.clusterN > 1 && !exchanges)
    return "the multistage loop uses clusters only for row reductions";
  return nullptr;
}

Violation gpufuse::findViolation(const KernelSummary &kernel,
                                 const KernelConfig &config, Arch arch,
                                 GemmPlan &plan) {
  if (const char *rule = checkKnobs(kernel, config, arch))
    return {Violation::Kind::Knobs, rule};
  if (const char *rule = checkOperands(kernel, config, arch))
    return {Violation::Kind::Operands, rule};
  if (const char *rule = checkEpilogue(kernel, config))
    return {Violation::Kind::Epilogue, rule};
  plan = planGemm(kernel, config, arch);
  if (plan.threads * config.blocksPerSm > getArchInfo(arch).maxThreadsPerSm)
    return {Violation::Kind::Registers,
            "an SM cannot hold the threads of blocks_per_sm blocks"};
  // ptxas wants one wgmma and 26 more to fit before any registers are moved.
  int oneProduct = (config.swap ? config.tileM : config.tileN) / 2 + 26;
  if (plan.neededRegisters > plan.registerLimit ||
      (config.usesWgmma() &&
       oneProduct > getLaunchRegisters(plan.threads * config.blocksPerSm)))
    return {Violation::Kind::Registers,
            "the accumulators do not fit in the registers"};
  if (plan.shared.totalBytes > getSharedBudget(arch, config.blocksPerSm))
    return {
        Violation::Kind::Memory,
        "the stages and the epilogue's buffers do not fit in shared memory"};
  return {};
}
