//===- TunerTest.cpp - Tuning with candidates that misbehave --------------===//
//
// Trials run in a real worker process, on the simulator.
//
//===----------------------------------------------------------------------===//

#include "gpufuse/Tuner/Tuner.h"
#include "gpufuse/Compiler/FusedPlan.h"
#include "gpufuse/Support/Status.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace gpufuse {
namespace {

const Gpu &kGpu = getDefaultGpu(Arch::Sm90a);

Source load(const std::string &name) {
  return Source::fromFile(GPUFUSE_TEST_INPUTS "/" + name).value();
}

/// Passes trials to a worker, with tampered programs and made-up times.
class MeddlingRunner : public TrialRunner {
public:
  absl::Status prepare() override {
    return runs == interruptAfter ? absl::CancelledError("interrupted")
                                  : worker->prepare();
  }
  absl::StatusOr<uint64_t> run(const Program &program,
                               std::span<const int64_t> symbols) override {
    last = program;
    tamper(++runs, last);
    GPUFUSE_ASSIGN_OR_RETURN(uint64_t checksum, worker->run(last, symbols));
    return checksum + (runs == spoiltRun);
  }
  absl::StatusOr<std::vector<HostTensor>> downloadResults() override {
    ++downloads;
    auto results = worker->downloadResults();
    if (results.ok() && runs == spoiltRun)
      results->front().set(77, results->front().get(77) + 1);
    return results;
  }
  absl::StatusOr<Measurement> time(std::optional<size_t> launch) override {
    return Measurement{getTimeUs(runs, last.variants[0].plans[0], launch), 0.1};
  }
  absl::StatusOr<Measurement> count(size_t, const Measurement &) override {
    return absl::UnavailableError("none here");
  }

