//===- SearchTest.cpp - The search, on synthetic devices ------------------===//

#include "SyntheticDevice.h"

#include "gpufuse/Tuner/Sweep.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace gpufuse {
namespace {

const Gpu &kGpu = getDefaultGpu(Arch::Sm90a);
const CostModel kModel(kGpu);

KernelSummary getGemm(int64_t m, int64_t n, int64_t k) {
  return getPlainGemm(ElementType::BF16, m, n, k);
}

Search startSearch(const KernelSummary &kernel) {
  return Search(kModel, kernel, listCandidates(kModel, kernel).value(), {});
}

/// Measures the model's choice, and gives that and the search's next move.
struct FirstMove {
  FirstMove(const SyntheticDevice &device, const KernelSummary &kernel) {
    Search search = startSearch(kernel);
    from = search.getCandidates()[0].config;
    before = device.measure(kernel, from);
    search.report({0, before});
    diagnosis = search.diagnose(search.getTrials()[0]);
    to = search.getCandidates()[search.propose(1)[0]].config;
    after = device.measure(kernel, to);
  }
  KernelConfig from, to;
  Measurement before, after;
  std::optional<Bottleneck> diagnosis;
};

TEST(Bottleneck, AUnitIsTheLimitOnlyNearItsOwn) {
  auto diagnose = [](double dramShare) {
    Measurement measurement = {.timeUs = 100};
    Counters &counters = measurement.counters;
    counters.tensorActivity = counters.issueActivity = 0.05;
    counters.smActivity = counters.busiestSmActivity = 0.99;
    counters.dramBytes = dramShare * kGpu.dramGBps * 1e3 * measurement.timeUs;
    return findBottleneck(splitTime(measurement, 5, kGpu), counters.dramBytes,
                          kGpu);
  };
  EXPECT_EQ(diagnose(0.4), Bottleneck::Latency);
  EXPECT_EQ(diagnose(0.6), Bottleneck::Latency);
  EXPECT_EQ(diagnose(0.85), Bottleneck::Bandwidth);
}

TEST(Search, StartsFromWhatACompileWouldChoose) {
  KernelSummary kernel = getGemm(1000, 6144, 4096);
  EXPECT_EQ(listCandidates(kModel, kernel)->front().config,
            kModel.findBest(kernel)->config);
}

TEST(Search, SaturatedDramCallsForLessTraffic) {
  SyntheticDevice device(kGpu);
  device.gpu.l2Bytes /= 8;
  device.constants.dramEfficiency = 0.5;
  FirstMove move(device, getGemm(16384, 4096, 1024));
  EXPECT_LT(move.after.counters.dramBytes, move.before.counters.dramBytes);
}

TEST(Search, ARaggedLastWaveCallsForAnotherTile) {
  SyntheticDevice device(kGpu);
  device.lostSms = 6;
  FirstMove move(device, getGemm(2048, 2048, 8192));
  EXPECT_EQ(move.diagnosis, Bottleneck::IdleSms);
  EXPECT_NE(move.to.tileM * move.to.tileN, move.from.tileM * move.from.tileN);
  EXPECT_LT(move.after.timeUs, 0.8 * move.before.timeUs);
}

TEST(Search, AnExposedEpilogueCallsForPingPong) {
  SyntheticDevice device(kGpu);
  device.epilogueFactor = 12;
  KernelSummary kernel = getGemm(4096, 4096, 4096);
  kernel.sections[0].cost.arithmetic = 12;
  FirstMove move(device, kernel);
  EXPECT_EQ(move.diagnosis, Bottleneck::Epilogue);
  EXPECT_EQ(move.from.schedule, Schedule::Cooperative);
  EXPECT_EQ(move.to.schedule, Schedule::PingPong);
}

TEST(Search, ComesWithinTwoPercentAndCountersGetThereSooner) {
  double early[2] = {}, late = 0, searches = 0;
  for (int seed = 0; seed < 5; ++seed) {
    SyntheticDevice device = SyntheticDevice::draw(kGpu, seed);
    for (const KernelSummary &kernel : getSampleKernels()) {
      double best = device.searchExhaustively(kernel);
      Experience none, other;
      std::vector<double> times =
          searchOn(device, kModel, kernel, 12, true, none);
      early[0] += std::log(times[1]);
      early[1] +=
          std::log(searchOn(device, kModel, kernel, 2, false, other)[1]);
      late += std::log(times.back() / best);
      ++searches;
    }
  }
  EXPECT_LT(std::exp(late / searches), 1.02);
  EXPECT_LT(early[0], early[1]);
}

TEST(Search, LearnsFromOtherShapes) {
  SyntheticDevice device(kGpu);
  device.lostSms = 6;
  Experience experience;
  searchOn(device, kModel, getGemm(2048, 2048, 8192), 4, true, experience);

  KernelSummary kernel = getGemm(1024, 4096, 6144);
  Search search(kModel, kernel, listCandidates(kModel, kernel).value(),
                experience);
  auto getTime = [&](size_t candidate) {
    return device.measure(kernel, search.getCandidates()[candidate].config)
        .timeUs;
  };
  EXPECT_LT(getTime(search.propose(1)[0]), 0.8 * getTime(0));
}

TEST(Search, TimePicksTheWinnerAndTiesGoToTheModel) {
  for (double jitter : {-0.3, 0.0, 0.3}) {
    Search search = startSearch(getGemm(1, 200, 800));
    search.report({7, Measurement{10 - jitter, 0.3, {.tensorActivity = 0.9}}});
    search.report({3, Measurement{10 + jitter, 0.3}});
    search.report({0, Measurement{12, 0.3}});
    search.report({1, std::nullopt});
    EXPECT_EQ(search.getWinner()->candidate, 3u);
  }
}

TEST(Search, NeverRepeatsATrialAndSurvivesFailures) {
  Search search = startSearch(getGemm(64, 64, 64));
  std::vector<size_t> tried;
  for (int trial = 0; trial < 10; ++trial) {
    size_t next = search.propose(1)[0];
    EXPECT_EQ(std::ranges::count(tried, next), 0);
    tried.push_back(next);
    search.report({next, std::nullopt});
  }
  EXPECT_EQ(search.getWinner(), nullptr);
}

SweepProblem recordSweep(size_t rows) {
  SweepProblem problem{"h100", "bf16", 512, 1024, 2048, "digest"};
  KernelSummary kernel = summarize(problem).value();
  SyntheticDevice device = SyntheticDevice::draw(kGpu, 3);
  std::vector<Candidate> candidates = listCandidates(kModel, kernel).value();
  for (const Candidate &candidate : std::span(candidates).first(rows))
    problem.rows.push_back(
        {candidate.config, device.measure(kernel, candidate.config)});
  return problem;
}

TEST(Sweep, ReadsBackWhatItWrites) {
  SweepProblem problem = recordSweep(3);
  problem.rows[1].measurement.reset();
  std::string text = writeSweep({&problem, 1});
  std::vector<SweepProblem> read = parseSweep(text, "sweep.csv").value();
  ASSERT_EQ(read.size(), 1u);
  EXPECT_EQ(read[0].rows[2].config, problem.rows[2].config);
  EXPECT_FALSE(read[0].rows[1].measurement);
  EXPECT_EQ(writeSweep(read), text);
}

TEST(Sweep, ReplaySeesOnlyTheRowsThatItTries) {
  SweepProblem problem = recordSweep(60);
  Experience experience;
  ReplayResult honest = replay(problem, kGpu, 1, experience).value();
  // However fast the other rows become, the search cannot know.
  for (size_t row = 0; row < problem.rows.size(); ++row)
    if (row != honest.first)
      problem.rows[row].measurement->timeUs = 0.001;
  experience.clear();
  EXPECT_EQ(replay(problem, kGpu, 1, experience)->best, honest.first);
  EXPECT_EQ(replay(problem, kGpu, 1000, experience)->trials, 60);
}

TEST(Sweep, FindsCardsByAnyOfTheirNames) {
  EXPECT_EQ(findSweepGpu("H100").value()->name, "h100");
  EXPECT_EQ(findSweepGpu("NVIDIA H100 PCIe").value()->name, "h100-pcie");
  EXPECT_EQ(findSweepGpu("GeForce RTX 4090").value()->name, "rtx4090");
  EXPECT_EQ(findSweepGpu("A100-SXM4-80GB").value()->name, "a100");
  EXPECT_FALSE(findSweepGpu("V100").ok());
}

} // namespace
} // namespace gpufuse
