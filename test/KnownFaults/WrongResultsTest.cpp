//===- WrongResultsTest.cpp - Faults 1 to 9 of README.md ------------------===//

#include "Harness.h"
#include "gpufuse/Compiler/FusedPlan.h"
#include "gpufuse/Target/Legality.h"

#include <cmath>
#include <set>

namespace gpufuse::test {
namespace {

using enum ElementType;
using Value = Function::Value;

const double kNaN = std::nan("");
const Formula kA = scattered(1), kB = scattered(2), kC = scattered(3);

TEST_P(KnownFault, ScaleStaysOutsideTheBias) {
  Function f(F32);
  Value a = f.argument({16, 16}), b = f.argument({16, 16});
  Value y = f.addBias(f.matmul(a, b), f.argument({16}));
  y = f.apply("arith.mulf", {f.splat(0.5, y.shape), y});
  Tensors results = run(f.finish({y}), {makeTensor(F32, {16, 16}, constant(0)),
                                        makeTensor(F32, {16, 16}, kB),
                                        makeTensor(F32, {16}, constant(1))});
  expectElements(results[0], constant(0.5));
}

TEST_P(KnownFault, BiasAxisComesFromTheIndexMap) {
  for (int64_t spread : {0, 1}) {
    Function f(F16);
    Value a = f.argument({8, 8}), b = f.argument({8, 8});
    Value bias = f.broadcast(f.argument({8}), {8, 8}, {spread});
    Value y = f.apply("arith.addf", {f.matmul(a, b), bias});
    Tensors results =
        run(f.finish({f.reshape(y, {4, 16}), f.transpose(y, {1, 0})}),
            {makeTensor(F16, {8, 8}, kA), makeTensor(F16, {8, 8}, kB),
             makeTensor(F16, {8}, [](int64_t, int64_t j) { return j + 1.0; })});
    auto want = [&](int64_t i, int64_t j) {
      return product(kA, kB, 8)(i, j) + double(spread == 0 ? j : i) + 1;
    };
    expectElements(results[0], [&](int64_t i, int64_t j) {
      return want(i * 2 + j / 8, j % 8);
    });
    expectElements(results[1],
                   [&](int64_t i, int64_t j) { return want(j, i); });
  }
}

TEST_P(KnownFault, AlphaAndBetaAreKept) {
  Function f(F32);
  Value a = f.argument({2, 3}), b = f.argument({3, 2}), bias = f.argument({2});
  Value y = f.apply("arith.mulf", {f.matmul(a, b), f.splat(0.5, {2, 2})});
  y = f.relu(f.addBias(y, f.apply("arith.mulf", {bias, f.splat(0.5, {2})})));
  Tensors results = run(f.finish({y}), {makeTensor(F32, {2, 3}, kA),
                                        makeTensor(F32, {3, 2}, kB),
                                        makeTensor(F32, {2}, constant(5))});
  expectElements(results[0], [](int64_t i, int64_t j) {
    return std::max(0.0, product(kA, kB, 3)(i, j) / 2 + 2.5);
  });
}

// Frameworks export beta = 0 by leaving the bias out of the sum. A program that
// does multiply it by 0 asks for the NaN.
TEST_P(KnownFault, ABiasCountsOnlyWhereItIsAdded) {
  Function f(F32);
  Value a = f.argument({2, 3}), b = f.argument({3, 2}), bias = f.argument({2});
  Value y = f.matmul(a, b);
  Value zeroed = f.apply("arith.mulf", {bias, f.splat(0, {2})});
  Tensors results =
      run(f.finish({y, f.addBias(y, zeroed)}),
          {makeTensor(F32, {2, 3}, kA), makeTensor(F32, {3, 2}, kB),
           makeTensor(F32, {2}, constant(kNaN))});
  expectElements(results[0], product(kA, kB, 3));
  expectElements(results[1], constant(kNaN));
}

TEST_P(KnownFault, EpilogueReadsAnotherIndexThanItWrites) {
  Tensors arguments = {makeTensor(F16, {64, 64}, kA),
                       makeTensor(F16, {64, 64}, kB)};
  Formula y = product(kA, kB, 64);
  auto runWith = [&](auto epilogue) {
    Function f(F16);
    Value a = f.argument({64, 64}), b = f.argument({64, 64});
    return run(f.finish(epilogue(f, f.matmul(a, b))), arguments);
  };

  Tensors symmetric = runWith([](Function &f, Value x) {
    return std::vector{f.apply("arith.addf", {x, f.transpose(x, {1, 0})})};
  });
  expectElements(symmetric[0],
                 [&](int64_t i, int64_t j) { return y(i, j) + y(j, i); });

  Tensors permuted = runWith([](Function &f, Value x) {
    Value moved = f.transpose(f.reshape(x, {64, 4, 16}), {0, 2, 1});
    return std::vector{f.apply("arith.addf", {x, f.reshape(moved, {64, 64})})};
  });
  expectElements(permuted[0], [&](int64_t i, int64_t j) {
    return y(i, j) + y(i, j % 4 * 16 + j / 4);
  });

  Tensors both = runWith([](Function &f, Value x) {
    return std::vector{x, f.apply("arith.mulf", {x, f.splat(0.35, x.shape)})};
  });
  expectElements(both[0], y);
  expectElements(
      both[1], [&](int64_t i, int64_t j) { return 0.35 * y(i, j); }, 0.03);
}

/// Few configurations that between them have each schedule, and each value of
/// each knob.
std::vector<KernelConfig> coverKnobs(const std::vector<KernelConfig> &configs) {
  using Feature = std::pair<std::string_view, int>;
  std::set<Feature> covered;
  auto getNewFeatures = [&](const KernelConfig &config) {
    std::vector<Feature> features = {{getName(config.schedule), 0}};
    for (const Knob &knob : getKnobs())
      features.emplace_back(knob.name, config.*knob.member);
    std::erase_if(features, [&](Feature f) { return covered.contains(f); });
    return features;
  };
  for (std::vector<KernelConfig> chosen;;) {
    const KernelConfig &best =
        *std::ranges::max_element(configs, {}, [&](const KernelConfig &config) {
          return getNewFeatures(config).size();
        });
    std::vector<Feature> features = getNewFeatures(best);
    if (features.empty())
      return chosen;
    covered.insert(features.begin(), features.end());
    chosen.push_back(best);
  }
}

class Candidates : public KnownFault {
protected:
  /// The results are exact, so every candidate has to give the same bits.
  void expectAllAgree(const std::string &text, const Tensors &arguments,
                      const Formula &formula, bool isExhaustive) {
    const Gpu &gpu = *options.gpus[0];
    FusedPlan plan = require(FusedPlan::create(
        require(Source::fromText(text, "test")), options, gpu, {}));
    ASSERT_EQ(plan.getKernels().size(), 1u);
    Tensors expected = run(text, arguments);
    expectElements(expected[0], formula);
    std::vector<KernelConfig> configs =
        require(enumerateConfigs(plan.getKernels()[0].summary, gpu));
    for (const KernelConfig &config :
         isExhaustive ? configs : coverKnobs(configs)) {
      SCOPED_TRACE(config.str());
      require(plan.setConfig(0, config));
      HostTensor result =
          require(runFromHost(*load(require(plan.build())), arguments))[0];
      expectElements(result, [&](int64_t i, int64_t j) {
        return expected[0].get(i * result.shape[1] + j);
      });
    }
  }

