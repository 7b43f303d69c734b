//===- SweepFuzzer.cpp - Fuzzing replay files -----------------------------===//

#include "Fuzzer.h"
#include "gpufuse/Tuner/Sweep.h"

void gpufuse::test::fuzz(std::string_view input) {
  absl::StatusOr<std::vector<SweepProblem>> problems =
      parseSweep(input, "fuzz");
  if (!problems.ok())
    return;
  writeSweep(*problems);
  for (const SweepProblem &problem : *problems) {
    findSweepGpu(problem.gpu).IgnoreError();
    summarize(problem).IgnoreError();
  }
}
