//===- PrologueEmitter.cpp - The region of gpufuse.lhs, as two lambdas ----===//

#include "Gemm/TileEpilogue.h"
#include "ScalarEmitter.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace gpufuse;

/// Declares the registers for one chunk of `load`, and adds to `fetch` what
/// fills them. Past the depth they keep old values, whose results are masked.
static void emitFetch(GemmKernel &gemm, ValueNames &names, LoadOp load,
                      int width, SourceWriter &fetch) {
  std::string name = names.make("load");
  StringRef type = getTypeName(load.getType());
  IndexExpr offset = load.getOffset();
  std::string address = names.getAddress(load.getSource(), offset);
  int vector = offset.getVectorWidth(
      Axis::Depth,
      std::min(width, countFitting(*getStorageType(load.getType()), 16)));
  while (!gemm.lhs.domain.depth.isMultipleOf(vector))
    vector /= 2;

  gemm.out.line("Vector<$0, $1> $2[$3] = {};", type, vector, name,
                width / vector);
  auto vectors = fetch.unrolledFor("v", width / vector);
  fetch.line(R"(
      if (const int k = first + $0 * v; k < depth)
        $1[v] = loadVector<$0>($2);)",
             vector, name, address);
  names.set(load, substitute("$0[e / $1][e % $1]", name, vector));
}

/// Writes `const auto name = [&](parameters) { body };`.
static void emitLambda(SourceWriter &out, StringRef name, StringRef parameters,
                       const SourceWriter &body) {
  out.line("const auto $0 = [&]($1) {", name, parameters);
  for (StringRef line : llvm::split(StringRef(body.str()).rtrim('\n'), '\n'))
    if (!line.empty())
      out.write(("  " + line).str());
  out.line("};");
}

void gpufuse::emitPrologue(GemmKernel &gemm, ValueNames &names) {
  SourceWriter &out = gemm.out;
  Region &region = gemm.builder.getKernel().getLhs().getPrologue();
  if (!gemm.lhs.summary.prologue)
    return out.line("[[maybe_unused]] NoPrologue prologue;");

  gemm.builder.include("Prologue.cuh");
  Value element = region.getArgument(0);
  auto yield = cast<YieldOp>(region.front().getTerminator());
  StringRef type = getTypeName(element.getType());
  int width = countFitting(gemm.lhs.summary.type, 16);
  bool rewrites = yield.getOperand(0) != element;
  Value unrounded = rewrites ? getUnrounded(yield.getOperand(0)) : Value();
  auto mask = [&](Value value) {
    if (!gemm.isDepthRagged(gemm.lhs))
      return names.get(value);
    return substitute("first + e < depth ? $0 : $1{}", names.get(value),
                      getTypeName(value.getType()));
  };

  out.comment("The prologue.");
  SourceWriter fetch, body, apply;
  names.set(element, "chunk[e]");
  names.takeUses();
  for (Operation &op : region.front().without_terminator()) {
    if (auto load = dyn_cast<LoadOp>(op))
      emitFetch(gemm, names, load, width, fetch);
    else if (!unrounded || &op != yield.getOperand(0).getDefiningOp() ||
             !op.hasOneUse())
      names.emit(body, &op);
  }
  for (auto [index, value] : llvm::enumerate(yield.getValues().drop_front()))
    body.line("sums[$0] += $1;", index, mask(value));
  if (unrounded) {
    apply.line("float values[$0];", width);
    body.line("values[e] = $0;", mask(unrounded));
  } else if (rewrites) {
    body.line("result.set(e, $0);", mask(yield.getOperand(0)));
  }

  apply.line("Vector<$0, $1> result = {};", type, width);
  {
    auto elements = apply.unrolledFor("e", width);
    if (names.takeUses().axes.depth)
      apply.line("const int k = min(first + e, depth - 1);");
    apply.write(body.str());
  }
  if (unrounded) {
    auto pairs = apply.unrolledFor("e", width, 2);
    apply.line("result.setRounded(e, values[e], values[e + 1]);");
  }
  apply.line("return result;");

  emitLambda(out, "fetch", "int first", fetch);
  emitLambda(
      out, "apply",
      substitute("Vector<$0, $1> chunk, int first, float *sums", type, width),
      apply);
  out.line(R"(
      auto prologue = PrologueLayout<$0, $1, $2, $3, $4, $5>::make(
          tile.getThread(), fetch, apply);)",
           type, gemm.plan.layout.rows, gemm.config.tileK,
           gemm.plan.teamThreads, yield.getNumOperands() - 1, rewrites);
}
