//===- CApiTest.cpp - The C API, through its wrapper, on the simulator ----===//

#include "gpufuse/CAPI/Wrapper.h"
#include "gpufuse/Simulator/Extensions.h"

#include <cuda.h>
#include <gmock/gmock.h>

#include <random>
#include <thread>

using namespace gpufuse;
using testing::HasSubstr;

#define ASSERT_OK(expression)                                                  \
  do {                                                                         \
    api::Error error = (expression);                                           \
    ASSERT_FALSE(error) << error.getMessage();                                 \
  } while (false)
#define CU(call) EXPECT_EQ(call, CUDA_SUCCESS) << gpufuseSimGetFinding()

namespace {

constexpr int64_t kWidth = 64;

/// x @ w + c
constexpr std::string_view kSource = R"(
func.func @addmm(%x: tensor<?x64xf16>, %w: tensor<64x64xf16>,
                 %c: tensor<?x64xf16>) -> tensor<?x64xf16> {
  %y = linalg.matmul ins(%x, %w : tensor<?x64xf16>, tensor<64x64xf16>)
      outs(%c : tensor<?x64xf16>) -> tensor<?x64xf16>
  return %y : tensor<?x64xf16>
})";

using Values = std::vector<float>;

/// A matrix of small integers on the current device, so results are exact.
class Matrix {
public:
  explicit Matrix(int64_t rows, int64_t offset = 0, int64_t rowStride = kWidth,
                  int64_t columnStride = 1)
      : shape{rows, kWidth}, strides{rowStride, columnStride}, offset(offset),
        length(offset + rows * rowStride + kWidth * columnStride) {
    CU(cuCtxGetDevice(&device));
    CU(cuMemAlloc(&address, 2 * length));
    randomize();
  }
  Matrix(const Matrix &) = delete;
  ~Matrix() { CU(cuMemFree(address)); }

  void randomize() {
    thread_local std::minstd_rand random;
    std::vector<_Float16> memory(length);
    for (_Float16 &element : memory)
      element = static_cast<int>(random() % 7) - 3;
    CU(cuMemcpyHtoD(address, memory.data(), 2 * length));
    CU(cuCtxSynchronize());
  }

  Values read() const {
    std::vector<_Float16> memory(length);
    CU(cuCtxSynchronize());
    CU(cuMemcpyDtoH(memory.data(), address, 2 * length));
    Values values;
    for (int64_t i = 0; i < shape[0] * kWidth; ++i)
      values.push_back(
          memory[offset + i / kWidth * strides[0] + i % kWidth * strides[1]]);
    return values;
  }

  DLTensor describe() {
    return {reinterpret_cast<void *>(address),
            {kDLCUDA, device},
            /*ndim=*/2,
            {kDLFloat, 16, 1},
            shape,
            strides,
            static_cast<uint64_t>(2 * offset)};
  }

private:
  int64_t shape[2], strides[2], offset, length;
  CUdevice device = 0;
  CUdeviceptr address = 0;
};

struct Problem {
  Problem(Matrix &x, Matrix &w, Matrix &c, Matrix &y)
      : x(x), w(w), c(c), y(y),
        tensors{x.describe(), w.describe(), c.describe(), y.describe()} {}

  Values solve() const {
    Values lhs = x.read(), rhs = w.read(), sum = c.read();
    for (size_t i = 0; i < sum.size(); ++i)
      for (int64_t k = 0; k < kWidth; ++k)
        sum[i] += lhs[i - i % kWidth + k] * rhs[k * kWidth + i % kWidth];
    return sum;
  }

  Matrix &x, &w, &c, &y;
  DLTensor tensors[4];
  GpufuseCall call = {tensors, 3, tensors + 3, 1};
};

struct DenseProblem {
  int64_t rows;
  Matrix x{rows}, w{kWidth}, c{rows}, y{rows};
  Problem problem{x, w, c, y};
};

void useDevice(int device) {
  CUcontext context;
  CU(cuDevicePrimaryCtxRetain(&context, device));
  CU(cuCtxSetCurrent(context));
}

void setCapability(int capability) {
  GpufuseSimSettings settings;
  gpufuseSimGetSettings(&settings);
  settings.computeCapability = capability;
  settings.deviceCount = 2;
  CU(CUresult(gpufuseSimSetSettings(&settings)));
}

/// Each test starts with a program that has never run.
class CApiTest : public testing::Test {
protected:
  static void SetUpTestSuite() {
    GpufuseOption options[] = {{"arch", "sm_90a"}, {"dim", "s0=64"}};
    api::Program compiled;
    ASSERT_OK(compiled.compile(
        {kSource.data(), kSource.size(), "addmm.mlir", options, 2}));
    ASSERT_OK(compiled.serialize(bytes));
  }

