//===- Figures.h - What every form of a profile shows -----------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_REPORTS_FIGURES_H
#define GPUFUSE_TUNER_REPORTS_FIGURES_H

#include "gpufuse/Tuner/Profile.h"

namespace gpufuse {

struct Figure {
  /// As JSON and Prometheus spell it.
  const char *name;
  const char *heading;
  const char *help;
  /// What a table multiplies it by, and writes after it.
  double scale;
  const char *suffix;
  Provenance PlanProfile::*source;
  /// NaN if it is not known.
  double (*get)(const ProfileRow &, const Gpu &);

  std::string format(const ProfileRow &row, const Gpu &gpu) const;
};

std::span<const Figure> getFigures();

/// One share of the time.
struct Part {
  const char *name;
  const char *label;
  /// Null for the gaps.
  double TimeBreakdown::*member;

  double getUs(const ProfileRow &row) const {
    return member ? row.parts.*member : row.gapUs;
  }
};

std::span<const Part> getParts();

/// The plan and, if there is one, the unfused plan, each with its name.
std::vector<std::pair<std::string, const PlanProfile *>>
getPlans(const Profile &profile);

/// Says what was profiled on what, and where the figures come from.
std::string getTitle(const Profile &profile);
/// The findings, a sentence each.
std::vector<std::string> getFindings(const Profile &profile);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_REPORTS_FIGURES_H
