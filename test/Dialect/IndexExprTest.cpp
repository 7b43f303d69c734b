#include "gpufuse/Dialect/IndexExpr.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

using namespace gpufuse;

static IndexExpr row(Size extent) { return IndexExpr::get(Axis::Row, extent); }
static IndexExpr column(Size extent) {
  return IndexExpr::get(Axis::Column, extent);
}

TEST(IndexExpr, AHeadTransposeAndItsInverseCancel) {
  IndexExpr m = row(4), n = column(6);
  IndexExpr stored = n.floorDiv(3) * 12 + m * 3 + n.mod(3);
  EXPECT_EQ(stored.str(), "(n floordiv 3) * 12 + m * 3 + n mod 3");
  auto coordinates = stored.invert(stored, 24);
  ASSERT_TRUE(coordinates);
  EXPECT_EQ(coordinates->row, m);
  EXPECT_EQ(coordinates->column, n);
}

TEST(IndexExpr, SplitsDynamicExtents) {
  Size batch = Size::getSymbol(0), sequence = Size::getSymbol(1);
  IndexExpr m = row(batch * sequence), n = column(64);
  IndexExpr offset = m * 64 + n;
  EXPECT_EQ(offset.floorDiv(64), m);
  EXPECT_EQ(offset.floorDiv(sequence * 64).str(), "m floordiv s1");
  EXPECT_EQ(offset.floorDiv(sequence * 64) * (sequence * 64) +
                offset.mod(sequence * 64),
            offset);
  EXPECT_TRUE(offset.isWithin(batch * sequence * 64));
  EXPECT_FALSE(offset.isWithin(batch * 64));
}

TEST(IndexExpr, OnlyBijectionsInvert) {
  IndexExpr m = row(4), n = column(6);
  EXPECT_FALSE((m * 8 + n).invert(0, 32));
  EXPECT_FALSE((m * 6 + n + 1).invert(0, 24));
  EXPECT_FALSE((m.mod(2) * 4 + m).invert(0, 8));
  EXPECT_TRUE(IndexExpr().invert(0, 1));
}

TEST(IndexExpr, VectorWidthFollowsStridesAndOffsets) {
  IndexExpr m = row(4), n = column(256);
  EXPECT_EQ((m * 256 + n).getVectorWidth(Axis::Column, 8), 8);
  EXPECT_EQ((m * 260 + n).getVectorWidth(Axis::Column, 8), 4);
  EXPECT_EQ((n + 2).getVectorWidth(Axis::Column, 8), 2);
  EXPECT_EQ((n + 32).mod(96).getVectorWidth(Axis::Column, 8), 8);
  EXPECT_EQ((n * 4 + m).getVectorWidth(Axis::Column, 8), 1);
}

TEST(IndexExpr, RandomExpressionsKeepTheirValues) {
  struct Sample {
    IndexExpr expr;
    std::function<int64_t(int64_t, int64_t)> value;
  };
  auto floorDiv = [](int64_t a, int64_t b) { return a / b - (a % b < 0); };
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const int64_t symbols[] = {int64_t(1 + random() % 4)};
    auto drawSize = [&] {
      Size size = 1 + random() % 8;
      return random() % 4 ? size : size * Size::getSymbol(0);
    };
    Size rows = drawSize(), columns = drawSize() * 3;
    std::vector<Sample> samples = {
        {row(rows), [](int64_t m, int64_t) { return m; }},
        {column(columns), [](int64_t, int64_t n) { return n; }},
        {1, [](int64_t, int64_t) { return 1; }}};
    for (int step = 0; step < 8; ++step) {
      Sample a = samples[random() % samples.size()], b = samples.back();
      Size size = drawSize();
      int64_t by = size.evaluate(symbols);
      Sample choices[] = {
          {a.expr * size + b.expr,
           [=](auto m, auto n) { return a.value(m, n) * by + b.value(m, n); }},
          {a.expr - b.expr,
           [=](auto m, auto n) { return a.value(m, n) - b.value(m, n); }},
          {b.expr.floorDiv(size),
           [=](auto m, auto n) { return floorDiv(b.value(m, n), by); }},
          {b.expr.mod(size), [=](auto m, auto n) {
             int64_t value = b.value(m, n);
             return value - floorDiv(value, by) * by;
           }}};
      samples.push_back(choices[random() % 4]);
    }
    const Sample &last = samples.back();
    for (int64_t m = 0; m < rows.evaluate(symbols); ++m)
      for (int64_t n = 0; n < columns.evaluate(symbols); ++n)
        ASSERT_EQ(last.expr.evaluate({0, m, n, 0}, symbols), last.value(m, n))
            << last.expr.str() << " at " << m << ", " << n;
  }
}
