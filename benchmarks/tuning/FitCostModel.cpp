//===- FitCostModel.cpp - Fit a card's constants to published timings -----===//
//
//     gpufuse-fit-cost-model GPU TIMINGS.csv [--score]
//
// TIMINGS.csv has the columns gpu,dtype,m,n,k,time_us. The model's best time
// for each shape is fitted to that time. Prints the card's part of
// lib/Target/FittedConstants.inc. --score takes the constants that are built
// in.
//
//===----------------------------------------------------------------------===//

#include "gpufuse/Target/CostModel.h"
#include "gpufuse/Target/Demand.h"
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
/// Errors beyond this count in proportion, not squared.
constexpr double kOutlierError = 0.05;

using Vector = std::vector<double>;

struct Shape {
  KernelSummary kernel;
  double timeUs = 0;
  std::vector<Demand> shortlist;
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
      shapes.push_back({getPlainGemm(ElementType::BF16, m, n, k), timeUs});
  }
  return shapes;
}

void extendShortlist(const CostModel &model, Shape &shape) {
  std::vector<RankedConfig> ranking = model.rank(shape.kernel).value();
  ranking.resize(std::min(ranking.size(), kShortlist));
  shape.shortlist.resize(std::min(shape.shortlist.size(), kShortlist));
  for (const RankedConfig &ranked : ranking)
    shape.shortlist.insert(
        shape.shortlist.begin(),
        getDemand(shape.kernel, ranked.config, model.getGpu()));
}

/// How firmly a constant is held near its nominal value, against the mean loss.
/// An efficiency cannot stray far and keep its meaning.
double getPriorWeight(const ModelConstant &field) {
  return std::string_view(field.name).ends_with("Efficiency") ? 3e-2 : 3e-4;
}

/// Solves a positive definite system.
Vector solve(std::vector<Vector> matrix, Vector target) {
  size_t size = target.size();
  for (size_t pivot = 0; pivot < size; ++pivot) {
    for (size_t row = 0; row < size; ++row) {
      if (row == pivot)
        continue;
      double factor = matrix[row][pivot] / matrix[pivot][pivot];
      for (size_t column = 0; column < size; ++column)
        matrix[row][column] -= factor * matrix[pivot][column];
      target[row] -= factor * target[pivot];
    }
  }
  for (size_t row = 0; row < size; ++row)
    target[row] /= matrix[row][row];
  return target;
}

/// One damped Gauss-Newton step on the logarithms of the constants, with the
/// weights of a Huber loss.
ModelConstants improve(const Gpu &gpu, ModelConstants constants,
                       const std::vector<Shape> &shapes) {
  constexpr double kNudge = 1e-3, kDamping = 3e-4, kLongestStep = 0.3;
  std::span<const ModelConstant> fields = getModelConstants();
  size_t size = fields.size();
  std::vector<CostModel> nudged;
  std::vector<Vector> normal(size, Vector(size));
  Vector descent(size);
  for (size_t i = 0; i < size; ++i) {
    ModelConstants changed = constants;
    changed.*fields[i].member *= std::exp(kNudge);
    nudged.emplace_back(gpu, changed);
    double prior = getPriorWeight(fields[i]);
    normal[i][i] = prior + kDamping;
    descent[i] = prior * std::log(getNominalConstants().*fields[i].member /
                                  constants.*fields[i].member);
  }

  CostModel model(gpu, constants);
  for (const Shape &shape : shapes) {
    const Demand &best = *std::ranges::min_element(
        shape.shortlist, {},
        [&](const Demand &demand) { return model.estimate(demand).timeUs; });
    double timeUs = model.estimate(best).timeUs;
    double error = std::log(timeUs / shape.timeUs);
    double weight =
        std::min(1.0, kOutlierError / std::abs(error)) / shapes.size();
    Vector slopes;
    for (const CostModel &other : nudged)
      slopes.push_back(std::log(other.estimate(best).timeUs / timeUs) / kNudge);
    for (size_t i = 0; i < size; ++i) {
      descent[i] -= weight * slopes[i] * error;
      for (size_t j = 0; j < size; ++j)
        normal[i][j] += weight * slopes[i] * slopes[j];
    }
  }
  Vector step = solve(std::move(normal), std::move(descent));
  for (size_t i = 0; i < size; ++i)
    constants.*fields[i].member *=
        std::exp(std::clamp(step[i], -kLongestStep, kLongestStep));

  return constants;
}

ModelConstants fit(const Gpu &gpu, std::vector<Shape> shapes) {
  ModelConstants constants = getNominalConstants();
  for (int ranking = 0; ranking < kRankings; ++ranking) {
    for (Shape &shape : shapes)
      extendShortlist(CostModel(gpu, constants), shape);
    for (int step = 0; step < kStepsPerRanking; ++step)
      constants = improve(gpu, constants, shapes);
  }
  return constants;
}

void printConstants(const Gpu &gpu, const ModelConstants &constants) {
  std::cout << "{\"" << gpu.name << "\",\n";
  const char *opening = " {";
  for (const ModelConstant &field : getModelConstants())
    std::cout << absl::StrFormat("%s.%s = %.4g",
                                 std::exchange(opening, ",\n  "), field.name,
                                 constants.*field.member);
  std::cout << "}},\n";
}

void printErrors(const CostModel &model, const char *label,
                 const std::vector<Shape> &shapes) {
  Vector errors;
  for (const Shape &shape : shapes) {
    RankedConfig best = model.findBest(shape.kernel).value();
    errors.push_back(std::abs(best.timeUs / shape.timeUs - 1));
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
  CostModel model =
      scoresOnly ? CostModel(**gpu) : CostModel(**gpu, fit(**gpu, fitted));
  printErrors(model, "fitted", fitted);
  printErrors(model, "held-out", heldOut);
  printConstants(**gpu, model.getConstants());
}
