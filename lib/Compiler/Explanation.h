//===- Explanation.h - What `gpufuse explain` prints ------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_COMPILER_EXPLANATION_H
#define GPUFUSE_LIB_COMPILER_EXPLANATION_H

#include "gpufuse/Compiler/FusedPlan.h"

namespace gpufuse {

struct Explanation {
  struct Kernel {
    PlannedKernel planned;
    LaunchInfo info;
    std::string entry;
  };
  struct Totals {
    int64_t launches = 0;
    /// What the kernels read and write, each counting its own.
    int64_t bytes = 0;
    double modelledUs = 0;
  };

  std::string function;
  Signature signature;
  const Gpu *gpu = nullptr;
  std::vector<int64_t> symbols;
  std::vector<Kernel> kernels;
  std::vector<FusionChoice> choices;
  std::vector<FusionNote> leftAlone;
  int64_t workspaceBytes = 0;
  Totals totals;
  /// Under `--fusion none`, if that is another plan.
  std::optional<Totals> unfused;
};

std::string printText(const Explanation &explanation);
std::string printJson(const Explanation &explanation);

} // namespace gpufuse

#endif // GPUFUSE_LIB_COMPILER_EXPLANATION_H
