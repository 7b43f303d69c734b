//===- TuneText.cpp - Tuning results as tables ----------------------------===//

#include "gpufuse/Support/Text.h"
#include "gpufuse/Tuner/Table.h"
#include "gpufuse/Tuner/TuneOutput.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

#include <algorithm>
#include <cmath>

namespace gpufuse {

static std::vector<std::string> formatFigures(const Performance &performance) {
  return {absl::StrFormat("%.2f", performance.timeUs),
          absl::StrFormat("%.1f", performance.flopsPerSecond / 1e12),
          performance.tensorActivity
              ? absl::StrFormat("%.0f%%", 100 * *performance.tensorActivity)
              : "-"};
}

std::string renderTable(const TuneReport &report) {
  Table table = {{"name", "gpu", "sizes", "source", "trials", "time us",
                  "TFLOP/s", "tensor activity", "choice"}};
  for (const auto &[name, entry, isReused] : report.results) {
    std::vector<std::string> &cells = table.emplace_back();
    cells = {entry.key.kind + " " + name, entry.key.gpu, entry.key.sizes,
             std::string(getName(entry.source)) + (isReused ? ", cached" : "") +
                 (entry.key.generator == kGeneratorVersion ? "" : ", stale"),
             absl::StrCat(entry.trials)};
    std::vector<std::string> before = formatFigures(entry.before);
    std::vector<std::string> after = formatFigures(entry.after);
    for (size_t i = 0; i < before.size(); ++i)
      cells.push_back(before[i] + " -> " + after[i]);
    cells.push_back(entry.choice);
  }
  std::string text = renderColumns(table, "<<<<>>>><");
  if (!report.rejections.empty())
    text += formatCount(report.rejections.size(), "candidate was",
                        "candidates were") +
            " rejected.\n";
  if (!report.whyNoCounters.empty())
    text += "No counters: " + report.whyNoCounters + ".\n";
  return text;
}

std::string renderTable(std::span<const ReplayedProblem> problems) {
  Table table = {{"gpu", "dtype", "m", "n", "k", "trials", "time us",
                  "over best", "configuration"}};
  std::vector<double> ratios;
  for (const auto &[problem, result] : problems) {
    table.push_back({problem->gpu, problem->dtype, absl::StrCat(problem->m),
                     absl::StrCat(problem->n), absl::StrCat(problem->k),
                     absl::StrCat(result.trials, "/", problem->rows.size())});
    if (!result.best) {
      table.back().emplace_back("failed");
      continue;
    }
    const SweepRow &found = problem->rows[*result.best];
    double bestUs = INFINITY;
    for (const SweepRow &row : problem->rows)
      if (row.measurement)
        bestUs = std::min(bestUs, row.measurement->timeUs);
    ratios.push_back(found.measurement->timeUs / bestUs);
    table.back().insert(table.back().end(),
                        {absl::StrFormat("%.2f", found.measurement->timeUs),
                         absl::StrFormat("%.3fx", ratios.back()),
                         found.getKnobs()});
  }
  std::string text = renderColumns(table, "<<>>>>>><");
  if (ratios.empty())
    return text;
  std::ranges::sort(ratios);
  double logSum = 0;
  for (double ratio : ratios)
    logSum += std::log(ratio);
  return text + absl::StrFormat(
                    "%s replayed. Time over the sweep's best: %.4fx geomean, "
                    "%.3fx at p95, %.2fx at worst.\n",
                    formatCount(ratios.size(), "problem", "problems"),
                    std::exp(logSum / ratios.size()),
                    ratios[ratios.size() * 95 / 100], ratios.back());
}

} // namespace gpufuse
