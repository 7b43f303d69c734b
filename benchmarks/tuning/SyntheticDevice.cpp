//===- SyntheticDevice.cpp - A made-up GPU to search on -------------------===//

#include "SyntheticDevice.h"

#include "gpufuse/TuningCache/Entry.h"

#include <algorithm>
#include <cmath>

namespace gpufuse {

/// A number in [-1, 1) that depends only on the arguments.
static double drawUniform(int seed, const std::string &what) {
  uint64_t hash = getStableHash(what + std::to_string(seed));
  return static_cast<double>((hash * 0x9e3779b97f4a7c15) >> 11) * 0x1p-52 - 1;
}

SyntheticDevice SyntheticDevice::draw(const Gpu &gpu, int seed) {
  auto getFactor = [&](const std::string &what) {
    return std::exp2(drawUniform(seed, what));
  };
  SyntheticDevice device(gpu);
  for (const ModelConstant &field : getModelConstants()) {
    double &value = device.constants.*field.member;
    bool isEfficiency = field.member == &ModelConstants::tensorEfficiency ||
                        field.member == &ModelConstants::dramEfficiency;
    value *= isEfficiency ? 0.9 + 0.1 * drawUniform(seed, field.name)
                          : getFactor(field.name);
  }
  device.gpu.l2Bytes = std::llround(gpu.l2Bytes * getFactor("l2") / 2);
  device.lostSms = 2 * static_cast<int>(2 + 2 * drawUniform(seed, "sms"));
  device.epilogueFactor = getFactor("epilogue");
  device.timeNoise = 0.01;
  device.counterNoise = 0.02;
  device.seed = seed;
  return device;
}

Measurement SyntheticDevice::measure(const KernelSummary &kernel,
                                     const KernelConfig &config) const {
  Demand demand = getDemand(kernel, config, gpu);
  demand.sms = std::min(demand.sms, gpu.smCount - lostSms);
  demand.epilogue.issueCycles *= epilogueFactor;
  Measurement measurement =
      predictMeasurement(CostModel(gpu, constants).estimate(demand), gpu);

  if (timeNoise == 0 && counterNoise == 0)
    return measurement;
  std::string trial = config.str() + std::to_string(kernel.bytesRead);
  measurement.timeUs *= 1 + timeNoise * drawUniform(seed, trial);
  for (const CounterField &field : getCounterFields())
    measurement.counters.*field.member *=
        1 + counterNoise * drawUniform(seed, trial + field.name);
  return measurement;
}

double SyntheticDevice::searchExhaustively(const KernelSummary &kernel) const {
  std::vector<KernelConfig> configs =
      enumerateConfigs(kernel, gpu, Breadth::Wide).value();
  // Only the few near the best are worth the cost of drawing their noise.
  SyntheticDevice quiet = *this;
  quiet.timeNoise = quiet.counterNoise = 0;
  double best = INFINITY;
  for (const KernelConfig &config : configs)
    if (quiet.measure(kernel, config).timeUs * (1 - timeNoise) < best)
      best = std::min(best, measure(kernel, config).timeUs);
  return best;
}

std::vector<KernelSummary> getSampleKernels() {
  constexpr int64_t kShapes[][3] = {{4096, 4096, 4096}, {8192, 14336, 4096},
                                    {2048, 3072, 768},  {16, 4096, 14336},
                                    {256, 7168, 2048},  {12608, 1024, 4096},
                                    {512, 512, 8192},   {16384, 1024, 256},
                                    {1000, 6144, 4096}, {64, 28672, 4096}};
  std::vector<KernelSummary> kernels;
  for (auto [m, n, k] : kShapes) {
    kernels.push_back(getPlainGemm(ElementType::BF16, m, n, k));
    if (kernels.size() % 2)
      continue;
    // An activation and a residual.
    KernelSummary &kernel = kernels.back();
    SectionSummary &section = kernel.sections.front();
    section.cost = {.arithmetic = 12, .special = 2};
    section.accesses.push_back(section.accesses.front());
    section.accesses.back().isStore = false;
    kernel.bytesRead += kernel.bytesWritten;
  }
  return kernels;
}

std::vector<double> searchOn(const SyntheticDevice &device,
                             const CostModel &model,
                             const KernelSummary &kernel, int trials,
                             bool usesCounters, Experience &experience) {
  Search search(model, kernel, listCandidates(model, kernel).value(),
                experience);
  std::vector<double> times;
  for (int trial = 0; trial < trials; ++trial) {
    size_t candidate = trial == 0 ? 0 : search.propose(1).front();
    Measurement seen =
        device.measure(kernel, search.getCandidates()[candidate].config);
    if (!usesCounters)
      seen.counters = {};
    Experience learnt = search.report({candidate, seen});
    experience.insert(experience.end(), learnt.begin(), learnt.end());
    times.push_back(search.getWinner()->measurement->timeUs);
  }
  return times;
}

} // namespace gpufuse
