//===- ExecutableTest.cpp - Calls on the simulator ------------------------===//

#include "../Support/StatusMatchers.h"
#include "gpufuse/Compiler/Compiler.h"
#include "gpufuse/Runtime/HostRun.h"
#include "gpufuse/Simulator/Extensions.h"

#include <thread>

using namespace gpufuse;
using namespace gpufuse::test;

static constexpr int64_t kRows = 5, kWidth = 256;
using Extents = std::vector<int64_t>;

namespace {

/// An MLP with a constant, a temporary, and the scratch and counters of a split
/// sum. Every way of calling it must give the bits of a plain call.
class Calls : public testing::Test {
protected:
  static void SetUpTestSuite() {
    CompileOptions options = {.dims = {{"s0", kRows}},
                              .configs = {"0:split_k=2"}};
    ASSERT_TRUE(isOk(options.set("arch", "sm_80,sm_90a")));
    Source source = Source::fromFile(GPUFUSE_INPUTS "/mlp.mlir").value();
    program = std::make_shared<Program>(compile(source, options).value());
    arguments = drawArguments(program->signature, Extents{kRows}, 1,
                              program->test.distributions)
                    .value();
    setCard(90);
    auto executable = Executable::create(program, driver()).value();
    std::vector<HostTensor> results =
        runFromHost(*executable, arguments).value();
    Verdict verdict = source.check(arguments, results, options).value();
    ASSERT_TRUE(verdict.passed) << verdict.text;
    expected = results[0].bytes;
  }

  void SetUp() override {
    setCard(90);
    ASSERT_EQ(driver().cuStreamCreate(&call.stream, CU_STREAM_NON_BLOCKING),
              CUDA_SUCCESS);
    call.arguments = inputs;
    call.results = {&output, 1};
  }
  void TearDown() override { driver().cuStreamDestroy(call.stream); }

  static const Driver &driver() {
    return *Driver::open(DeviceKind::Simulator).value();
  }
  static void setCard(int capability) {
    GpufuseSimSettings settings;
    GPUFUSE_LOOKUP(driver(), gpufuseSimGetSettings)(&settings);
    settings.computeCapability = capability;
    settings.deviceCount = 2;
    GPUFUSE_LOOKUP(driver(), gpufuseSimSetSettings)(&settings);
  }
  static uint64_t countLaunches() {
    return GPUFUSE_LOOKUP(driver(), gpufuseSimGetLaunchCount)();
  }
  static std::string read(uint64_t address, size_t size = expected.size()) {
    std::string bytes(size, '\0');
    EXPECT_EQ(driver().cuCtxSynchronize(), CUDA_SUCCESS);
    EXPECT_EQ(driver().cuMemcpyDtoH(bytes.data(), address, size), CUDA_SUCCESS);
    return bytes;
  }
  uint64_t upload(const std::string &bytes) {
    return buffers.emplace_back(DeviceBuffer::upload(driver(), bytes).value())
        .getAddress();
  }
  void giveWorkspace() {
    call.workspaceBytes = executable->getWorkspaceBytes(call).value();
    call.workspace = upload(std::string(call.workspaceBytes, '\xA5'));
  }
  /// Captures the call, and gives its status.
  absl::Status capture(CUgraph *graph) {
    EXPECT_EQ(driver().cuStreamBeginCapture(call.stream,
                                            CU_STREAM_CAPTURE_MODE_GLOBAL),
              CUDA_SUCCESS);
    absl::Status status = executable->run(call);
    EXPECT_EQ(driver().cuStreamEndCapture(call.stream, graph), CUDA_SUCCESS);
    return status;
  }
  /// Replays twice, with the result and any workspace of ours poisoned.
  void expectReplays(CUgraph graph) {
    CUgraphExec instance;
    ASSERT_EQ(driver().cuGraphInstantiate(&instance, graph, 0), CUDA_SUCCESS);
    for (int replay = 0; replay < 2; ++replay) {
      driver().cuMemsetD8Async(output.address, 0xFF, expected.size(),
                               call.stream);
      if (call.workspace)
        driver().cuMemsetD8Async(call.workspace, 0xFF, call.workspaceBytes,
                                 call.stream);
      EXPECT_TRUE(
          isOk(GPUFUSE_CU(driver(), cuGraphLaunch, instance, call.stream)));
      EXPECT_EQ(read(output.address), expected);
    }
    driver().cuGraphExecDestroy(instance);
    driver().cuGraphDestroy(graph);
  }

