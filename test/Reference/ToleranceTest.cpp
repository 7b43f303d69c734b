//===- ToleranceTest.cpp - What a check accepts and what it catches -------===//

#include "Subject.h"
#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"

#include <cmath>
#include <functional>

namespace gpufuse::test {
namespace {

using enum ElementType;

double roundTo(ElementType type, double value) {
  return makeTensor(type, {}, {value}).get(0);
}

/// tanh(a @ b) for square `b`, as a kernel with some fault might compute it.
struct Layer {
  Layer(ElementType type, int64_t rows, int64_t width)
      : type(type), rows(rows), width(width),
        subject(absl::StrReplaceAll(
            R"(func.func @f(%a: tensor<$Mx$Nx$T>, %b: tensor<$Nx$Nx$T>)
                   -> tensor<$Mx$Nx$T> {
                 %zero = arith.constant dense<0.0> : tensor<$Mx$Nx$T>
                 %0 = linalg.matmul
                     ins(%a, %b : tensor<$Mx$Nx$T>, tensor<$Nx$Nx$T>)
                     outs(%zero : tensor<$Mx$Nx$T>) -> tensor<$Mx$Nx$T>
                 %1 = math.tanh %0 : tensor<$Mx$Nx$T>
                 return %1 : tensor<$Mx$Nx$T>
               })",
            {{"$M", std::to_string(rows)},
             {"$N", std::to_string(width)},
             {"$T", std::string(getName(type))}})),
        arguments({makeRandom(type, {rows, width}, 1),
                   makeRandom(type, {width, width}, 2)}),
        depth(width) {}

  HostTensor compute() const {
    Values a, b, y;
    for (int64_t i = 0; i < rows * width; ++i)
      a.push_back(roundTo(factorType, arguments[0].get(i)));
    for (int64_t i = 0; i < width * width; ++i)
      b.push_back(roundTo(factorType, arguments[1].get(i)));
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < width; ++j) {
        float sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += float(a[i * width + k] *
                       b[transposes ? j * width + k : k * width + j]);
          if (accumulatesNarrowly && k % 16 == 15)
            sum = float(roundTo(type, sum));
        }
        y.push_back(std::tanh(storesProduct ? roundTo(type, sum) : sum));
      }
    }
    return makeTensor(type, {rows, width}, y);
  }

  ResultCheck check(const CheckOptions &options = {}) {
    return subject.check(arguments, compute(), options);
  }

  ElementType type;
  int64_t rows, width;
  Subject subject;
  Tensors arguments;

  int64_t depth;
  ElementType factorType = F32;
  bool transposes = false;
  bool storesProduct = false;
  bool accumulatesNarrowly = false;
};

class Tolerance : public ::testing::TestWithParam<ElementType> {};

TEST_P(Tolerance, AcceptsFusedAndUnfusedRoundings) {
  Layer layer(GetParam(), 33, 129);
  ResultCheck fused = layer.check();
  EXPECT_TRUE(fused.passed());
  EXPECT_EQ(fused.numChecked, 33 * 129);
  EXPECT_EQ(fused.numUndetermined, 0);
  layer.storesProduct = true;
  EXPECT_TRUE(layer.check().passed());
  EXPECT_TRUE(layer.check({.strict = true}).passed());
}

TEST_P(Tolerance, CatchesOneWrongElement) {
  Layer layer(GetParam(), 33, 129);
  HostTensor result = layer.compute();
  int64_t offset = 20 * 129 + 77;
  double change = GetParam() == BF16  ? 0x1p-5
                  : GetParam() == F16 ? 0x1p-8
                                      : 1e-4;
  result.set(offset, result.get(offset) * (1 - change));
  ResultCheck check = layer.subject.check(layer.arguments, result);
  EXPECT_EQ(check.numWrong, 1);
  EXPECT_EQ(check.worst.index, std::vector<int64_t>({20, 77}));
}

TEST_P(Tolerance, CatchesAMissedTranspose) {
  Layer layer(GetParam(), 1, 16);
  layer.transposes = true;
  EXPECT_GE(layer.check().numWrong, 14);
}

TEST_P(Tolerance, CatchesOneDroppedTerm) {
  Layer layer(GetParam(), 2, 513);
  layer.depth = 512;
  EXPECT_GT(layer.check().numWrong, 100);
}

INSTANTIATE_TEST_SUITE_P(, Tolerance, ::testing::Values(BF16, F16, F32),
                         [](const auto &test) {
                           return std::string(getName(test.param));
                         });

TEST(Contract, RefusesSixteenBitAccumulation) {
  Layer layer(BF16, 4, 256);
  layer.accumulatesNarrowly = true;
  EXPECT_FALSE(layer.check().passed());
}

