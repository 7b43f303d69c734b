//===- ProgressTest.cpp - Word of long launches ---------------------------===//

#include "Machine/Progress.h"

#include "gtest/gtest.h"

using gpufuse::sim::ProgressReporter;

TEST(ProgressTest, SpeaksOnlyOfLongLaunchesAndEverLessOften) {
  ProgressReporter progress("gemm", 100, /*isEnabled=*/true);
  EXPECT_EQ(progress.getLine(1, 4), "");
  EXPECT_EQ(progress.getLine(2, 5),
            "simulating gemm: 2% after 5 s, about 4 min to go");
  EXPECT_EQ(progress.getLine(3, 9), "");
  EXPECT_EQ(progress.getLine(50, 10),
            "simulating gemm: 50% after 10 s, about 10 s to go");
}

TEST(ProgressTest, GivesALowerBoundUntilAClusterEnds) {
  ProgressReporter progress("gemm", 132, /*isEnabled=*/true);
  EXPECT_EQ(progress.getLine(0, 180),
            "simulating gemm: 0% after 3 min, more than 3.3 hours to go");
}
