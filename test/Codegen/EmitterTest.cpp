//===- EmitterTest.cpp - The text that code generation writes -------------===//

#include "IndexEmitter.h"
#include "SourceWriter.h"

#include "gpufuse/Codegen/Codegen.h"
#include "gpufuse/Dialect/Passes.h"
#include "gpufuse/Dialect/Summary.h"
#include "gpufuse/Target/Legality.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

using namespace gpufuse;
using namespace mlir;

namespace {

TEST(SourceWriter, IndentsBlocksAndRawStrings) {
  SourceWriter out;
  {
    auto branch = out.block("if ($0 > $1)", "x", 2);
    out.line(R"(
      f($0,
        y);)",
             true);
    branch.otherwise();
    auto none = out.guard("");
    out.comment("$0");
  }
  EXPECT_EQ(out.str(),
            "if (x > 2) {\n  f(true,\n    y);\n} else {\n  // $0\n}\n");
}

TEST(IndexEmitter, WidensWhereAnOffsetMayPassAnInt) {
  auto getOffset = [](Size rows) {
    IndexExpr offset = IndexExpr::get(Axis::Row, rows) * 4096 +
                       IndexExpr::get(Axis::Column, 8192).mod(4096);
    return emitIndex(offset, {"b", "m + i", "n", "k"});
  };
  EXPECT_EQ(getOffset(1024), "int(m + i) * 4096 + int(asUnsigned(n) % 4096)");
  std::string wide = "i64(m + i) * 4096 + i64(asUnsigned(n) % 4096)";
  EXPECT_EQ(getOffset(1 << 20), wide);
  EXPECT_EQ(getOffset(Size::getSymbol(0)), wide);
}

class EmitKernel : public testing::Test {
protected:
  /// The kernel itself, without its prelude. `body` makes %y of the f32 %x.
  std::string emit(StringRef body, StringRef result, StringRef label = "a",
                   StringRef attributes = "") {
    context
        .loadDialect<GpufuseDialect, arith::ArithDialect, math::MathDialect>();
    auto module =
        parseSourceString<ModuleOp>(substitute(R"(
      %in = arith.constant dense<1.0> : tensor<8x64xf32>
      gpufuse.kernel "$2" batch 1 rows 8 ins(%a = %in : tensor<8x64xf32>)
          -> (tensor<8x64x$1>) $3 {
        gpufuse.section columns 64 {
          %x = gpufuse.load %a[m * 64 + n] : tensor<8x64xf32>
          $0
          gpufuse.store %y to 0[m * 64 + n] : $1
        }
      })",
                                               body, result, label, attributes),
                                    &context);
    KernelOp kernel = *module->getOps<KernelOp>().begin();
    settleMath(kernel);
    KernelSummary summary = summarize(kernel, {});
    KernelConfig config =
        enumerateConfigs(summary, getDefaultGpu(Arch::Sm90a))->front();
    std::string source =
        emitKernel(kernel, summary, config, Arch::Sm90a)->source;
    return source.substr(source.find("__global__"));
  }

  bool approximates(StringRef body, StringRef result,
                    StringRef attributes = "") {
    return StringRef(emit(body, result, "a", attributes)).contains("fast::");
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
};

TEST_F(EmitKernel, NoTextOfTheInputReachesTheSource) {
  EXPECT_EQ(emit("%y = math.exp %x : f32", "f32"),
            emit(R"x(%y = math.exp %x {gpufuse.approximation = "trap()"} : f32
                    loc("elsewhere"))x",
                 "f32", "*/ #error"));
}

TEST_F(EmitKernel, ApproximatesOnlyWhatARoundingHides) {
  StringRef narrow = R"(%e = math.exp %x : f32
                        %y = arith.truncf %e : f32 to bf16)";
  EXPECT_TRUE(approximates(narrow, "bf16"));
  EXPECT_FALSE(approximates(narrow, "bf16", "attributes {numerics = 1 : i32}"));
  EXPECT_FALSE(approximates("%y = math.exp %x : f32", "f32"));
  for (StringRef magnifier : {"math.floor", "math.sin"})
    EXPECT_FALSE(approximates(substitute(R"(%e = math.exp %x : f32
                                 %f = $0 %e : f32
                                 %y = arith.truncf %f : f32 to bf16)",
                                         magnifier),
                              "bf16"));
}

TEST_F(EmitKernel, OnlyAProductWithOneUseMayBeContracted) {
  auto isRounded = [&](StringRef other, StringRef attributes) {
    return StringRef(emit(substitute(R"(%p = arith.mulf %x, %x : f32
                                        %y = arith.addf %p, $0 : f32)",
                                     other),
                          "f32", "a", attributes))
        .contains("__fmul_rn");
  };
  EXPECT_FALSE(isRounded("%x", ""));
  EXPECT_TRUE(isRounded("%p", ""));
  EXPECT_TRUE(isRounded("%x", "attributes {numerics = 1 : i32}"));
}

TEST_F(EmitKernel, ASumTakesNoCoarseApproximation) {
  auto isCoarse = [&](StringRef op) {
    return StringRef(emit(substitute(R"(%t = math.tanh %x : f32
                              %u = $0 %t, %x : f32
                              %y = arith.truncf %u : f32 to bf16)",
                                     op),
                          "bf16"))
        .contains("coarse");
  };
  EXPECT_TRUE(isCoarse("arith.mulf"));
  EXPECT_FALSE(isCoarse("arith.subf"));
}

} // namespace
