//===- KernelParameters.h - The values that a kernel is passed --*- C++ -*-===//

#ifndef GPUFUSE_LIB_RUNTIME_KERNELPARAMETERS_H
#define GPUFUSE_LIB_RUNTIME_KERNELPARAMETERS_H

#include "Binding.h"
#include "Limits.h"

namespace gpufuse {

/// Evaluates a launch's parameters into the list that the driver copies.
class KernelParameters {
public:
  KernelParameters(const Binding &binding, size_t index)
      : binding(binding), index(index),
        launch(binding.getPlan().plan.launches[index]),
        values(binding.getExprBindings(index)) {}

  absl::Status evaluate();
  void **get() { return pointers; }

private:
  absl::Status add(const PointerParameter &pointer);
  absl::Status add(const IntegerParameter &integer);
  absl::Status add(const TensorMapParameter &map);
  void addWord(uint64_t word);
  absl::StatusOr<uint64_t> getAddress(const PointerParameter &pointer) const;

  const Binding &binding;
  size_t index;
  const Launch &launch;
  ExprBindings values;

  // Only what is used gets initialised.
  size_t count = 0;
  size_t numMaps = 0;
  void *pointers[kMaxParameters];
  uint64_t words[kMaxParameters];
  CUtensorMap maps[kMaxTensorMaps];
};

/// Says that `expr` has no value that suits `what` for this call.
absl::Status getRangeError(const Expr &expr, const char *what);

} // namespace gpufuse

#endif // GPUFUSE_LIB_RUNTIME_KERNELPARAMETERS_H
