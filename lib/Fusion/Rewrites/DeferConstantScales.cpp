//===- DeferConstantScales.cpp - Move a constant factor past a GEMM -------===//

#include "Graph/Contractions.h"
#include "Rewrites/Algebra.h"
#include "Rewrites/Rewrites.h"

using namespace gpufuse;
using namespace gpufuse::fusion;

/// `x` and `c`, if `operand` is `c * x` for an `x` of the same type.
static std::optional<std::pair<const Scalar *, double>>
findScale(const Graph &graph, const Scalar *operand) {
  Type type = graph[operand->node].elementType;
  // To scale a value into 8 bits is to quantise it.
  if (!readsPointwise(graph, operand) || type.getIntOrFloatBitWidth() < 16)
    return std::nullopt;
  const Scalar *value = graph.expand(operand);
  if (const Scalar *narrow = value->getRounded();
      narrow && narrow->type == type)
    value = value->stripRounding();
  auto scaled = matchScaled(value);
  if (!scaled || !scaled->first->is(Scalar::Kind::Read) ||
      graph[scaled->first->node].elementType != type)
    return std::nullopt;
  return scaled;
}

void fusion::deferConstantScales(Graph &graph, Decisions &decisions) {
  if (graph.numerics == Numerics::Strict)
    return;
  std::vector<bool> followsGemm = graph.findFollowers(Node::Kind::Contraction);
  for (NodeId id : graph.getLiveNodes()) {
    if (!graph[id].is(Node::Kind::Contraction))
      continue;
    Node unscaled = graph[id];
    double scale = 1;
    unscaled.forEachOperand([&](const Scalar *&operand, Axis free,
                                const Domain &domain) {
      auto scaled = findScale(graph, operand);
      // An epilogue writes the scaled operand at no cost.
      if (!scaled ||
          !decisions.chooses({Subject::ConstantScale, graph.describeGemm(id)},
                             Option::AfterGemm, Option::BeforeGemm,
                             !followsGemm[operand->node]))
        return;
      operand = getMatrix(graph, scaled->first, free, domain,
                          graph[operand->node].elementType, unscaled.source);
      scale *= scaled->second;
    });
    if (scale == 1)
      continue;

    Type f32 = unscaled.elementType = unscaled.lhs->type;
    const Scalar *product =
        graph.read(graph.add(unscaled), unscaled.getOwnOffset());
    const Scalar *body =
        graph.pool.getOp(kMulF, {product, graph.pool.getConstant(scale, f32)});
    graph.makePointwise(id, body);
  }
}
