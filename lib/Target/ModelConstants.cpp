//===- ModelConstants.cpp - Each card's rates -----------------------------===//

#include "gpufuse/Target/CostModel.h"
#include "gpufuse/Target/PublishedConstants.h"

namespace gpufuse {
namespace {

#define GPUFUSE_CONSTANT(name) {#name, &ModelConstants::name}
constexpr ModelConstant kConstants[] = {GPUFUSE_CONSTANT(launchUs),
                                        GPUFUSE_CONSTANT(setupUs),
                                        GPUFUSE_CONSTANT(clusterUs),
                                        GPUFUSE_CONSTANT(latencyUs),
                                        GPUFUSE_CONSTANT(splitUs),
                                        GPUFUSE_CONSTANT(tensorEfficiency),
                                        GPUFUSE_CONSTANT(throttleLoss),
                                        GPUFUSE_CONSTANT(throttleUs),
                                        GPUFUSE_CONSTANT(dramEfficiency),
                                        GPUFUSE_CONSTANT(writeCost),
                                        GPUFUSE_CONSTANT(residentShare),
                                        GPUFUSE_CONSTANT(l2BytesPerCycle),
                                        GPUFUSE_CONSTANT(portBytesPerCycle),
                                        GPUFUSE_CONSTANT(storeBytesPerCycle),
                                        GPUFUSE_CONSTANT(sharedBytesPerCycle),
                                        GPUFUSE_CONSTANT(stepCycles),
                                        GPUFUSE_CONSTANT(tileCycles),
                                        GPUFUSE_CONSTANT(overlap),
                                        GPUFUSE_CONSTANT(memoryOverlap)};
#undef GPUFUSE_CONSTANT

struct Fit {
  std::string_view gpu;
  ModelConstants constants;
};

constexpr std::initializer_list<Fit> kPublished = {
#include "FittedConstants.inc"
};
constexpr std::initializer_list<Fit> kMeasured = {
#include "MeasuredConstants.inc"
};

const Fit *findFit(std::initializer_list<Fit> fits, const Gpu &gpu) {
  for (const Fit &fit : fits)
    if (fit.gpu == gpu.name)
      return &fit;
  return nullptr;
}

} // namespace

std::span<const ModelConstant> getModelConstants() { return kConstants; }

ModelConstants getNominalConstants() {
  return {.launchUs = 1.3,
          .setupUs = 0.5,
          .clusterUs = 0.4,
          .latencyUs = 0.55,
          .splitUs = 0.7,
          .tensorEfficiency = 0.97,
          .throttleLoss = 0.15,
          .throttleUs = 200,
          .dramEfficiency = 0.9,
          .writeCost = 1.1,
          .residentShare = 0.15,
          .l2BytesPerCycle = 32,
          .portBytesPerCycle = 56,
          .storeBytesPerCycle = 32,
          .sharedBytesPerCycle = 192,
          .stepCycles = 30,
          .tileCycles = 300,
          .overlap = 4,
          .memoryOverlap = 4};
}

ModelConstants getPublishedConstants(const Gpu &gpu) {
  const Fit *fit = findFit(kPublished, gpu);
  return fit ? fit->constants : getNominalConstants();
}

CostModel::CostModel(const Gpu &gpu) : gpu(&gpu) {
  const Fit *measured = findFit(kMeasured, gpu);
  constants = measured ? measured->constants : getPublishedConstants(gpu);
}

bool CostModel::isFitted(const Gpu &gpu) {
  return findFit(kMeasured, gpu) || findFit(kPublished, gpu);
}

} // namespace gpufuse
