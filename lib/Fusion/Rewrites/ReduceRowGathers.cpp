//===- ReduceRowGathers.cpp - Picking one column a row, as a sum ----------===//

#include "Rewrites/Rewrites.h"

using namespace gpufuse;
using namespace gpufuse::fusion;
using Kind = Scalar::Kind;

/// Returns a Read with the value of `gather`, or null if it does not pick from
/// row `m` of its source.
static const Scalar *reduceGather(Graph &graph, const Node &reader,
                                  const Scalar &gather) {
  ScalarPool &pool = graph.pool;
  Size rows = reader.getCount();
  std::optional<Size> columns = graph[gather.node].getCount().divide(rows);
  // BodyTranslator::extract gives the affine part of the offset, then the rest.
  const Scalar *sum = gather.operands[0];
  if (!columns || *columns == 1 || !sum->is("arith.addi") ||
      sum->operands[0] != pool.getIndex(reader.getOwnOffset() * *columns))
    return nullptr;

  IndexExpr column = IndexExpr::get(Axis::Column, *columns);
  const Scalar *element =
      graph.read(gather.node, sum->operands[0]->offset + column);
  const Scalar *masked = pool.getOp(
      kSelect, {pool.getEqual(pool.getIndex(column), sum->operands[1]), element,
                pool.getConstant(0, element->type)});
  NodeId picked = graph.add({.kind = Node::Kind::Reduction,
                             .elementType = gather.type,
                             .shape = reader.shape,
                             .source = reader.source,
                             .body = pool.getReduce(ReduceKind::Sum, masked),
                             .domain = {1, rows, *columns, 1}});
  return graph.read(picked, reader.getOwnOffset());
}

void fusion::reduceRowGathers(Graph &graph) {
  std::vector<bool> followsGemm = graph.findFollowers(Node::Kind::Contraction);
  for (NodeId id : graph.getLiveNodes()) {
    Node &node = graph[id];
    if (!node.is(Node::Kind::Pointwise))
      continue;
    // A gather has the type of memory, and a Read that of its widened value.
    auto replace = [&](const Scalar *original, Scalar &&scalar) {
      const Scalar *gather =
          original->is(kExtF) ? original->operands[0] : original;
      const Scalar *read = nullptr;
      if (gather->is(Kind::Gather) && followsGemm[gather->node] &&
          original->type.isF32())
        read = reduceGather(graph, node, *gather);
      return read ? read : graph.pool.get(std::move(scalar));
    };
    node.body = graph.pool.rewrite(node.body, replace);
  }
}