  void SetUp() override {
    setCapability(90);
    CU(cuInit(0));
    useDevice(0);
    ASSERT_OK(program.deserialize(bytes, GPUFUSE_DRIVER_SIMULATOR));
  }

  void expectSolved(const Problem &problem) {
    Values expected = problem.solve();
    ASSERT_OK(program.run(problem.call));
    EXPECT_EQ(problem.y.read(), expected);
  }

  void expectRefused(const Problem &problem, const char *why) {
    uint64_t launches = gpufuseSimGetLaunchCount();
    api::Error error = program.run(problem.call);
    EXPECT_EQ(error.getCode(), GPUFUSE_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(error.getMessage(), HasSubstr(why));
    EXPECT_EQ(gpufuseSimGetLaunchCount(), launches);
  }

  static inline std::string bytes;
  api::Program program;
};

TEST_F(CApiTest, DescribesItsSignature) {
  GpufuseSignature signature = program.getSignature();
  ASSERT_EQ(signature.numArguments, 3u);
  ASSERT_EQ(signature.numResults, 1u);
  GpufuseTensorSpec result = signature.results[0];
  EXPECT_STREQ(result.text, "f16[s0, 64]");
  EXPECT_EQ(result.dtype.code, kDLFloat);
  EXPECT_THAT(std::vector(result.shape, result.shape + result.ndim),
              testing::ElementsAre(GPUFUSE_DYNAMIC, kWidth));

  DenseProblem dense{5};
  std::vector<int64_t> shape;
  ASSERT_OK(program.getResultShape(dense.problem.tensors, 3, 0, shape));
  EXPECT_THAT(shape, testing::ElementsAre(5, kWidth));
  EXPECT_TRUE(program.getResultShape(dense.problem.tensors, 3, 1, shape));
}

TEST_F(CApiTest, ServesEveryNumberOfRows) {
  for (int64_t rows : {0, 1, 64, 201})
    expectSolved(DenseProblem{rows}.problem);
}

TEST_F(CApiTest, StagesEachMisalignedTensor) {
  for (int odd = 0; odd < 4; ++odd) {
    Matrix x(64, odd == 0), w(64, odd == 1), c(64, odd == 2), y(64, odd == 3);
    expectSolved({x, w, c, y});
  }
}

TEST_F(CApiTest, StagesStridedTensorsInTheCallersWorkspace) {
  Matrix padded(9, 0, 107), transposed(64, 0, 1, 64), broadcast(9, 0, 0),
      spread(9, 3, 200, 2);
  Problem problem(padded, transposed, broadcast, spread);
  size_t denseBytes = 0;
  ASSERT_OK(
      program.getWorkspaceBytes(DenseProblem{9}.problem.call, denseBytes));
  ASSERT_OK(
      program.getWorkspaceBytes(problem.call, problem.call.workspaceBytes));
  EXPECT_GE(problem.call.workspaceBytes, denseBytes + 2 * kWidth * (64 + 27));

  CUdeviceptr workspace;
  CU(cuMemAlloc(&workspace, problem.call.workspaceBytes));
  problem.call.workspace = reinterpret_cast<void *>(workspace);
  expectSolved(problem);
  --problem.call.workspaceBytes;
  expectRefused(problem, "workspace");
}

TEST_F(CApiTest, ResultMayOverlapAnArgument) {
  Matrix x(64), w(64), c(64);
  // The first call, like any other, runs once on the caller's data.
  expectSolved({x, w, c, c});
  c.randomize();
  expectSolved({x, w, c, c});
  expectSolved({x, w, c, x});
  x.randomize();
  expectSolved({x, w, c, w});
}

TEST_F(CApiTest, RefusesBadTensors) {
  auto refuse = [&](const char *why, auto spoil) {
    DenseProblem dense{4};
    spoil(dense.problem.tensors, dense.problem.call);
    expectRefused(dense.problem, why);
  };
  refuse("argument 2", [](DLTensor *t, auto &) { t[2].shape[0] = 5; });
  refuse("argument 1", [](DLTensor *t, auto &) { t[1].dtype.bits = 32; });
  refuse("4 lanes", [](DLTensor *t, auto &) { t[1].dtype.lanes = 4; });
  refuse("no shape", [](DLTensor *t, auto &) { t[0].shape = nullptr; });
  refuse("cuda:1", [](DLTensor *t, auto &) { t[3].device.device_id = 1; });
  refuse("the host", [](DLTensor *t, auto &) { t[1].device = {kDLCPU, 0}; });
  refuse("overlap", [](DLTensor *t, auto &) { t[3].strides[0] = 0; });
  refuse("argument", [](auto *, GpufuseCall &c) { c.numArguments = 2; });
  refuse("is null", [](auto *, GpufuseCall &c) { c.results = nullptr; });
}

TEST_F(CApiTest, GraphReplayReadsFreshInputs) {
  Matrix x(128, /*offset=*/1), w(64), c(128), y(128);
  Problem problem(x, w, c, y);
  CUstream stream;
  CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  problem.call.stream = stream;
  CUgraph graph;

  // A first call cannot load kernels here. It leaves the capture whole.
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  api::Error cold = program.run(problem.call);
  EXPECT_EQ(cold.getCode(), GPUFUSE_ERROR_UNSUPPORTED);
  EXPECT_THAT(cold.getMessage(), HasSubstr("captur"));
  CU(cuStreamEndCapture(stream, &graph));

  ASSERT_OK(program.prepare(0));
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  ASSERT_OK(program.run(problem.call));
  CU(cuStreamEndCapture(stream, &graph));
  CUgraphExec executable;
  CU(cuGraphInstantiate(&executable, graph, 0));
  for (int replay = 0; replay < 2; ++replay) {
    x.randomize();
    CU(cuGraphLaunch(executable, stream));
    EXPECT_EQ(y.read(), problem.solve());
  }
}

TEST_F(CApiTest, FollowsTheTensorsDevice) {
  expectSolved(DenseProblem{64}.problem);
  useDevice(1);
  DenseProblem dense{64};
  useDevice(0);
  ASSERT_OK(program.run(dense.problem.call));
  CUdevice current;
  CU(cuCtxGetDevice(&current));
  EXPECT_EQ(current, 0);
  useDevice(1);
  EXPECT_EQ(dense.y.read(), dense.problem.solve());
}

TEST_F(CApiTest, RunsFromThreadsWithNoContext) {
  DenseProblem problems[] = {{3}, {64}, {70}, {130}};
  std::vector<std::thread> threads;
  for (DenseProblem &dense : problems) {
    dense.problem.call.wait = true;
    threads.emplace_back([&] { ASSERT_OK(program.run(dense.problem.call)); });
  }
  for (std::thread &thread : threads)
    thread.join();
  for (DenseProblem &dense : problems)
    EXPECT_EQ(dense.y.read(), dense.problem.solve());
}

TEST_F(CApiTest, NamesTheWrongCard) {
  setCapability(80);
  api::Error error = program.prepare(0);
  EXPECT_EQ(error.getCode(), GPUFUSE_ERROR_UNSUPPORTED);
  EXPECT_THAT(error.getMessage(), HasSubstr("sm_90a"));
}

TEST_F(CApiTest, SavesAndLoads) {
  std::string path = testing::TempDir() + std::to_string(getpid()) + ".gpf";
  ASSERT_OK(program.save(path));
  ASSERT_OK(program.load(path, GPUFUSE_DRIVER_SIMULATOR));
  std::remove(path.c_str());
  expectSolved(DenseProblem{7}.problem);
  EXPECT_EQ(program.load(path).getCode(), GPUFUSE_ERROR_NOT_FOUND);

  std::string damaged = bytes;
  damaged[damaged.size() / 2] ^= 1;
  EXPECT_EQ(program.deserialize(damaged).getCode(), GPUFUSE_ERROR_DAMAGED);
}

TEST_F(CApiTest, ReportsErrorsWithoutPrinting) {
  testing::internal::CaptureStderr();
  std::string_view bad = "func.func @f() {\n  bad\n}";
  api::Error syntax = program.compile({bad.data(), bad.size(), "bad.mlir"});
  GpufuseOption option = {"arch", "sm_1"};
  api::Error arch =
      program.compile({kSource.data(), kSource.size(), nullptr, &option, 1});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");

  EXPECT_EQ(syntax.getCode(), GPUFUSE_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(syntax.getMessage(), HasSubstr("bad.mlir:2:3"));
  EXPECT_THAT(arch.getMessage(), HasSubstr("sm_1"));
  EXPECT_STREQ(api::Program().prepare(0).getMessage(), "program is null");
}

TEST_F(CApiTest, Explains) {
  std::string report;
  ASSERT_OK(api::explain({kSource.data(), kSource.size()}, GPUFUSE_FORMAT_JSON,
                         report));
  EXPECT_THAT(report, HasSubstr("\"launches\""));
}

} // namespace