  std::unique_ptr<TrialRunner> worker = createWorker(
      {GPUFUSE_TOOL, "tune", "--rehearse", "--serve-trials=h100"}, 300);
  int runs = 0, downloads = 0;
  /// The run that gets one element wrong.
  int spoiltRun = -1;
  int interruptAfter = -1;
  Program last;
  std::function<void(int, Program &)> tamper = [](int, Program &) {};
  /// By default each trial is faster than the last.
  std::function<double(int, const LaunchPlan &, std::optional<size_t>)>
      getTimeUs = [](int run, const LaunchPlan &, auto) { return 100.0 - run; };
};

/// Makes `code` the first thing that the program's kernel does.
void prepend(Program &program, const std::string &code) {
  std::string &ptx = program.variants[0].binaries[0].ptx;
  ptx.insert(ptx.find('{', ptx.find(".entry")) + 1, "\n" + code + "\n");
}

class TunerTest : public testing::Test {
protected:
  void SetUp() override {
    folder = testing::TempDir() + "gpufuse-tuner-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    path = folder + "/cache.db";
    cache = TuningCache::open(path, TuningCache::Mode::ReadWrite).value();
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  absl::StatusOr<TuneReport> tuneFile(const std::string &name, int trials) {
    Source source = load(name);
    return tune({&source, 1}, kGpu, compile,
                {.runner = &runner,
                 .source = Provenance::Simulated,
                 .cache = &*cache,
                 .trials = trials});
  }

  /// Of three trials the second misbehaves, and would win if it were let.
  void expectSecondRejected(const std::string &words) {
    runner.getTimeUs = [](int run, const LaunchPlan &, auto) {
      return run == 2 ? 1.0 : 100.0 - run;
    };
    TuneReport report = tuneFile("linear.mlir", 3).value();
    ASSERT_EQ(report.rejections.size(), 1u);
    EXPECT_NE(report.rejections[0].find(words), std::string::npos)
        << report.rejections[0];
    EXPECT_EQ(report.results[0].entry.before.timeUs, 99);
    EXPECT_EQ(report.results[0].entry.after.timeUs, 97);
  }

  void prependToSecond(const std::string &code) {
    runner.tamper = [=](int run, Program &program) {
      if (run == 2)
        prepend(program, code);
    };
  }

  std::string folder, path;
  std::optional<TuningCache> cache;
  MeddlingRunner runner;
  /// Under `max` only kernels are tuned.
  CompileOptions compile = {.fusion = CompileOptions::Fusion::Max, .jobs = 1};
};

TEST_F(TunerTest, ATrapCostsOneTrial) {
  prependToSecond("trap;");
  expectSecondRejected("CUDA_ERROR");
}

TEST_F(TunerTest, AnEarlierCandidateCannotHideMissingWrites) {
  prependToSecond("ret;");
  expectSecondRejected("a write is missing");
}

TEST_F(TunerTest, AWrongAnswerCannotWin) {
  runner.spoiltRun = 2;
  expectSecondRejected("its answer did not pass");
}

TEST_F(TunerTest, BitsThatHavePassedAreNotDownloadedAgain) {
  // With no split, every tile sums in the same order.
  compile.configs = {"schedule=cooperative,split_k=1,swap=0"};
  ASSERT_TRUE(tuneFile("linear.mlir", 3)->rejections.empty());
  EXPECT_EQ(runner.runs, 3);
  EXPECT_EQ(runner.downloads, 1);
}

/// Moves the pointer through which the second candidate writes its result.
void redirectOutput(int run, Program &program, PointerParameter target) {
  auto redirect = [&](PointerParameter &pointer) {
    if (run == 2 && pointer.base == PointerParameter::Base::Output)
      pointer = target;
  };
  for (Parameter &parameter :
       program.variants[0].plans[0].launches[0].description.parameters) {
    if (auto *pointer = std::get_if<PointerParameter>(&parameter))
      redirect(*pointer);
    if (auto *map = std::get_if<TensorMapParameter>(&parameter))
      redirect(map->address);
  }
}

TEST_F(TunerTest, AWritePastTheEndIsCaught) {
  runner.tamper = [](int run, Program &program) {
    redirectOutput(run, program, {PointerParameter::Base::Output, 0, 256});
  };
  expectSecondRejected("it wrote past an end of result 0");
}

TEST_F(TunerTest, AWriteToAnArgumentIsCaught) {
  // As on a GPU, let the kernel's race with itself pass.
  setenv("GPUFUSE_SIM_CHECKS", "0", 1);
  runner.tamper = [](int run, Program &program) {
    redirectOutput(run, program, {PointerParameter::Base::Input, 0, 0});
  };
  expectSecondRejected("it wrote to or beside argument");
  unsetenv("GPUFUSE_SIM_CHECKS");
}

TEST_F(TunerTest, NothingIsStoredIfNoCandidateWorks) {
  runner.tamper = [](int, Program &program) { prepend(program, "trap;"); };
  EXPECT_FALSE(tuneFile("linear.mlir", 2).ok());
  EXPECT_TRUE(cache->getEntries()->empty());
  runner.tamper = [](int, Program &) {};
  EXPECT_TRUE(tuneFile("linear.mlir", 2).ok());
}

TEST_F(TunerTest, ResumesWithoutRepeatingATrial) {
  runner.interruptAfter = 2;
  EXPECT_TRUE(absl::IsCancelled(tuneFile("linear.mlir", 3).status()));
  runner.interruptAfter = -1;
  CacheEntry entry = tuneFile("linear.mlir", 3)->results[0].entry;
  EXPECT_EQ(runner.runs, 3);
  EXPECT_EQ(entry.trials, 3);
  EXPECT_EQ(entry.before.timeUs, 99);
  EXPECT_TRUE(tuneFile("linear.mlir", 3)->results[0].isReused);
  EXPECT_EQ(runner.runs, 3);
}

TEST_F(TunerTest, TrialsWithNoNamedFiguresAreRunAgain) {
  runner.interruptAfter = 1;
  EXPECT_TRUE(absl::IsCancelled(tuneFile("linear.mlir", 2).status()));
  std::vector<StoredTrial> trials = cache->getTrials().value();
  ASSERT_EQ(trials.size(), 1u);
  trials[0].record = "0.5 0.1 nan nan nan";
  cache = TuningCache::open(folder + "/old.db", TuningCache::Mode::ReadWrite)
              .value();
  ASSERT_TRUE(cache->addTrials(trials).ok());

  runner.interruptAfter = -1;
  EXPECT_EQ(tuneFile("linear.mlir", 2)->results[0].entry.before.timeUs, 98);
  EXPECT_EQ(runner.runs, 3);
}

TEST_F(TunerTest, AnInvalidEntryIsReplacedWhateverItsRank) {
  CacheEntry entry = tuneFile("linear.mlir", 1)->results[0].entry;
  CacheEntry invalid = entry;
  invalid.choice = "schedule=cooperative,tile_m=7";
  invalid.source = Provenance::Measured;
  ASSERT_TRUE(cache->replace(invalid).ok());
  ASSERT_TRUE(tuneFile("linear.mlir", 1).ok());
  EXPECT_EQ(cache->lookup(entry.key)->entry->choice, entry.choice);
}

TEST_F(TunerTest, TheUnfusedPlanWinsIfItIsFasterAsAWhole) {
  compile.fusion = CompileOptions::Fusion::Auto;
  // Kernel by kernel, the fused plan looks better.
  runner.getTimeUs = [](int, const LaunchPlan &plan,
                        std::optional<size_t> launch) {
    return launch ? 10.0 : 30.0 / plan.launches.size();
  };
  TuneReport report = tuneFile("linear.mlir", 1).value();
  EXPECT_TRUE(report.rejections.empty());
  EXPECT_TRUE(report.results.back().entry.choice.starts_with("none"));

  FusedPlan plan =
      FusedPlan::create(load("linear.mlir"),
                        {.tuningCache = path, .requireTuned = true}, kGpu, {})
          .value();
  EXPECT_EQ(plan.getKernels().size(), 2u);
}

TEST_F(TunerTest, ANearTieKeepsTheModelsChoices) {
  compile.fusion = CompileOptions::Fusion::Auto;
  runner.getTimeUs = [](int run, const LaunchPlan &, auto) {
    return 10 - 0.02 * run;
  };
  TuneReport report = tuneFile("linear.mlir", 2).value();
  FusedPlan plan = FusedPlan::create(load("linear.mlir"), {}, kGpu, {}).value();
  EXPECT_EQ(report.results.front().entry.choice,
            plan.getKernels()[0].config.str());
  EXPECT_TRUE(report.results.back().entry.choice.starts_with("auto"));
}

TEST(Worker, AHangOrADeathIsAnErrorAndTheNextTrialGetsANewProcess) {
  // A child that reports itself ready (one part, of no bytes), then misbehaves.
  std::string ready = R"(printf '\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0' >&0; )";
  const std::pair<std::string, std::string> fates[] = {
      {"exec sleep 600", "it did not finish in 0.5 s"},
      {"exit 3", "the worker process exited with status 3"}};
  for (const auto &[fate, message] : fates) {
    auto worker = createWorker({"/bin/sh", "-c", ready + fate},
                               fate == "exit 3" ? 300 : 0.5);
    for (int trial = 0; trial < 2; ++trial) {
      ASSERT_TRUE(worker->prepare().ok());
      EXPECT_EQ(worker->time(0).status().message(), message);
    }
  }
  EXPECT_FALSE(createWorker({"/nonexistent"}, 1)->prepare().ok());
}

} // namespace
} // namespace gpufuse
