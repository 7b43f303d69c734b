//===- Prologue.cpp - Row statistics from a GEMM's own operand ------------===//

#include "Planning/Prologue.h"

#include "Planning/Evaluator.h"

using namespace gpufuse;
using namespace gpufuse::fusion;
using Kind = Scalar::Kind;

/// A prologue runs in the main loop, once for each tile of columns.
constexpr unsigned kMaxPrologueScalars = 32;

std::optional<Kernel> fusion::matchPrologue(GraphPlan &plan, const Node &gemm) {
  if (gemm.statistics.empty())
    return std::nullopt;
  Graph &graph = plan.graph;
  PerAxis<IndexExpr> own = IndexExpr::getCoordinates(gemm.domain);
  Type type = graph[gemm.lhs->node].elementType;
  Evaluator evaluator(plan);
  Kernel kernel;
  SmallVector<const Scalar *> roots;
  for (const Scalar *read : gemm.statistics) {
    const Node &reduction = graph[read->node];
    const std::optional<Home> &home = plan.nodes[read->node].home;
    // A statistic that an earlier epilogue takes is free already.
    if (!home || plan.sections[home->section].gemm ||
        !reduction.body->is(Kind::Reduce) || !read->type.isF32() ||
        reduction.body->getReduceKind() != ReduceKind::Sum ||
        reduction.domain.column != gemm.domain.depth)
      return std::nullopt;
    roots.push_back(
        evaluator.evaluate(reduction.body->operands[0],
                           {.row = read->offset, .column = own.depth}));
    kernel.statistics.push_back(graph.pool.getStatistic(roots.back()));
  }
  const Scalar *multiplied =
      graph.pool.convert(evaluator.evaluate(gemm.lhs, own), type);
  roots.push_back(multiplied);

  const Scalar *stored = nullptr;
  bool isLegal = true;
  ScalarSet seen;
  for (const Scalar *root : roots)
    forEachScalar(root, seen, [&](const Scalar *scalar) {
      if (!stored && scalar->is(Kind::Load) && scalar->varies.depth)
        stored = scalar;
      else if (scalar->is(Kind::Load) || scalar->is(Kind::Index))
        isLegal &= !scalar->varies.row;
      else
        isLegal &= scalar->is(Kind::Op) || scalar->is(Kind::Constant);
    });
  if (!isLegal || seen.size() > kMaxPrologueScalars || !stored ||
      stored->type != type || !isMatrixLayout(stored->offset, Axis::Row) ||
      stored->offset.getStride(Axis::Depth) != Size(1))
    return std::nullopt;
  kernel.lhs = graph.pool.getMatrix(stored, multiplied);
  return kernel;
}
