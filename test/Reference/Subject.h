//===- Subject.h - A function for the reference to evaluate -----*- C++ -*-===//

#ifndef GPUFUSE_TEST_REFERENCE_SUBJECT_H
#define GPUFUSE_TEST_REFERENCE_SUBJECT_H

#include "gpufuse/Reference/Check.h"
#include "gpufuse/Support/HostTensor.h"
#include "mlir/IR/BuiltinOps.h"

namespace gpufuse::test {

using Values = std::vector<double>;
using Tensors = std::vector<HostTensor>;

HostTensor makeTensor(ElementType type, std::vector<int64_t> shape,
                      const Values &values);
/// Uniform in [-1, 1).
HostTensor makeRandom(ElementType type, std::vector<int64_t> shape, int seed);

class Subject {
public:
  explicit Subject(const std::string &text);

  absl::StatusOr<std::vector<Values>> tryToEvaluate(const Tensors &arguments);
  /// These two end the test on an error.
  std::vector<Values> evaluate(const Tensors &arguments = {});
  ResultCheck check(const Tensors &arguments, const HostTensor &result,
                    const CheckOptions &options = {});

private:
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp function;
};

} // namespace gpufuse::test

#endif // GPUFUSE_TEST_REFERENCE_SUBJECT_H
