//===- SizesTest.cpp - Expressions, signatures and layouts ----------------===//

#include "../../lib/Runtime/TensorLayout.h"
#include "../Support/StatusMatchers.h"
#include "gpufuse/Runtime/Device.h"
#include "gpufuse/Runtime/WorkspaceLayout.h"

#include <random>
#include <set>

using namespace gpufuse;
using namespace gpufuse::test;

static const Size kS0 = Size::getSymbol(0), kS1 = Size::getSymbol(1);
using Extents = std::vector<int64_t>;

TEST(Expr, FoldsAndEvaluates) {
  EXPECT_EQ((ceilDiv(300, 128) * 4).getConstant(), 12);
  EXPECT_EQ(floorDiv(-7, 2).getConstant(), -4);
  EXPECT_EQ(mod(-7, 2).getConstant(), 1);
  Expr grid = min(ceilDiv(kS0, 128) * 3, Expr::getMaxActiveClusters());
  EXPECT_EQ(grid.str(), "min((ceildiv(s0, 128) * 3), clusters)");
  EXPECT_EQ(grid.evaluate({Extents{129}, 132, 66}), 6);
  EXPECT_EQ(grid.evaluate({Extents{1 << 20}, 132, 66}), 66);
  EXPECT_EQ(select(isLess(kS0, 3), 10, 20).evaluate({Extents{3}}), 20);
  EXPECT_EQ(Expr::fromPostfix(grid.toPostfix()), grid);
}

TEST(Expr, HasNoValueOutOfRange) {
  EXPECT_FALSE(Expr(kS0 * kS0).evaluate({Extents{int64_t{1} << 32}}));
  EXPECT_FALSE(ceilDiv(1, kS0).evaluate({Extents{0}}));
  EXPECT_FALSE(Expr(kS1).evaluate({Extents{1}}));
  Expr::Node underflow[] = {{Expr::Op::Constant, 1}, {Expr::Op::Add}};
  EXPECT_FALSE(Expr::fromPostfix(underflow));
}

static absl::StatusOr<SymbolValues> solve(const Extents &first,
                                          const Extents &second) {
  // The first argument cannot be solved until the second has been.
  Signature signature = {
      {{ElementType::F16, {kS0 * kS1 * 2, 8}}, {ElementType::F16, {kS0}}},
      {},
      2};
  TensorRef tensors[] = {{0, ElementType::F16, first},
                         {0, ElementType::F16, second}};
  return solveSymbols(signature, tensors);
}

TEST(Signature, SolvesProducts) {
  EXPECT_EQ(solve({30, 8}, {3}).value(), (SymbolValues{3, 5}));
  EXPECT_EQ(solve({0, 8}, {0}).value(), (SymbolValues{0, 0}));
  EXPECT_TRUE(failsWith(solve({31, 8}, {3}),
                        "argument 0 is f16[31, 8], but the program needs "
                        "f16[s0 * s1 * 2, 8], where s0 is 3"));
  EXPECT_TRUE(failsWith(solve({30, 8}, {0}), "argument 0"));
  EXPECT_TRUE(failsWith(solve({30, 8}, {-3}), "argument"));
  EXPECT_TRUE(failsWith(solve({30}, {3}), "argument 0 is f16[30]"));
}

TEST(Device, KnowsWhereACubinRuns) {
  EXPECT_TRUE(runsOn("sm_80", 89));
  EXPECT_FALSE(runsOn("sm_89", 86));
  EXPECT_FALSE(runsOn("sm_80", 90));
  EXPECT_TRUE(runsOn("sm_90a", 90));
  EXPECT_FALSE(runsOn("sm_90a", 100));
}

static BufferRef getTemporary(uint32_t index) {
  return {BufferRef::Kind::Temporary, index};
}

TEST(WorkspaceLayout, AChainNeedsTwoBuffers) {
  LaunchPlan plan = {.temporaryBytes = std::vector<Expr>(10, 1000)};
  plan.launches.push_back({.outputs = {getTemporary(0)}});
  for (uint32_t i = 1; i < 10; ++i)
    plan.launches.push_back(
        {.inputs = {getTemporary(i - 1)}, .outputs = {getTemporary(i)}});
  WorkspaceLayout layout(plan);
  std::vector<WorkspaceLayout::Region> regions(layout.getNumRegions());
  EXPECT_EQ(layout.place({}, 1, Extents(10, 1), regions)->bytes, 2048);
}