TEST(Contract, AllowsTf32OnlyWhenAsked) {
  Layer layer(F32, 8, 256);
  // f16 has as many digits as TF32.
  layer.factorType = F16;
  EXPECT_FALSE(layer.check().passed());
  EXPECT_TRUE(layer.check({.tf32 = true}).passed());
}

TEST(Contract, AllowsTf32ToTruncate) {
  Layer layer(F32, 1, 256);
  double largestLoss = 1 + 0x1p-10 - 0x1p-23;
  layer.arguments = {makeTensor(F32, {1, 256}, {largestLoss * 0x1p-12}),
                     makeTensor(F32, {256, 256}, {largestLoss})};
  HostTensor truncated = makeTensor(F32, {1, 256}, {std::tanh(0x1p-4)});
  EXPECT_TRUE(
      layer.subject.check(layer.arguments, truncated, {.tf32 = true}).passed());
}

TEST(Contract, SamplesALargeProgramAndItsEdges) {
  Layer layer(F16, 300, 64);
  CheckOptions cheap = {.workLimit = 20000};
  HostTensor right = layer.compute();
  ResultCheck check = layer.subject.check(layer.arguments, right, cheap);
  EXPECT_TRUE(check.passed());
  EXPECT_GT(check.numChecked, 8 * 64);
  EXPECT_LT(check.numChecked, check.numElements / 4);
  for (auto [row, column] :
       {std::pair(0, 31), {299, 31}, {256, 5}, {171, 0}, {171, 63}}) {
    HostTensor wrong = right;
    wrong.set(row * 64 + column, 2);
    EXPECT_EQ(layer.subject.check(layer.arguments, wrong, cheap).numWrong, 1)
        << row << ", " << column;
  }
}

/// From %0 to %8. (x + x) - x is x again, but sigma triples each time.
std::string inflateSigma() {
  std::string text;
  for (int i = 0; i < 8; ++i)
    text += absl::StrReplaceAll(
        "%twice$I = arith.addf %$I, %$I : !t "
        "%$J = arith.subf %twice$I, %$I : !t\n",
        {{"$I", std::to_string(i)}, {"$J", std::to_string(i + 1)}});
  return text;
}

TEST(Contract, StaysTightWhereErrorsCancel) {
  std::string text = "!t = tensor<400xbf16> func.func @f(%x: !t) -> !t {"
                     "%0 = math.exp %x : !t\n" +
                     inflateSigma();
  Subject subject(text + "return %8 : !t }");
  Tensors arguments = {makeRandom(BF16, {400}, 1)};
  HostTensor result = makeTensor(BF16, {400}, subject.evaluate(arguments)[0]);
  ResultCheck right = subject.check(arguments, result);
  EXPECT_TRUE(right.passed());
  EXPECT_LT(right.relativeTolerance, 0.15);
  for (int64_t i = 0; i < 16; ++i)
    result.set(i, 0);
  EXPECT_EQ(subject.check(arguments, result).numWrong, 16);
}

TEST(Contract, NarrowsForSmallAndIntegerResults) {
  for (ElementType type : {BF16, ElementType::I32}) {
    Subject subject(absl::StrReplaceAll(
        "!t = tensor<6xbf16> func.func @f(%x: !t) -> tensor<6x$T> {"
        "%0 = math.exp %x : !t\n" +
            inflateSigma() +
            (type == BF16 ? "return %8 : !t }"
                          : "%y = arith.fptosi %8 : !t to tensor<6xi32>\n"
                            "return %y : tensor<6xi32> }"),
        {{"$T", std::string(getName(type))}}));
    Tensors arguments = {makeTensor(BF16, {6}, {0.375, 0.875})};
    HostTensor right = makeTensor(type, {6}, subject.evaluate(arguments)[0]);
    EXPECT_TRUE(subject.check(arguments, right).passed());
    EXPECT_EQ(subject.check(arguments, makeTensor(type, {6}, {0})).numWrong, 6);
  }
}

TEST(Contract, WhatItCannotJudgeIsNoPass) {
  // The difference is all rounding error.
  Subject subject(R"(!t = tensor<8xbf16>
      func.func @f(%x: !t) -> !t {
        %e = math.exp %x : !t
        %l = math.log %e : !t
        %d = arith.subf %l, %x : !t
        %y = arith.divf %x, %d : !t
        return %y : !t
      })");
  ResultCheck check = subject.check({makeRandom(BF16, {8}, 1)},
                                    makeTensor(BF16, {8}, {std::nan("")}));
  EXPECT_EQ(check.numWrong, 0);
  EXPECT_FALSE(check.isConclusive());
  EXPECT_FALSE(check.passed());
}

