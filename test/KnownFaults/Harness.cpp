//===- Harness.cpp - Small programs, from text to results -----------------===//

#include "Harness.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

#include <cmath>

namespace gpufuse::test {

using absl::StrCat;
using absl::StrFormat;
using absl::StrJoin;

void require(const absl::Status &status) {
  if (!status.ok())
    throw std::runtime_error(status.ToString());
}

static int64_t getWidth(const HostTensor &tensor) {
  return tensor.shape.empty() ? 1 : tensor.shape.back();
}

HostTensor makeTensor(ElementType type, Shape shape, const Formula &formula) {
  HostTensor tensor = HostTensor::getZeros(type, std::move(shape));
  for (int64_t i = 0; i < tensor.getNumElements(); ++i)
    tensor.set(i, formula(i / getWidth(tensor), i % getWidth(tensor)));
  return tensor;
}

Formula constant(double value) {
  return [=](int64_t, int64_t) { return value; };
}

Formula scattered(int seed) {
  return [=](int64_t row, int64_t column) {
    uint64_t hash = ((row * 8209 + column) * 16 + seed) * 0x9E3779B97F4A7C15;
    return double((hash >> 40) % 5) - 2;
  };
}

Formula product(const Formula &a, const Formula &b, int64_t depth) {
  return [=](int64_t row, int64_t column) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += a(row, k) * b(k, column);
    return sum;
  };
}

void expectElements(const HostTensor &tensor, const Formula &formula,
                    double tolerance) {
  for (int64_t i = 0; i < tensor.getNumElements(); ++i) {
    int64_t row = i / getWidth(tensor), column = i % getWidth(tensor);
    double got = tensor.get(i), want = formula(row, column);
    if (!std::isnan(got) || !std::isnan(want))
      ASSERT_NEAR(got, want, tolerance) << "at " << row << ", " << column;
  }
}

//===----------------------------------------------------------------------===//
// Function
//===----------------------------------------------------------------------===//

using Value = Function::Value;

std::string Value::getType(ElementType element) const {
  return StrCat("tensor<", StrJoin(shape, "x"), shape.empty() ? "" : "x",
                std::string(getName(element)), ">");
}

std::string Function::typed(const Value &x) const {
  return StrCat(x.name, " : ", x.getType(type));
}

Value Function::define(const std::string &op, Shape shape) {
  Value result = {StrCat("%", numValues++), std::move(shape)};
  absl::StrAppend(&body, "  ", result.name, " = ", op, "\n");
  return result;
}

std::string Function::empty(Shape shape) {
  return typed(
      define("tensor.empty() : " + Value{"", shape}.getType(type), shape));
}

Value Function::argument(Shape shape) {
  Value result = {StrCat("%arg", arguments.size()), std::move(shape)};
  arguments.push_back(typed(result));
  return result;
}

Value Function::splat(double value, Shape shape) {
  // Too large for any of the types, so it is read as an infinity.
  value = std::isinf(value) ? std::copysign(1e300, value) : value;
  return define(StrFormat("arith.constant dense<%.9e> : %s", value,
                          Value{"", shape}.getType(type)),
                shape);
}

Value Function::matmul(const Value &a, const Value &b) {
  Shape shape = a.shape;
  shape.back() = b.shape.back();
  Value zero = splat(0, shape);
  return define(StrFormat("linalg.%smatmul ins(%s, %s : %s, %s) outs(%s) -> %s",
                          shape.size() == 3 ? "batch_" : "", a.name, b.name,
                          a.getType(type), b.getType(type), typed(zero),
                          zero.getType(type)),
                shape);
}

Value Function::apply(const std::string &op,
                      const std::vector<Value> &operands) {
  std::string others;
  for (size_t i = 0; i + 1 < operands.size(); ++i)
    others += operands[i].name + ", ";
  return define(StrCat(op, " ", others, typed(operands.back())),
                operands[0].shape);
}

Value Function::broadcast(const Value &x, Shape shape, Shape added) {
  return define(StrFormat("linalg.broadcast ins(%s) outs(%s) dimensions = [%s]",
                          typed(x), empty(shape), StrJoin(added, ", ")),
                shape);
}

Value Function::addBias(const Value &x, const Value &bias) {
  Shape added = bias.shape.empty() ? Shape{0, 1} : Shape{0};
  return apply("arith.addf", {x, broadcast(bias, x.shape, added)});
}

Value Function::relu(const Value &x) {
  return apply("arith.maximumf", {x, splat(0, x.shape)});
}

