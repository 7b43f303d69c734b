//===- CounterGain.cpp - The search with and without counters -------------===//
//
//     gpufuse-counter-gain [DEVICES]
//
//===----------------------------------------------------------------------===//

#include "SyntheticDevice.h"

#include <cmath>
#include <cstdio>
#include <cstdlib>

using namespace gpufuse;

namespace {

constexpr int kTrials = 12;
constexpr int kTrialsShown[] = {1, 2, 3, 5, 8, 12};

struct Method {
  const char *name;
  bool usesCounters;
  bool sharesExperience;
  Experience experience;
  /// After each trial, the sum of log(found / best) over the searches.
  std::array<double, kTrials> losses = {};
};

} // namespace

int main(int argc, char **argv) {
  int devices = argc > 1 ? std::atoi(argv[1]) : 20;
  if (devices < 1) {
    std::fprintf(stderr, "usage: %s [DEVICES]\n", argv[0]);
    return 1;
  }
  Method methods[] = {{"time only, each alone", false, false},
                      {"counters, each alone", true, false},
                      {"time only, shapes shared", false, true},
                      {"counters, shapes shared", true, true}};
  CostModel model(getDefaultGpu(Arch::Sm90a));
  std::vector<KernelSummary> kernels = getSampleKernels();
  for (int seed = 0; seed < devices; ++seed) {
    SyntheticDevice device = SyntheticDevice::draw(model.getGpu(), seed);
    for (const KernelSummary &kernel : kernels) {
      double best = device.searchExhaustively(kernel);
      for (Method &method : methods) {
        if (!method.sharesExperience || &kernel == &kernels.front())
          method.experience.clear();
        std::vector<double> times =
            searchOn(device, model, kernel, kTrials, method.usesCounters,
                     method.experience);
        for (int trial = 0; trial < kTrials; ++trial)
          method.losses[trial] += std::log(times[trial] / best);
      }
    }
  }

  std::printf("Synthetic: time found over the exhaustive best, geomean of %d "
              "devices x %zu kernels\n%-25s",
              devices, kernels.size(), "trials");
  for (int trials : kTrialsShown)
    std::printf(" %6d", trials);
  for (const Method &method : methods) {
    std::printf("\n%-25s", method.name);
    for (int trials : kTrialsShown)
      std::printf(" %6.4f", std::exp(method.losses[trials - 1] / devices /
                                     kernels.size()));
  }
  std::printf("\n");
}
