//===- Harness.h - Small programs, from text to results ---------*- C++ -*-===//

#ifndef GPUFUSE_TEST_KNOWNFAULTS_HARNESS_H
#define GPUFUSE_TEST_KNOWNFAULTS_HARNESS_H

#include "gpufuse/Compiler/Compiler.h"
#include "gpufuse/Runtime/HostRun.h"
#include "gpufuse/Simulator/Extensions.h"
#include "gtest/gtest.h"

#include <functional>

namespace gpufuse::test {

using Shape = std::vector<int64_t>;
using Tensors = std::vector<HostTensor>;
/// An element, given its row and column. A vector is one row.
using Formula = std::function<double(int64_t, int64_t)>;

/// Ends the test with the error's message, if there is one.
void require(const absl::Status &status);
template <typename T>
T require(absl::StatusOr<T> value) {
  require(value.status());
  return *std::move(value);
}

HostTensor makeTensor(ElementType type, Shape shape, const Formula &formula);
Formula constant(double value);
/// Whole numbers from -2 to 2, so that products and their sums are exact.
Formula scattered(int seed);
/// The product of two formulas over `depth` terms.
Formula product(const Formula &a, const Formula &b, int64_t depth);
/// Every element is within `tolerance` of the formula, or both are NaN.
void expectElements(const HostTensor &tensor, const Formula &formula,
                    double tolerance = 0);

/// Writes a function one op at a time.
class Function {
public:
  struct Value {
    std::string name;
    Shape shape;
    std::string getType(ElementType element) const;
  };

  explicit Function(ElementType type) : type(type) {}

  Value argument(Shape shape);
  Value splat(double value, Shape shape);
  /// Multiplies matrices, or batches of them.
  Value matmul(const Value &a, const Value &b);
  /// An arith or math op, such as "arith.addf".
  Value apply(const std::string &op, const std::vector<Value> &operands);
  /// `added` are the dimensions of `shape` that `x` lacks.
  Value broadcast(const Value &x, Shape shape, Shape added);
  Value addBias(const Value &x, const Value &bias);
  Value relu(const Value &x);
  Value transpose(const Value &x, Shape permutation);
  Value reshape(const Value &x, Shape shape);
  /// The corner of a matrix that starts at its first element.
  Value slice(const Value &x, Shape shape);
  /// Reduces each row of a matrix, and spreads the result over the row again.
  Value reduceRows(const std::string &op, double identity, const Value &x);
  Value rowMean(const Value &x);
  Value layerNorm(const Value &x);

  std::string finish(const std::vector<Value> &results) const;

private:
  Value define(const std::string &op, Shape shape);
  std::string typed(const Value &x) const;
  std::string empty(Shape shape);

  ElementType type;
  std::vector<std::string> arguments;
  std::string body;
  int numValues = 0;
};

/// Runs on the simulator, as the architecture that is the test's parameter.
class KnownFault : public ::testing::TestWithParam<const char *> {
protected:
  void SetUp() override;

  /// Compiles with the fewest launches, runs, and checks with the reference.
  Tensors run(const std::string &text, const Tensors &arguments);
  std::unique_ptr<Executable> build(const std::string &text);
  std::unique_ptr<Executable> load(Program program);
  void changeSettings(const std::function<void(GpufuseSimSettings &)> &change);
  uint64_t countLaunches() const;

  const Driver *driver = nullptr;
  CompileOptions options;
};

} // namespace gpufuse::test

#endif // GPUFUSE_TEST_KNOWNFAULTS_HARNESS_H
