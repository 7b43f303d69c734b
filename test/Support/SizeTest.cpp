#include "gpufuse/Support/Size.h"

#include <gtest/gtest.h>

using gpufuse::Size;

TEST(Size, DividesOnlyWhenWholeForEverySymbolValue) {
  Size rows = Size::getSymbol(0) * Size::getSymbol(1) * 64;
  EXPECT_EQ(rows.divide(Size::getSymbol(1) * 16), Size::getSymbol(0) * 4);
  EXPECT_FALSE(rows.divide(128));
  EXPECT_FALSE(rows.divide(Size::getSymbol(2)));
  EXPECT_FALSE(rows.divide(0));
  EXPECT_EQ(Size(0).divide(rows), Size(0));
}

TEST(Size, EvaluatesAndPrints) {
  Size size = Size::getSymbol(1) * Size::getSymbol(1) * 3;
  const int64_t symbols[] = {7, 5};
  EXPECT_EQ(size.evaluate(symbols), 75);
  EXPECT_EQ(size.str(), "s1 * s1 * 3");
  EXPECT_EQ(Size::gcd(size, Size::getSymbol(1) * 12), Size::getSymbol(1) * 3);
  EXPECT_EQ(size * 0, Size(0));
}
