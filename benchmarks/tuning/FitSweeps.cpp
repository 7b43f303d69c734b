//===- FitSweeps.cpp - Fit a card's constants to gpufuse's own kernels ----===//
//
//     gpufuse-fit-sweeps SWEEP.csv...
//
// Beside each sweep lies the program that it was recorded from, as SWEEP.mlir.
// Prints the card's part of lib/Target/MeasuredConstants.inc. That has no
// constants unless they would choose better than the published ones, for
// kernels that their fit has not seen.
//
//===----------------------------------------------------------------------===//

#include "PublishedTimings.h"

#include "gpufuse/Compiler/FusedPlan.h"
#include "gpufuse/Support/Files.h"
#include "gpufuse/Support/Status.h"
#include "gpufuse/Target/PublishedConstants.h"
#include "gpufuse/Tuner/Sweep.h"

#include "absl/strings/str_format.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>

using namespace gpufuse;

namespace {

constexpr int kSteps = 30;
/// Each kernel is held out of one of this many fits.
constexpr size_t kFolds = 4;
/// Fewer say too little about 20 constants.
constexpr size_t kFewestKernels = 12;

/// A timing for each configuration that was tried.
using Kernel = std::vector<Timing>;

struct Sweeps {
  absl::Status read(const std::string &path);

  const Gpu *gpu = nullptr;
  std::vector<Kernel> kernels;
};

absl::Status Sweeps::read(const std::string &path) {
  GPUFUSE_ASSIGN_OR_RETURN(std::string text, readFile(path));
  GPUFUSE_ASSIGN_OR_RETURN(auto problems, parseSweep(text, path));
  if (problems.empty())
    return absl::OkStatus();
  GPUFUSE_ASSIGN_OR_RETURN(gpu, findSweepGpu(problems.front().gpu));
  GPUFUSE_ASSIGN_OR_RETURN(
      Source source,
      Source::fromFile(std::filesystem::path(path).replace_extension("mlir")));
  GPUFUSE_ASSIGN_OR_RETURN(
      FusedPlan plan,
      FusedPlan::create(source, {.fusion = CompileOptions::Fusion::Max}, *gpu,
                        {}));

  for (const SweepProblem &problem : problems) {
    auto planned =
        std::ranges::find_if(plan.getKernels(), [&](const auto &each) {
          const KernelSummary &kernel = each.summary;
          return kernel.hasGemm() && kernel.batch * kernel.rows == problem.m &&
                 kernel.getGemmColumns() == problem.n &&
                 kernel.depth == problem.k;
        });
    // Fusion may have changed since the sweep.
    if (planned == plan.getKernels().end())
      continue;
    Kernel kernel;
    for (const SweepRow &row : problem.rows)
      if (row.measurement &&
          checkConfig(planned->summary, row.config, gpu->arch).ok())
        kernel.push_back({row.measurement->timeUs,
                          {getDemand(planned->summary, row.config, *gpu)}});
    if (!kernel.empty())
      kernels.push_back(std::move(kernel));
  }
  return absl::OkStatus();
}

/// Fits all kernels but those of the fold `heldOut`.
ModelConstants fit(const Sweeps &sweeps, size_t heldOut = kFolds) {
  std::vector<Timing> timings = getRopeTimings(*sweeps.gpu);
  for (size_t i = 0; i < sweeps.kernels.size(); ++i)
    if (i % kFolds != heldOut)
      timings.insert(timings.end(), sweeps.kernels[i].begin(),
                     sweeps.kernels[i].end());
  ModelConstants prior = getPublishedConstants(*sweeps.gpu), constants = prior;
  for (int step = 0; step < kSteps; ++step)
    constants = improve(*sweeps.gpu, constants, prior, timings);
  return constants;
}

class Score {
public:
  void add(const CostModel &model, const Kernel &kernel) {
    auto estimate = [&](const Timing &timing) {
      return model.estimate(timing.shortlist.front()).timeUs;
    };
    for (const Timing &timing : kernel)
      errors.push_back(std::abs(estimate(timing) / timing.timeUs - 1));
    logLoss += std::log(std::ranges::min(kernel, {}, estimate).timeUs /
                        std::ranges::min(kernel, {}, &Timing::timeUs).timeUs);
    ++kernels;
  }

  /// The time of the model's choice over the best that was tried.
  double getLoss() const { return std::exp(logLoss / kernels); }

  void print(const char *label) {
    std::ranges::sort(errors);
    std::cout << absl::StrFormat(
        "// %s: off by %.1f%% at the median, and chooses %.3fx the best.\n",
        label, 100 * errors[errors.size() / 2], getLoss());
  }

private:
  std::vector<double> errors;
  double logLoss = 0, kernels = 0;
};

} // namespace

int main(int argc, char **argv) {
  Sweeps sweeps;
  for (const char *path : std::span(argv + 1, argv + argc))
    if (absl::Status status = sweeps.read(path); !status.ok()) {
      std::cerr << "error: " << status.message() << "\n";
      return 1;
    }
  if (sweeps.kernels.empty()) {
    std::cerr << "usage: " << argv[0] << " SWEEP.csv...\n";
    return 1;
  }

  const Gpu &gpu = *sweeps.gpu;
  Score published, refitted;
  size_t timings = 0;
  for (size_t fold = 0; fold < kFolds; ++fold) {
    CostModel model(gpu, fit(sweeps, fold));
    for (size_t i = fold; i < sweeps.kernels.size(); i += kFolds) {
      published.add(CostModel(gpu, getPublishedConstants(gpu)),
                    sweeps.kernels[i]);
      refitted.add(model, sweeps.kernels[i]);
      timings += sweeps.kernels[i].size();
    }
  }
  std::cout << absl::StrFormat("// %s: %d timings of %d kernels.\n",
                               std::string(gpu.name), timings,
                               sweeps.kernels.size());
  published.print("Published");
  if (sweeps.kernels.size() < kFewestKernels) {
    std::cout << "// Those are too few to fit.\n";
    return 0;
  }
  refitted.print("Refitted, held out");
  if (refitted.getLoss() < published.getLoss())
    printConstants(gpu, fit(sweeps));
}
