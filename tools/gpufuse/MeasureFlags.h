//===- MeasureFlags.h - Where tune and profile get figures ------*- C++ -*-===//

#ifndef GPUFUSE_TOOLS_GPUFUSE_MEASUREFLAGS_H
#define GPUFUSE_TOOLS_GPUFUSE_MEASUREFLAGS_H

#include "Command.h"

namespace gpufuse {

/// `--device` and `--rehearse`. The simulator's clock says nothing about a GPU,
/// so with no GPU the figures are the model's, unless a rehearsal is asked for.
class MeasureFlags {
public:
  explicit MeasureFlags(Command &command);

  /// The driver that measures `gpu`. Null means the model, and says why on
  /// stderr.
  absl::StatusOr<const Driver *> open(const Gpu &gpu, int ordinal) const;
  /// Whether `open` would give a real GPU.
  bool isPresent(const Gpu &gpu, int ordinal) const {
    return device != "sim" && !rehearse && openGpu(gpu, ordinal).ok();
  }
  /// The flag that gives another process the same driver.
  std::string getFlag() const {
    return rehearse ? "--rehearse" : "--device=gpu";
  }

private:
  /// The error is NotFound if there is no such card here.
  absl::StatusOr<const Driver *> openGpu(const Gpu &gpu, int ordinal) const;

  cl::opt<std::string> device;
  cl::opt<bool> rehearse;
};

} // namespace gpufuse

#endif // GPUFUSE_TOOLS_GPUFUSE_MEASUREFLAGS_H
