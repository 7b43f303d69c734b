//===- Check.cpp - Asking the reference -----------------------------------===//

#include "Check.h"

#include "Configurator.h"
#include "gpufuse/Dialect/Passes.h"
#include "gpufuse/Reference/Check.h"

using namespace gpufuse;
using namespace mlir;

static SmallVector<TensorView> getViews(std::span<const HostTensor> tensors) {
  SmallVector<TensorView> views;
  for (const HostTensor &tensor : tensors)
    views.push_back({tensor.type, tensor.shape, tensor.bytes.data()});
  return views;
}

absl::StatusOr<Verdict>
gpufuse::checkFunction(Source::State &source, const OwnedFunction &function,
                       std::span<const HostTensor> arguments,
                       std::span<const HostTensor> results,
                       const CompileOptions &options, int64_t workLimit) {
  Session session(source, options);
  CheckOptions checking = {options.strictNumerics, options.tf32};
  checking.fastAccum = options.fastAccum;
  if (workLimit != 0)
    checking.workLimit = workLimit;

  OwnedFunction copy = function.clone();
  if (hasKernels(copy.function)) {
    for (KernelOp kernel : copy.function.getOps<KernelOp>()) {
      checking.tf32 |= kernel.getTf32();
      checking.fastAccum |= kernel.hasFastAccum();
    }
    for (StringRef dialect : {"linalg", "math", "tensor"})
      source.context.getOrLoadDialect(dialect);
    if (failed(lowerToLinalg(copy.function)))
      return session.getError();
  }
  GPUFUSE_ASSIGN_OR_RETURN(CheckReport report,
                           checkResults(copy.function, getViews(arguments),
                                        getViews(results), checking));
  return Verdict{report.passed(), report.str(),
                 !report.passed() && !report.isWrong()};
}

absl::StatusOr<Verdict> Source::check(std::span<const HostTensor> arguments,
                                      std::span<const HostTensor> results,
                                      const CompileOptions &options,
                                      int64_t workLimit) const {
  return checkFunction(*state, state->input, arguments, results, options,
                       workLimit);
}
