//===- Answers.h - Whether a candidate's results are right ------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_ANSWERS_H
#define GPUFUSE_TUNER_ANSWERS_H

#include "gpufuse/Runtime/Program.h"
#include "gpufuse/Support/HostTensor.h"

#include <functional>

namespace gpufuse {

/// Judges programs that all compute one function.
///
/// The float64 reference is exact, but covers only samples of a large result.
/// So each result is also compared in full, and loosely, with the first that
/// passed. That finds a wrong tile wherever it is.
class AnswerChecker {
public:
  /// Gives the empty string if the results are right.
  using Reference = std::function<absl::StatusOr<std::string>(
      std::span<const HostTensor> arguments,
      std::span<const HostTensor> results, int64_t workLimit)>;

  /// `results` are those of a rig's arguments.
  absl::Status check(const Program &program, std::span<const int64_t> symbols,
                     std::vector<HostTensor> results,
                     const Reference &reference);

  /// Stops comparing with earlier results, for programs that may round in other
  /// places.
  void forgetResults() { witness.reset(); }

private:
  std::optional<std::vector<HostTensor>> arguments;
  std::optional<std::vector<HostTensor>> witness;
};

} // namespace gpufuse

#endif // GPUFUSE_TUNER_ANSWERS_H
