//===- LimitsTest.cpp - Faults 10 to 12 of README.md ----------------------===//

#include "Harness.h"

#include <deque>

namespace gpufuse::test {
namespace {

using enum ElementType;
using Value = Function::Value;

const Formula kA = scattered(1), kB = scattered(2), kC = scattered(3);

/// Tensors of f16 in device memory, of which a test touches only a few parts.
class Memory {
public:
  explicit Memory(const Driver &driver)
      : driver(driver), scope(require(ContextScope::enter(driver, 0))) {}

  /// The tensor starts `shift` elements into its allocation.
  TensorRef allocate(const Shape &shape, int64_t shift = 0) {
    buffers.push_back(require(
        DeviceBuffer::allocate(driver, *getByteSize(F16, shape) + shift * 2)));
    return {buffers.back().getAddress() + shift * 2, F16,
            shapes.emplace_back(shape)};
  }

  TensorRef upload(const Shape &shape, const Formula &formula,
                   int64_t shift = 0) {
    TensorRef tensor = allocate(shape, shift);
    write(tensor, 0, shape, formula);
    return tensor;
  }

  void write(TensorRef tensor, int64_t offset, const Shape &shape,
             const Formula &formula) {
    HostTensor part = makeTensor(F16, shape, formula);
    require(GPUFUSE_CU(driver, cuMemcpyHtoD, tensor.address + offset * 2,
                       part.bytes.data(), part.bytes.size()));
  }

