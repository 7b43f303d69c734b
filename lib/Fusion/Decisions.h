//===- Decisions.h - The choices that one plan makes ------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_DECISIONS_H
#define GPUFUSE_LIB_FUSION_DECISIONS_H

#include "gpufuse/Fusion/Fusion.h"
#include "llvm/ADT/StringSet.h"

namespace gpufuse::fusion {

/// The option of every decision that declines a fusion.
inline constexpr llvm::StringRef kApart = "apart";
inline constexpr llvm::StringRef kKeptApart =
    "the cost model, the tuning cache or a forced choice keeps it apart";

/// Wherever more than one strategy is legal, planning asks here and does not
/// weigh them itself. The search, the tuner and the cache then steer a plan in
/// the same way: by answering differently.
class Decisions {
public:
  explicit Decisions(const FusionChoices &choices) : choices(choices) {}

  /// The chosen option if it is among `options`, else the first.
  llvm::StringRef decide(const std::string &key,
                         llvm::ArrayRef<llvm::StringRef> options) {
    llvm::StringRef taken = options.front();
    if (auto chosen = choices.find(key); chosen != choices.end())
      if (const auto *option = llvm::find(options, chosen->second);
          option != options.end())
        taken = *option;
    if (options.size() > 1 && keys.insert(key).second)
      made.push_back({key, {options.begin(), options.end()}, taken.str()});
    return taken;
  }

  /// Whether to take `option`, which is the default if `isPreferred`.
  bool chooses(const std::string &key, llvm::StringRef option,
               llvm::StringRef otherwise, bool isPreferred = true) {
    return option == (isPreferred ? decide(key, {option, otherwise})
                                  : decide(key, {otherwise, option}));
  }

  const std::vector<FusionDecision> &getMade() const { return made; }

private:
  const FusionChoices &choices;
  llvm::StringSet<> keys;
  std::vector<FusionDecision> made;
};

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_DECISIONS_H
