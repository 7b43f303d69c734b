//===- PlanChoices.h - A tuned plan, as a cache stores it -------*- C++ -*-===//

#ifndef GPUFUSE_COMPILER_PLANCHOICES_H
#define GPUFUSE_COMPILER_PLANCHOICES_H

#include "gpufuse/Compiler/Options.h"

namespace gpufuse {

/// What fusion must be told to arrive at one plan.
struct PlanChoices {
  CompileOptions::Fusion fusion = CompileOptions::Fusion::Auto;
  std::map<std::string, std::string> choices;

  /// The goal, then each choice: "auto; KEY -> OPTION; KEY -> OPTION".
  std::string str() const;
  static absl::StatusOr<PlanChoices> parse(std::string_view text);

  auto operator<=>(const PlanChoices &) const = default;
};

} // namespace gpufuse

#endif // GPUFUSE_COMPILER_PLANCHOICES_H