TEST(WorkspaceLayout, LiveBuffersNeverMeetAtAnySize) {
  std::mt19937 random(1);
  constexpr uint32_t kLaunches = 12;
  for (int trial = 0; trial < 200; ++trial) {
    LaunchPlan plan = {.typicalSymbols = {64}};
    plan.launches.resize(kLaunches);
    auto drawSize = [&] {
      return Expr(kS0) * (random() % 3 * 100) + random() % 9000;
    };
    std::vector<uint32_t> lastUse;
    for (uint32_t i = 0; i < kLaunches; ++i) {
      plan.temporaryBytes.push_back(drawSize());
      plan.launches[i].outputs = {getTemporary(i)};
      plan.launches[i].description.scratchBytes = drawSize();
      plan.launches[i].description.counterBytes = random() % 2 * 4;
      lastUse.push_back(std::min<uint32_t>(i + random() % 5, kLaunches - 1));
      plan.launches[lastUse[i]].inputs.push_back(getTemporary(i));
    }
    WorkspaceLayout layout(plan);
    std::vector<WorkspaceLayout::Region> regions(layout.getNumRegions());
    auto totals = layout.place(Extents{static_cast<int64_t>(random() % 500)}, 1,
                               Extents(kLaunches, 1), regions);
    for (uint32_t now = 0; now < kLaunches; ++now) {
      std::vector<size_t> live = {layout.getScratch(now)};
      for (uint32_t i = 0; i < kLaunches; ++i) {
        live.push_back(layout.getCounters(i));
        if (i <= now && now <= lastUse[i])
          live.push_back(i);
      }
      for (size_t a : live) {
        ASSERT_LE(regions[a].offset + regions[a].size, totals->bytes);
        for (size_t b : live)
          ASSERT_TRUE(a == b ||
                      regions[a].offset + regions[a].size <=
                          regions[b].offset ||
                      regions[b].offset + regions[b].size <= regions[a].offset);
      }
    }
  }
}

/// The address of each element of a matrix, in row-major order.
static std::vector<uint64_t> listAddresses(const TensorRef &tensor) {
  std::vector<uint64_t> addresses;
  for (int64_t i = 0; i < tensor.shape[0]; ++i)
    for (int64_t j = 0; j < tensor.shape[1]; ++j)
      addresses.push_back(tensor.address +
                          2 * (i * tensor.strides[0] + j * tensor.strides[1]));
  return addresses;
}

TEST(TensorLayout, NeverMissesAnOverlap) {
  std::mt19937 random(2);
  auto draw = [&](int low, int high) {
    return static_cast<int64_t>(random() % (high - low + 1)) + low;
  };
  for (int trial = 0; trial < 20000; ++trial) {
    Extents shapes[2], strides[2];
    TensorRef tensors[2];
    std::set<uint64_t> touched[2];
    for (int i = 0; i < 2; ++i) {
      shapes[i] = {draw(1, 4), draw(1, 4)};
      strides[i] = {trial % 2 ? 8 : draw(-9, 9), draw(-2, 2)};
      tensors[i] = {4096 + 2 * static_cast<uint64_t>(draw(0, 20)),
                    ElementType::F16, shapes[i], strides[i]};
      std::vector<uint64_t> addresses = listAddresses(tensors[i]);
      touched[i].insert(addresses.begin(), addresses.end());
      ASSERT_TRUE(touched[i].size() == addresses.size() ||
                  mayOverlapItself(tensors[i]));
    }
    bool meet = std::ranges::any_of(touched[0], [&](uint64_t address) {
      return touched[1].contains(address);
    });
    ASSERT_TRUE(
        !meet ||
        getFootprint(tensors[0])->mayOverlap(*getFootprint(tensors[1])));
  }
}

TEST(TensorLayout, ColumnHalvesAreApart) {
  Extents shape = {5, 8}, strides = {16, 1};
  Footprint left = *getFootprint({4096, ElementType::F16, shape, strides});
  EXPECT_FALSE(left.mayOverlap(
      *getFootprint({4096 + 16, ElementType::F16, shape, strides})));
  EXPECT_TRUE(left.mayOverlap(
      *getFootprint({4096 + 14, ElementType::F16, shape, strides})));
}

TEST(TensorLayout, CopiesMergeDimensions) {
  Extents shape = {2, 1, 3, 4}, strides = {100, 7, 4, 1};
  StagingCopy copy =
      getStagingCopy({4096, ElementType::F32, shape, strides}, 0, true);
  ASSERT_EQ(copy.rank, 2);
  EXPECT_EQ(Extents(copy.extents, copy.extents + 2), (Extents{12, 2}));
  EXPECT_EQ(Extents(copy.strideBytes, copy.strideBytes + 2), (Extents{4, 400}));
}
