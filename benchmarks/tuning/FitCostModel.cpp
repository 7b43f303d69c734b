//===- FitCostModel.cpp - Fit a card's constants to published timings -----===//
//
//     gpufuse-fit-cost-model GPU TIMINGS.csv [--score]
//
// TIMINGS.csv has the columns gpu,dtype,m,n,k,time_us. The model's best time
// for each shape is fitted to that time. Prints the card's part of
// lib/Target/FittedConstants.inc. --score takes those that it holds.
//
//===----------------------------------------------------------------------===//

#include "Fit.h"
#include "gpufuse/Target/PublishedConstants.h"
#include "gpufuse/TuningCache/Entry.h"

#include "absl/strings/str_format.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>

using namespace gpufuse;

namespace {

/// The fit sees every so many of the shapes that are not held out.
constexpr size_t kFitStride = 6;
/// How many configurations of a shape stay in play between rankings.
constexpr size_t kShortlist = 6;
constexpr int kRankings = 4;
constexpr int kStepsPerRanking = 8;
struct Shape {
  KernelSummary kernel;
  Timing timing;
};

/// Whole weights are held out, with every m: a neighbouring m would give the
/// answer away.
bool isHeldOut(const KernelSummary &kernel) {
  std::string weight =
      absl::StrFormat("%dx%d", kernel.getGemmColumns(), kernel.depth);
  return getStableHash(weight) % 4 == 0;
}

std::vector<Shape> readShapes(const char *path) {
  std::ifstream file(path);
  std::vector<Shape> shapes;
  for (std::string line; std::getline(file, line);) {
    long m = 0, n = 0, k = 0;
    double timeUs = 0;
    if (std::sscanf(line.c_str(), "%*[^,],bf16,%ld,%ld,%ld,%lf", &m, &n, &k,
                    &timeUs) == 4)
      shapes.push_back({getPlainGemm(ElementType::BF16, m, n, k), {timeUs}});
  }
  return shapes;
}

void extendShortlist(const CostModel &model, Shape &shape) {
  std::vector<RankedConfig> ranking = model.rank(shape.kernel).value();
  ranking.resize(std::min(ranking.size(), kShortlist));
  shape.timing.shortlist.resize(
      std::min(shape.timing.shortlist.size(), kShortlist));
  for (const RankedConfig &ranked : ranking)
    shape.timing.shortlist.insert(
        shape.timing.shortlist.begin(),
        getDemand(shape.kernel, ranked.config, model.getGpu()));
}

ModelConstants fit(const Gpu &gpu, std::vector<Shape> shapes) {
  ModelConstants constants = getNominalConstants();
  for (int ranking = 0; ranking < kRankings; ++ranking) {
    std::vector<Timing> timings;
    for (Shape &shape : shapes) {
      extendShortlist(CostModel(gpu, constants), shape);
      timings.push_back(shape.timing);
    }
    for (int step = 0; step < kStepsPerRanking; ++step)
      constants = improve(gpu, constants, getNominalConstants(), timings);
  }
  return constants;
}

void printErrors(const CostModel &model, const char *label,
                 const std::vector<Shape> &shapes) {
  std::vector<double> errors;
  for (const Shape &shape : shapes) {
    RankedConfig best = model.findBest(shape.kernel).value();
    errors.push_back(std::abs(best.timeUs / shape.timing.timeUs - 1));
  }
  std::ranges::sort(errors);
  std::cout << absl::StrFormat(
      "// %d %s shapes: off by %.1f%% at the median and %.1f%% at p90.\n",
      errors.size(), label, 100 * errors[errors.size() / 2],
      100 * errors[errors.size() * 9 / 10]);
}

} // namespace

int main(int argc, char **argv) {
  bool scoresOnly = argc == 4 && std::string_view(argv[3]) == "--score";
  if (argc != 3 && !scoresOnly) {
    std::cerr << "usage: " << argv[0] << " GPU TIMINGS.csv [--score]\n";
    return 1;
  }
  absl::StatusOr<const Gpu *> gpu = findGpu(argv[1]);
  if (!gpu.ok()) {
    std::cerr << "error: " << gpu.status().message() << "\n";
    return 1;
  }
  std::vector<Shape> fitted, heldOut;
  size_t seen = 0;
  for (Shape &shape : readShapes(argv[2])) {
    if (isHeldOut(shape.kernel))
      heldOut.push_back(std::move(shape));
    else if (seen++ % kFitStride == 0)
      fitted.push_back(std::move(shape));
  }
  if (fitted.empty() || heldOut.empty()) {
    std::cerr << "error: '" << argv[2] << "' has too few bf16 timings\n";
    return 1;
  }
  CostModel model(**gpu, scoresOnly ? getPublishedConstants(**gpu)
                                    : fit(**gpu, fitted));
  printErrors(model, "fitted", fitted);
  printErrors(model, "held-out", heldOut);
  printConstants(**gpu, model.getConstants());
}
