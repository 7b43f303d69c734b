//===- TuneOutput.h - What `tune` and `cache` print -------------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_TUNEOUTPUT_H
#define GPUFUSE_TUNER_TUNEOUTPUT_H

#include "gpufuse/Tuner/Sweep.h"
#include "gpufuse/Tuner/Tuner.h"

namespace gpufuse {

/// Each figure before and after tuning.
std::string renderTable(const TuneReport &report);
std::string renderJson(const TuneReport &report);

struct ReplayedProblem {
  const SweepProblem *problem;
  ReplayResult result;
};

/// Ends with how near the search came to the best rows.
std::string renderTable(std::span<const ReplayedProblem> problems);
std::string renderJson(std::span<const ReplayedProblem> problems);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_TUNEOUTPUT_H
