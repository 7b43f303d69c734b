//===- UnrollShortSums.cpp - A sum of a few rows, written out -------------===//
//
// Under grouped-query attention, the gradient of a key sums those of a few
// heads. As a reduction that takes a kernel of its own. As a few additions it
// joins whatever reads it.
//
//===----------------------------------------------------------------------===//

#include "Rewrites/Rewrites.h"

using namespace gpufuse;
using namespace gpufuse::fusion;

constexpr int64_t kMaxTerms = 16;

void fusion::unrollShortSums(Graph &graph, Decisions &decisions) {
  std::vector<bool> followsGemm = graph.findFollowers(Node::Kind::Contraction);
  std::vector<bool> feedsGemm = graph.findGemmAncestors();
  for (NodeId id : graph.getLiveNodes()) {
    const Node &node = graph[id];
    Size terms = node.domain.column;
    if (!node.isSum() || !feedsGemm[id] || !terms.isStatic() ||
        terms.getFactor() > kMaxTerms)
      continue;
    // An epilogue takes its own sums, and neighbours are one vector.
    bool sumsRows = true;
    node.forEachRead([&](const Scalar *read) {
      sumsRows &= !followsGemm[read->node] &&
                  read->offset.getStride(Axis::Column) != Size(1);
    });
    if (!sumsRows ||
        !decisions.chooses(
            {Subject::ShortSum, node.domain.row.str() + "x" + terms.str()},
            Option::Unrolled, Option::Whole))
      continue;

    const Scalar *sum = nullptr;
    for (int64_t n = 0; n < terms.getFactor(); ++n) {
      const Scalar *term = graph.pool.bind(
          node.body->operands[0], {.row = node.getOwnOffset(), .column = n});
      sum = sum ? graph.pool.getOp(kAddF, {sum, term}) : term;
    }
    graph.makePointwise(id, graph.roundResult(sum, node));
  }
}