  void checkResidual(bool isExhaustive) {
    Function f(F16);
    Value a = f.argument({100, 256}), b = f.argument({256, 256});
    Value y = f.addBias(f.matmul(a, b), f.argument({256}));
    y = f.apply("arith.addf", {y, f.argument({100, 256})});
    expectAllAgree(
        f.finish({y}),
        {makeTensor(F16, {100, 256}, kA), makeTensor(F16, {256, 256}, kB),
         makeTensor(F16, {256}, kC), makeTensor(F16, {100, 256}, kB)},
        [](int64_t i, int64_t j) {
          return product(kA, kB, 256)(i, j) + kC(0, j) + kB(i, j);
        },
        isExhaustive);
  }

  void checkOneColumn(bool isExhaustive) {
    Function f(F16);
    Value a = f.argument({4, 3}), y = f.matmul(a, f.argument({3, 1}));
    expectAllAgree(
        f.finish({f.apply("arith.addf", {y, y})}),
        {makeTensor(F16, {4, 3}, kA), makeTensor(F16, {3, 1}, kB)},
        [](int64_t i, int64_t j) { return 2 * product(kA, kB, 3)(i, j); },
        isExhaustive);
  }

  /// Under split-K, a ReLU or a bias on each part would give another sum.
  void checkLongDepth(bool isExhaustive) {
    Function f(F16);
    Value a = f.argument({16, 8192}), b = f.argument({8192, 16});
    Value y = f.relu(f.addBias(f.matmul(a, b), f.argument({16})));
    expectAllAgree(
        f.finish({y}),
        {makeTensor(F16, {16, 8192}, kA), makeTensor(F16, {8192, 16}, kB),
         makeTensor(F16, {16}, constant(3))},
        [](int64_t i, int64_t j) {
          return std::max(0.0, product(kA, kB, 8192)(i, j) + 3);
        },
        isExhaustive);
  }
};

TEST_P(Candidates, AgreeOnRaggedRows) { checkResidual(false); }
TEST_P(Candidates, AgreeOnOneColumn) { checkOneColumn(false); }
TEST_P(Candidates, RunTheEpilogueOnceUnderSplitK) { checkLongDepth(false); }

// Takes many minutes: pass --gtest_also_run_disabled_tests.
TEST_P(Candidates, DISABLED_AllAgree) {
  checkResidual(true);
  checkOneColumn(true);
  checkLongDepth(true);
}

// Hopper's candidates include those of the multistage loop.
INSTANTIATE_TEST_SUITE_P(, Candidates, ::testing::Values("sm_90a"),
                         [](const auto &test) { return test.param; });

TEST_P(KnownFault, PaddingNeverReachesAResult) {
  Function f(F16);
  Value a = f.slice(f.argument({24, 40}), {17, 33});
  Value b = f.slice(f.argument({40, 24}), {33, 19});
  // Padding would become exp(0) = 1, or win the maximum of a negative row.
  Value y = f.matmul(f.apply("math.exp", {a}), b);
  Value largest = f.reduceRows("arith.maximumf", -INFINITY, y);
  Value exps = f.apply("math.exp", {f.apply("arith.subf", {y, largest})});
  Value softmax =
      f.apply("arith.divf", {exps, f.reduceRows("arith.addf", 0, exps)});
  Tensors results =
      run(f.finish({largest, softmax, f.layerNorm(y)}),
          {makeTensor(F16, {24, 40},
                      [](int64_t i, int64_t k) {
                        return i < 17 && k < 33 ? 0 : kNaN;
                      }),
           makeTensor(F16, {40, 24}, [](int64_t k, int64_t j) {
             return k < 33 && j < 19 ? (k == 0 ? -1.0 - double(j) : -1) : kNaN;
           })});
  // Each row is -33, -34, ..., -51, whose variance is 30.
  expectElements(results[0], constant(-33));
  expectElements(
      results[1],
      [](int64_t, int64_t j) { return std::exp(-j) * (1 - std::exp(-1)); },
      1e-3);
  expectElements(
      results[2],
      [](int64_t, int64_t j) { return double(9 - j) / std::sqrt(30); }, 2e-3);
}

TEST_P(KnownFault, VarianceDoesNotCancel) {
  Function f(F32);
  Value a = f.argument({1, 4}), b = f.argument({4, 4});
  Value y = f.layerNorm(f.addBias(f.matmul(a, b), f.argument({4})));
  Tensors results = run(
      f.finish({y}),
      {makeTensor(F32, {1, 4}, [](int64_t, int64_t j) { return double(j); }),
       makeTensor(F32, {4, 4}, [](int64_t i, int64_t j) { return i == j; }),
       makeTensor(F32, {4}, constant(80000))});
  expectElements(
      results[0],
      [](int64_t, int64_t j) { return (double(j) - 1.5) / std::sqrt(1.25); },
      1e-4);
}

TEST_P(KnownFault, VarianceDoesNotOverflow) {
  Function f(F16);
  Value x = f.argument({2, 2048});
  Value scale =
      f.apply("math.rsqrt", {f.rowMean(f.apply("arith.mulf", {x, x}))});
  Tensors results = run(f.finish({f.apply("arith.mulf", {x, scale})}),
                        {makeTensor(F16, {2, 2048}, constant(300))});
  expectElements(results[0], constant(1));
}

TEST_P(KnownFault, AccumulationIsF32) {
  Function f(BF16);
  Value a = f.argument({1, 1024}), b = f.argument({1024, 1});
  Tensors results = run(f.finish({f.matmul(a, b)}),
                        {makeTensor(BF16, {1, 1024}, constant(1)),
                         makeTensor(BF16, {1024, 1}, constant(1))});
  expectElements(results[0], constant(1024));
}

TEST_P(KnownFault, ReluKeepsNaN) {
  Function f(F16);
  Value a = f.argument({8, 8}), b = f.argument({8, 8});
  Formula poisoned = [](int64_t i, int64_t k) {
    return i == 3 && k == 5 ? kNaN : kA(i, k);
  };
  Tensors results =
      run(f.finish({f.relu(f.matmul(a, b))}),
          {makeTensor(F16, {8, 8}, poisoned), makeTensor(F16, {8, 8}, kB)});
  expectElements(results[0], [](int64_t i, int64_t j) {
    return i == 3 ? kNaN : std::max(0.0, product(kA, kB, 8)(i, j));
  });
}

} // namespace
} // namespace gpufuse::test