  static inline std::shared_ptr<Program> program;
  static inline std::vector<HostTensor> arguments;
  static inline std::string expected;

  DeviceTensors tensors =
      DeviceTensors::upload(driver(), 0, program->signature, arguments).value();
  std::vector<DeviceBuffer> buffers;
  std::unique_ptr<Executable> executable =
      Executable::create(program, driver()).value();
  Call call = tensors.getCall();
  std::vector<TensorRef> inputs = {call.arguments.begin(),
                                   call.arguments.end()};
  TensorRef output = call.results[0];
};

} // namespace

TEST_F(Calls, EachMisalignedTensorIsStaged) {
  size_t plain = executable->getWorkspaceBytes(call).value();
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i].address = upload("  " + arguments[i].bytes) + 2;
  output.address = upload("  " + expected + "  ") + 2;
  driver().cuMemsetD8Async(output.address, 0, expected.size(), call.stream);
  giveWorkspace();
  EXPECT_EQ(call.workspaceBytes, plain + 2 * 2560 + 2 * 4096);
  ASSERT_TRUE(isOk(executable->run(call)));
  EXPECT_EQ(read(output.address - 2, expected.size() + 4),
            "  " + expected + "  ");
}

TEST_F(Calls, StridedTensorsAreStaged) {
  // The input is column-major with its rows reversed. The result has a pitch.
  std::string transposed(expected.size(), '\0'), pitched;
  for (int64_t row = 0; row < kRows; ++row) {
    for (int64_t column = 0; column < kWidth; ++column)
      transposed.replace(2 * (column * kRows + kRows - 1 - row), 2,
                         arguments[0].bytes, 2 * (row * kWidth + column), 2);
    pitched += expected.substr(2 * row * kWidth, 2 * kWidth) + "......";
  }
  Extents inputStrides = {-1, kRows}, outputStrides = {kWidth + 3, 1};
  inputs[0].address = upload(transposed) + 2 * (kRows - 1);
  inputs[0].strides = inputStrides;
  output.address = upload(std::string(pitched.size(), '.'));
  output.strides = outputStrides;
  ASSERT_TRUE(isOk(executable->run(call)));
  EXPECT_EQ(read(output.address, pitched.size()), pitched);
}

TEST_F(Calls, AResultMayReplaceAnArgument) {
  output.address = inputs[0].address;
  ASSERT_TRUE(isOk(executable->run(call)));
  EXPECT_EQ(read(output.address), expected);
}

TEST_F(Calls, BadCallsLaunchNothing) {
  giveWorkspace();
  uint64_t before = countLaunches();
  auto runWith = [&](auto &field, auto value) {
    auto old = std::exchange(field, value);
    absl::Status status = executable->run(call);
    field = old;
    return status;
  };
  Extents shape = {kRows + 1, kWidth}, broadcast = {0, 1},
          huge = {INT64_MAX / 2, 1};
  EXPECT_TRUE(failsWith(runWith(inputs[1].type, ElementType::BF16),
                        "argument 1 is bf16[256, 8]"));
  EXPECT_TRUE(
      failsWith(runWith(output.shape, shape), "result 0 is f16[6, 256]"));
  EXPECT_TRUE(failsWith(runWith(call.arguments, call.arguments.first(2)),
                        "has 3 arguments, but the call has 2"));
  EXPECT_TRUE(failsWith(runWith(inputs[2].address, 0),
                        "argument 2 has a null address"));
  EXPECT_TRUE(failsWith(runWith(output.address, output.address + 1),
                        "not aligned to its 2-byte elements"));
  EXPECT_TRUE(failsWith(runWith(output.strides, broadcast),
                        "make its elements overlap"));
  EXPECT_TRUE(
      failsWith(runWith(inputs[0].strides, huge), "leaves the address space"));
  EXPECT_TRUE(failsWith(runWith(call.workspaceBytes, 16),
                        "the workspace has 16 bytes"));
  EXPECT_TRUE(failsWith(runWith(call.workspace, call.workspace + 16),
                        "not aligned to 256"));
  EXPECT_TRUE(failsWith(runWith(call.workspace, output.address),
                        "the workspace overlaps"));
  EXPECT_TRUE(failsWith(runWith(call.device, 7), "there is no device 7"));
  EXPECT_EQ(countLaunches(), before);
}

TEST_F(Calls, NoRowsLaunchNothing) {
  Extents shape = {0, kWidth};
  inputs[0] = output = {0, ElementType::F16, shape};
  uint64_t before = countLaunches();
  EXPECT_TRUE(isOk(executable->run(call)));
  EXPECT_EQ(countLaunches(), before);
}