/// A function of one vector, whose `body` turns %x into %y.
Subject elementwise(const char *type, const char *body) {
  return Subject(absl::StrReplaceAll(
      R"(!t = tensor<?x$T>
         func.func @f(%x: !t) -> !t { $BODY return %y : !t })",
      {{"$T", type}, {"$BODY", body}}));
}

int64_t countWrong(Subject &subject, ElementType type, const Values &x,
                   const Values &y, const CheckOptions &options = {}) {
  std::vector<int64_t> shape = {std::ssize(x)};
  return subject
      .check({makeTensor(type, shape, x)}, makeTensor(type, shape, y), options)
      .numWrong;
}

TEST(Contract, CopiesAreExact) {
  Subject negate = elementwise("f32", "%y = arith.negf %x : !t");
  EXPECT_EQ(countWrong(negate, F32, {1, 1}, {-1, -1 - 0x1p-23}), 1);
}

TEST(Contract, NaNAndInfinityAreExact) {
  Subject logarithm = elementwise("f32", "%y = math.log %x : !t");
  Values x = {-1, 0, INFINITY, 1};
  EXPECT_EQ(countWrong(logarithm, F32, x, {NAN, -INFINITY, INFINITY, 0}), 0);
  HostTensor input = makeTensor(F32, {4}, x);
  EXPECT_EQ(logarithm.check({input}, input).numNotFinite, 3);
  EXPECT_EQ(countWrong(logarithm, F32, x, {0, INFINITY, 3e38, NAN}), 4);
  EXPECT_EQ(countWrong(logarithm, F32, x, {INFINITY, NAN, NAN, INFINITY}), 4);
}

TEST(Contract, OnlyStrictNumericsOverflowBetweenOps) {
  Subject magnitude =
      elementwise("f16", "%0 = arith.mulf %x, %x : !t  %y = math.sqrt %0 : !t");
  EXPECT_EQ(countWrong(magnitude, F16, {300}, {300}), 0);
  EXPECT_EQ(countWrong(magnitude, F16, {300}, {INFINITY}), 1);
  EXPECT_EQ(countWrong(magnitude, F16, {300}, {300}, {.strict = true}), 1);
  EXPECT_EQ(countWrong(magnitude, F16, {300}, {INFINITY}, {.strict = true}), 0);

  Subject square = elementwise("f16", "%y = arith.mulf %x, %x : !t");
  EXPECT_EQ(countWrong(square, F16, {300, 300}, {INFINITY, 65504}), 1);
}

TEST(Contract, ACastMustBeKept) {
  Subject roundTrip = elementwise("f32", R"(
      %0 = arith.truncf %x : !t to tensor<?xf16>
      %y = arith.extf %0 : tensor<?xf16> to !t)");
  EXPECT_EQ(countWrong(roundTrip, F32, {2049}, {2048}), 0);
  EXPECT_EQ(countWrong(roundTrip, F32, {2049}, {2049}), 1);
}

TEST(Contract, AComparisonInDoubtMayGoEitherWay) {
  // x * x > x ? x : -x, where the square of 1 + 2^-7 is within a rounding of x.
  Subject step = elementwise("bf16", R"(
      %square = arith.mulf %x, %x : !t
      %above = arith.cmpf ogt, %square, %x : !t
      %negated = arith.negf %x : !t
      %y = arith.select %above, %x, %negated : tensor<?xi1>, !t)");
  double close = 1 + 0x1p-7;
  EXPECT_EQ(countWrong(step, BF16, {close, close}, {close, -close}), 0);
  EXPECT_EQ(countWrong(step, BF16, {1.5, 1.5}, {1.5, -1.5}), 1);
}

TEST(Contract, ReportsWhatItCannotDecide) {
  // The divisor is a difference of one rounding.
  Subject pole = elementwise("bf16", R"(
      %square = arith.mulf %x, %x : !t
      %difference = arith.subf %square, %x : !t
      %y = arith.divf %x, %difference : !t)");
  ResultCheck check = pole.check({makeTensor(BF16, {2}, {1 + 0x1p-7, 3})},
                                 makeTensor(BF16, {2}, {NAN, 0.25}));
  EXPECT_EQ(check.numUndetermined, 1);
  EXPECT_EQ(
      CheckReport{{check}}.str(),
      "result0: 1 wrong among all 2 bf16 elements (relative error 0.5, "
      "tolerance 0.011); 1 are so ill-conditioned that any value passes; [1] "
      "is 0.25, not 0.5 +- 0.0056\n");
}

} // namespace
} // namespace gpufuse::test