Value Function::transpose(const Value &x, Shape permutation) {
  Shape shape;
  for (int64_t dim : permutation)
    shape.push_back(x.shape[dim]);
  return define(
      StrFormat("linalg.transpose ins(%s) outs(%s) permutation = [%s]",
                typed(x), empty(shape), StrJoin(permutation, ", ")),
      shape);
}

Value Function::reshape(const Value &x, Shape shape) {
  std::string sizesType = StrFormat("tensor<%dxindex>", shape.size());
  Value sizes = define(StrFormat("arith.constant dense<[%s]> : %s",
                                 StrJoin(shape, ", "), sizesType),
                       {});
  return define(StrFormat("tensor.reshape %s(%s) : (%s, %s) -> %s", x.name,
                          sizes.name, x.getType(type), sizesType,
                          Value{"", shape}.getType(type)),
                shape);
}

Value Function::slice(const Value &x, Shape shape) {
  return define(
      StrFormat("tensor.extract_slice %s[0, 0] [%s] [1, 1] : %s to %s", x.name,
                StrJoin(shape, ", "), x.getType(type),
                Value{"", shape}.getType(type)),
      shape);
}

Value Function::reduceRows(const std::string &op, double identity,
                           const Value &x) {
  Value init = splat(identity, {x.shape[0]});
  Value reduced =
      define(StrFormat("linalg.reduce { %s } ins(%s) outs(%s) dimensions = [1]",
                       op, typed(x), typed(init)),
             init.shape);
  return broadcast(reduced, x.shape, {1});
}

Value Function::rowMean(const Value &x) {
  return apply("arith.divf", {reduceRows("arith.addf", 0, x),
                              splat(double(x.shape[1]), x.shape)});
}

Value Function::layerNorm(const Value &x) {
  Value centred = apply("arith.subf", {x, rowMean(x)});
  Value variance = rowMean(apply("arith.mulf", {centred, centred}));
  Value padded = apply("arith.addf", {variance, splat(0x1p-14, x.shape)});
  return apply("arith.mulf", {centred, apply("math.rsqrt", {padded})});
}

std::string Function::finish(const std::vector<Value> &results) const {
  std::vector<std::string> names, types;
  for (const Value &result : results) {
    names.push_back(result.name);
    types.push_back(result.getType(type));
  }
  return StrFormat("func.func @main(%s) -> (%s) {\n%s  return %s : %s\n}\n",
                   StrJoin(arguments, ", "), StrJoin(types, ", "), body,
                   StrJoin(names, ", "), StrJoin(types, ", "));
}

//===----------------------------------------------------------------------===//
// KnownFault
//===----------------------------------------------------------------------===//

void KnownFault::SetUp() {
  driver = require(Driver::openLibrary(GPUFUSE_SIMULATOR));
  GPUFUSE_LOOKUP(*driver, gpufuseSimClearFaults)();
  changeSettings([](GpufuseSimSettings &settings) {
    settings.computeCapability = getCapability(GetParam());
    settings.smCount = 0;
    settings.lastBlocks = 0;
    settings.progress = 0;
  });
  require(options.set("arch", GetParam()));
  require(options.set("fusion", "max"));
}

void KnownFault::changeSettings(
    const std::function<void(GpufuseSimSettings &)> &change) {
  GpufuseSimSettings settings;
  GPUFUSE_LOOKUP(*driver, gpufuseSimGetSettings)(&settings);
  change(settings);
  ASSERT_EQ(GPUFUSE_LOOKUP(*driver, gpufuseSimSetSettings)(&settings), 0);
}

uint64_t KnownFault::countLaunches() const {
  return GPUFUSE_LOOKUP(*driver, gpufuseSimGetLaunchCount)();
}

std::unique_ptr<Executable> KnownFault::load(Program program) {
  return require(Executable::create(
      std::make_shared<Program>(std::move(program)), *driver));
}

std::unique_ptr<Executable> KnownFault::build(const std::string &text) {
  return load(
      require(compile(require(Source::fromText(text, "test")), options)));
}

Tensors KnownFault::run(const std::string &text, const Tensors &arguments) {
  Tensors results = require(runFromHost(*build(text), arguments));
  Source source = require(Source::fromText(text, "test"));
  Verdict verdict = require(source.check(arguments, results, options));
  EXPECT_TRUE(verdict.passed) << verdict.text;
  return results;
}

INSTANTIATE_TEST_SUITE_P(, KnownFault, ::testing::Values("sm_90a", "sm_80"),
                         [](const auto &test) { return test.param; });

} // namespace gpufuse::test
