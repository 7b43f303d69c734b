//===- Subject.cpp - A function for the reference to evaluate -------------===//

#include "Subject.h"

#include "gpufuse/Import/Source.h"
#include "llvm/Support/SourceMgr.h"

#include <random>

namespace gpufuse::test {

HostTensor makeTensor(ElementType type, std::vector<int64_t> shape,
                      const Values &values) {
  HostTensor tensor = HostTensor::getZeros(type, std::move(shape));
  for (int64_t i = 0; i < tensor.getNumElements(); ++i)
    tensor.set(i, values[i % values.size()]);
  return tensor;
}

HostTensor makeRandom(ElementType type, std::vector<int64_t> shape, int seed) {
  HostTensor tensor = HostTensor::getZeros(type, std::move(shape));
  std::mt19937 random(seed);
  for (int64_t i = 0; i < tensor.getNumElements(); ++i)
    tensor.set(i, double(random()) * 0x1p-31 - 1);
  return tensor;
}

static mlir::MLIRContext &getContext() {
  static mlir::MLIRContext context = [] {
    mlir::DialectRegistry registry;
    registerInputDialects(registry);
    return mlir::MLIRContext(registry, mlir::MLIRContext::Threading::DISABLED);
  }();
  return context;
}

static std::vector<TensorView> getViews(const Tensors &tensors) {
  std::vector<TensorView> views;
  for (const HostTensor &tensor : tensors)
    views.push_back({tensor.type, tensor.shape, tensor.bytes.data()});
  return views;
}

template <typename T>
static T require(absl::StatusOr<T> value) {
  if (!value.ok())
    throw std::runtime_error(value.status().ToString());
  return *std::move(value);
}

Subject::Subject(const std::string &text) {
  llvm::SourceMgr sources;
  module = parseSource(llvm::MemoryBuffer::getMemBufferCopy(text, "test"),
                       sources, getContext());
  if (module)
    function = selectEntry(*module).value_or(nullptr);
  if (!function)
    throw std::runtime_error("the test's IR is invalid");
}

absl::StatusOr<std::vector<Values>>
Subject::tryToEvaluate(const Tensors &arguments) {
  return evaluateReference(function, getViews(arguments));
}

std::vector<Values> Subject::evaluate(const Tensors &arguments) {
  return require(tryToEvaluate(arguments));
}

ResultCheck Subject::check(const Tensors &arguments, const HostTensor &result,
                           const CheckOptions &options) {
  TensorView view = {result.type, result.shape, result.bytes.data()};
  return require(checkResults(function, getViews(arguments), view, options))
      .results[0];
}

} // namespace gpufuse::test