TEST_F(Calls, ASplitSumReplaysOnPoisonedWorkspace) {
  const Launch &split = executable->prepare(0).value()->plans[0].launches[0];
  ASSERT_NE(split.description.counterBytes.getConstant(), 0);
  giveWorkspace();
  CUgraph graph;
  ASSERT_TRUE(isOk(capture(&graph)));
  expectReplays(graph);
}

TEST_F(Calls, ASplitSumNeedsNoMemsetWhileCountersLast) {
  auto countNodes = [&] {
    CUgraph graph;
    size_t count = 0;
    EXPECT_TRUE(isOk(capture(&graph)));
    GPUFUSE_LOOKUP(driver(), cuGraphGetNodes)(graph, nullptr, &count);
    expectReplays(graph);
    return count;
  };
  size_t launches = executable->prepare(0).value()->plans[0].launches.size();
  giveWorkspace();
  uint64_t first = call.workspace;
  EXPECT_EQ(countNodes(), launches);

  for (int other = 0; other < 200; ++other) {
    giveWorkspace();
    CUgraph graph;
    ASSERT_TRUE(isOk(capture(&graph)));
    driver().cuGraphDestroy(graph);
  }
  EXPECT_EQ(countNodes(), launches + 1);
  call.workspace = first;
  EXPECT_EQ(countNodes(), launches);
}

TEST_F(Calls, CountersOfAnInterruptedRunAreNotUsedAgain) {
  giveWorkspace();
  auto setStopFlag = GPUFUSE_LOOKUP(driver(), gpufuseSimSetStopFlag);
  // There are 128 sets, and each failure uses one up.
  int stop = 1;
  setStopFlag(&stop);
  for (int run = 0; run < 128; ++run)
    ASSERT_FALSE(executable->run(call).ok());
  setStopFlag(nullptr);

  CUgraph graph;
  size_t nodes = 0;
  ASSERT_TRUE(isOk(capture(&graph)));
  GPUFUSE_LOOKUP(driver(), cuGraphGetNodes)(graph, nullptr, &nodes);
  EXPECT_EQ(nodes,
            executable->prepare(0).value()->plans[0].launches.size() + 1);
  expectReplays(graph);
}

TEST_F(Calls, EachGraphKeepsTheWorkspaceThatItCaptured) {
  ASSERT_TRUE(isOk(executable->run(call)));
  CUgraph first, second;
  ASSERT_TRUE(isOk(capture(&first)));
  ASSERT_TRUE(isOk(capture(&second)));
  // Staging makes the stream's own workspace grow, which frees the old one.
  inputs[0].address = upload("  " + arguments[0].bytes) + 2;
  ASSERT_TRUE(isOk(executable->run(call)));
  expectReplays(first);
  expectReplays(second);
}

TEST_F(Calls, AColdCallLeavesACaptureIntact) {
  CUgraph graph;
  EXPECT_TRUE(failsWith(capture(&graph), "before the capture"));
  driver().cuGraphDestroy(graph);
}

TEST_F(Calls, AnObserverMayRepeatALaunch) {
  struct Twice : LaunchObserver {
    absl::Status onLaunch(const LaunchPlan &, size_t,
                          absl::FunctionRef<absl::Status()> enqueue) override {
      GPUFUSE_RETURN_IF_ERROR(enqueue());
      return enqueue();
    }
  } twice;
  call.observer = &twice;
  uint64_t before = countLaunches();
  ASSERT_TRUE(isOk(executable->run(call)));
  EXPECT_EQ(countLaunches() - before, 4u);
  EXPECT_EQ(read(output.address), expected);
}

TEST_F(Calls, ThreadsAndDevicesShareAnExecutable) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i)
    threads.emplace_back([&, device = i % 2] {
      for (int run = 0; run < 2; ++run)
        EXPECT_EQ(runFromHost(*executable, arguments, device).value()[0].bytes,
                  expected);
      CUcontext left = nullptr;
      driver().cuCtxGetCurrent(&left);
      EXPECT_EQ(left, nullptr);
    });
}

TEST_F(Calls, TheCardPicksTheVariant) {
  setCard(80);
  EXPECT_EQ(executable->prepare(0).value()->arch, "sm_80");
  setCard(120);
  EXPECT_TRUE(
      failsWith(executable->prepare(1),
                "compiled for sm_80 and sm_90a, which does not run on"));
}
