//===- CuptiTest.cpp - The real host API, and a double of the rest --------===//

#include "gpufuse/Tuner/Cupti.h"
#include "gpufuse/Support/Status.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cmath>

namespace gpufuse {
namespace {

TEST(CuptiHost, EveryChipHasTheMetricsAndNeedsThreePasses) {
  unsetenv("GPUFUSE_CUPTI");
  for (const char *chip :
       {"GA100", "GA102", "AD102", "AD104", "GH100", "GB100", "GB202"}) {
    absl::StatusOr<int> passes = countPasses(chip, getMetricNames());
    ASSERT_TRUE(passes.ok()) << chip << ": " << passes.status();
    EXPECT_EQ(*passes, 3) << chip;
  }
  const char *misspelt[] = {"sm__pipe_tensor_cycles_activ.avg"};
  EXPECT_FALSE(countPasses("GH100", misspelt).ok());
}

class CuptiDouble : public testing::Test {
protected:
  void SetUp() override { setenv("GPUFUSE_CUPTI", GPUFUSE_FAKE_CUPTI, 1); }
  void TearDown() override {
    unsetenv("GPUFUSE_CUPTI");
    unsetenv("FAKE_CUPTI");
  }

  /// Counts two ranges, of kernels that take 10 and 20 us.
  absl::StatusOr<std::vector<Counters>>
  collect(const std::string &misfortune, const absl::Status &launch = {}) {
    setenv("FAKE_CUPTI", misfortune.c_str(), 1);
    auto enqueue = [&] {
      ++launches;
      return launch;
    };
    const double timesUs[] = {10, 20};
    auto counters = collectCounters(0, reinterpret_cast<CUcontext>(this),
                                    timesUs, [&](RangeRecorder record) {
                                      GPUFUSE_RETURN_IF_ERROR(record(enqueue));
                                      return record(enqueue);
                                    });
    auto *isOff = reinterpret_cast<bool (*)()>(
        dlsym(dlopen(GPUFUSE_FAKE_CUPTI, RTLD_NOW), "fakeCuptiIsOff"));
    EXPECT_TRUE(isOff()) << "CUPTI was left on after " << misfortune;
    return counters;
  }

  void expectError(const std::string &misfortune, const std::string &words) {
    std::string message(collect(misfortune).status().message());
    EXPECT_NE(message.find(words), std::string::npos)
        << misfortune << ": " << message;
  }

  int launches = 0;
};

TEST_F(CuptiDouble, CountsAsSharesOfTheKernelsOwnTime) {
  std::vector<Counters> counters = collect("").value();
  EXPECT_EQ(launches, 2 * 3);
  ASSERT_EQ(counters.size(), 2u);
  EXPECT_DOUBLE_EQ(counters[0].clockMhz, 1500);
  // The range took twice as long as the first kernel.
  EXPECT_DOUBLE_EQ(counters[0].tensorActivity, 0.4);
  EXPECT_DOUBLE_EQ(counters[1].tensorActivity, 0.2);
  EXPECT_DOUBLE_EQ(counters[0].smActivity, 0.6);
  EXPECT_DOUBLE_EQ(counters[0].busiestSmActivity, 0.8);
  EXPECT_EQ(counters[0].getTopStall(), "barrier");
}

TEST_F(CuptiDouble, EveryDocumentedErrorIsReportedAndLeavesCuptiOff) {
  // INVALID_PARAMETER and UNKNOWN may come from any of them.
  const std::pair<std::string, std::vector<int>> errors[] = {
      {"cuptiProfilerInitialize", {35, 36, 39}},
      {"cuptiProfilerDeviceSupported", {}},
      {"cuptiDeviceGetChipName", {2}},
      {"cuptiProfilerGetCounterAvailability", {26, 35}},
      {"cuptiProfilerHostInitialize", {46}},
      {"cuptiProfilerHostConfigAddMetrics", {17}},
      {"cuptiProfilerHostGetConfigImageSize", {}},
      {"cuptiProfilerHostGetConfigImage", {}},
      {"cuptiRangeProfilerEnable", {8, 26, 33, 35, 39, 40, 41, 42, 43, 44, 45}},
      {"cuptiRangeProfilerGetCounterDataSize", {7}},
      {"cuptiRangeProfilerCounterDataImageInitialize", {7}},
      {"cuptiRangeProfilerSetConfig", {}},
      {"cuptiRangeProfilerStart", {7}},
      {"cuptiRangeProfilerPushRange", {7}},
      {"cuptiRangeProfilerPopRange", {7}},
      {"cuptiRangeProfilerStop", {7}},
      {"cuptiRangeProfilerDecodeData", {7}},
      {"cuptiRangeProfilerGetCounterDataInfo", {}},
      {"cuptiProfilerHostEvaluateToGpuValues", {17}}};
  for (auto [function, codes] : errors) {
    codes.insert(codes.end(), {1, 999});
    for (int code : codes)
      expectError(function + "=" + std::to_string(code),
                  function + " failed with a fake error (" +
                      std::to_string(code));
  }
}

TEST_F(CuptiDouble, SaysWhatToDo) {
  expectError("cuptiRangeProfilerEnable=35", "CAP_PERFMON");
  expectError("cuptiRangeProfilerEnable=26", "dcgmi profile --pause");
  expectError("cuptiProfilerInitialize=39", "another profiler");
  expectError("unsupported", "because of its vGPU settings");
}

TEST_F(CuptiDouble, NoRecordsAreNotZeroTime) {
  expectError("no-ranges", "returned 0 of 2 ranges");
  expectError("dropped", "dropped 1");
  expectError("zeros", "counted no cycles");
  expectError("endless", "never finished");
  EXPECT_FALSE(collect("nan")->front().canExplainTime());
}

TEST_F(CuptiDouble, AFailedLaunchStillClosesItsRange) {
  EXPECT_EQ(collect("", absl::InternalError("fault")).status().message(),
            "fault");
}

TEST_F(CuptiDouble, AMissingLibraryIsAnError) {
  setenv("GPUFUSE_CUPTI", "/nonexistent/libcupti.so", 1);
  expectError("", "cannot open CUPTI");
}

} // namespace
} // namespace gpufuse