  HostTensor read(TensorRef tensor, int64_t offset, const Shape &shape) {
    HostTensor part = HostTensor::getZeros(F16, shape);
    require(GPUFUSE_CU(driver, cuMemcpyDtoH, part.bytes.data(),
                       tensor.address + offset * 2, part.bytes.size()));
    return part;
  }

private:
  const Driver &driver;
  ContextScope scope;
  std::deque<DeviceBuffer> buffers;
  std::deque<Shape> shapes;
};

void launch(const Executable &executable, std::vector<TensorRef> arguments,
            TensorRef result) {
  require(executable.run({arguments, {&result, 1}}));
}

std::string writeMatmul(const Shape &a, const Shape &b) {
  Function f(F16);
  Value lhs = f.argument(a);
  return f.finish({f.matmul(lhs, f.argument(b))});
}

/// With 1024 SMs, the last of a persistent kernel's blocks has few tiles, and
/// the last tile among them.
void runOnlyLastBlocks(GpufuseSimSettings &settings) {
  settings.smCount = 1024;
  settings.lastBlocks = 1;
}

TEST_P(KnownFault, ResultHas2To32Elements) {
  constexpr int64_t kSide = 65536;
  options.configs = {"tile_m=128,tile_n=128"};
  auto executable = build(writeMatmul({kSide, 16}, {16, kSide}));
  changeSettings(runOnlyLastBlocks);
  Memory memory(*driver);
  TensorRef y = memory.allocate({kSide, kSide});
  launch(*executable,
         {memory.upload({kSide, 16}, kA), memory.upload({16, kSide}, kB)}, y);
  expectElements(memory.read(y, kSide * kSide - 64, {64}),
                 [](int64_t, int64_t j) {
                   return product(kA, kB, 16)(kSide - 1, kSide - 64 + j);
                 });
}

TEST_P(KnownFault, KernelWithNoGemmPasses2To32Elements) {
  constexpr int64_t kRows = (int64_t(1) << 26) + 1, kLast = (kRows - 1) * 64;
  changeSettings([](GpufuseSimSettings &settings) { settings.lastBlocks = 1; });
  Memory memory(*driver);
  TensorRef x = memory.allocate({kRows, 64}), y = memory.allocate({kRows, 64});
  memory.write(x, kLast, {64}, kA);

  Function elementwise(F16);
  Value v = elementwise.argument({kRows, 64});
  launch(*build(elementwise.finish({elementwise.apply("arith.addf", {v, v})})),
         {x}, y);
  expectElements(memory.read(y, kLast, {64}),
                 [](int64_t, int64_t j) { return 2 * kA(0, j); });

  Function rows(F16);
  launch(*build(rows.finish({rows.reduceRows("arith.maximumf", -8,
                                             rows.argument({kRows, 64}))})),
         {x}, y);
  expectElements(memory.read(y, kLast, {64}), constant(2));
}

TEST_P(KnownFault, RowStrideIs2To31) {
  constexpr int64_t kStride = int64_t(1) << 31;
  Memory memory(*driver);
  TensorRef whole = memory.allocate({2, kStride});
  for (int64_t row : {0, 1})
    memory.write(whole, row * kStride, {16},
                 [=](int64_t, int64_t k) { return kA(row, k); });
  TensorRef b = memory.upload({16, 16}, kB);

  // The view is part of the program.
  Function f(F16);
  Value view = f.slice(f.argument({2, kStride}), {2, 16});
  TensorRef y = memory.allocate({2, 16});
  launch(*build(f.finish({f.matmul(view, f.argument({16, 16}))})), {whole, b},
         y);
  expectElements(memory.read(y, 0, {2, 16}), product(kA, kB, 16));

  // The caller passes it.
  Shape shape = {2, 16}, strides = {kStride, 1};
  y = memory.allocate({2, 16});
  launch(*build(writeMatmul({2, 16}, {16, 16})),
         {{whole.address, F16, shape, strides}, b}, y);
  expectElements(memory.read(y, 0, {2, 16}), product(kA, kB, 16));
}

TEST_P(KnownFault, BatchExceedsTheGridsThirdDimension) {
  Shape shape = {65536, 16, 16};
  auto executable = build(writeMatmul(shape, shape));
  changeSettings(runOnlyLastBlocks);
  Memory memory(*driver);
  TensorRef a = memory.allocate(shape), b = memory.allocate(shape),
            y = memory.allocate(shape);
  for (TensorRef operand : {a, b})
    require(GPUFUSE_CU(*driver, cuMemsetD8Async, operand.address, 0,
                       *getByteSize(F16, shape), nullptr));
  int64_t last = (shape[0] - 1) * 16 * 16;
  memory.write(a, last, {16, 16}, kA);
  memory.write(b, last, {16, 16}, kB);
  launch(*executable, {a, b}, y);
  expectElements(memory.read(y, last, {16, 16}), product(kA, kB, 16));
}

std::string writeLinearRelu(int64_t m, int64_t k, int64_t n, Shape bias) {
  Function f(F16);
  Value a = f.argument({m, k}), b = f.argument({k, n});
  Value y = f.matmul(a, b);
  return f.finish({f.relu(f.addBias(y, f.argument(std::move(bias))))});
}

Formula getLinearRelu(int64_t depth, const Formula &bias) {
  return [=](int64_t i, int64_t j) {
    return std::max(0.0, product(kA, kB, depth)(i, j) + bias(0, j));
  };
}

TEST_P(KnownFault, EachOperandMayBeMisaligned) {
  auto executable = build(writeLinearRelu(64, 64, 64, {64}));
  for (int shifted : {-1, 0, 1, 2, 3}) {
    SCOPED_TRACE(shifted);
    Memory memory(*driver);
    TensorRef y = memory.allocate({64, 64}, shifted == 3);
    launch(*executable,
           {memory.upload({64, 64}, kA, shifted == 0),
            memory.upload({64, 64}, kB, shifted == 1),
            memory.upload({64}, kC, shifted == 2)},
           y);
    expectElements(memory.read(y, 0, {64, 64}), getLinearRelu(64, kC));
  }
}

TEST_P(KnownFault, RowsMayBeMisaligned) {
  Tensors results =
      run(writeLinearRelu(1, 107, 105, {105}),
          {makeTensor(F16, {1, 107}, kA), makeTensor(F16, {107, 105}, kB),
           makeTensor(F16, {105}, kC)});
  expectElements(results[0], getLinearRelu(107, kC));
}

TEST_P(KnownFault, NoRowsMeansNoLaunch) {
  uint64_t before = countLaunches();
  Tensors results =
      run(writeLinearRelu(0, 30, 40, {40}),
          {makeTensor(F16, {0, 30}, kA), makeTensor(F16, {30, 40}, kB),
           makeTensor(F16, {40}, kC)});
  EXPECT_EQ(results[0].shape, Shape({0, 40}));
  EXPECT_EQ(countLaunches(), before);
}

TEST_P(KnownFault, NoDepthLeavesTheBias) {
  Formula bias = [](int64_t, int64_t j) { return j == 0 ? -3 : 7; };
  Tensors results =
      run(writeLinearRelu(2, 0, 2, {2}),
          {makeTensor(F16, {2, 0}, kA), makeTensor(F16, {0, 2}, kB),
           makeTensor(F16, {2}, bias)});
  expectElements(results[0], [](int64_t, int64_t j) { return j == 0 ? 0 : 7; });
}

TEST_P(KnownFault, BiasMayBeAScalar) {
  Tensors results =
      run(writeLinearRelu(5, 16, 8, {}),
          {makeTensor(F16, {5, 16}, kA), makeTensor(F16, {16, 8}, kB),
           makeTensor(F16, {}, constant(3))});
  expectElements(results[0], getLinearRelu(16, constant(3)));
}

} // namespace
} // namespace gpufuse::test
