//===- PlanChoices.cpp - A tuned plan, as a cache stores it ---------------===//

#include "gpufuse/Compiler/PlanChoices.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include <algorithm>

namespace gpufuse {

/// In the order of CompileOptions::Fusion.
constexpr std::string_view kGoals[] = {"auto", "max", "none"};

std::string PlanChoices::str() const {
  std::string text(kGoals[static_cast<int>(fusion)]);
  for (const auto &[key, option] : choices)
    absl::StrAppend(&text, "; ", key, " -> ", option);
  return text;
}

absl::StatusOr<PlanChoices> PlanChoices::parse(std::string_view text) {
  std::vector<std::string> parts = absl::StrSplit(std::string(text), "; ");
  const auto *goal = std::ranges::find(kGoals, parts.front());
  if (goal == std::end(kGoals))
    return absl::InvalidArgumentError(
        absl::StrCat("'", parts.front(), "' is not a fusion mode"));
  PlanChoices plan{static_cast<CompileOptions::Fusion>(goal - kGoals)};
  for (const std::string &part : std::span(parts).subspan(1)) {
    size_t arrow = part.rfind(" -> ");
    if (arrow == std::string::npos)
      return absl::InvalidArgumentError(
          absl::StrCat("'", part, "' is not of the form 'KEY -> OPTION'"));
    plan.choices[part.substr(0, arrow)] = part.substr(arrow + 4);
  }
  return plan;
}

} // namespace gpufuse
