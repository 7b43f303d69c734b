//===- Alignment.cpp - Running a node over a section's points -------------===//

#include "Alignment.h"

using namespace gpufuse;
using namespace gpufuse::fusion;

/// Extends an offset that takes `count` values to one that tells all points of
/// the domain apart, by putting the digits that it lacks above its own.
static std::optional<IndexExpr> complete(const IndexExpr &offset, Size count,
                                         const Domain &domain) {
  if (!offset.invert(0, count))
    return std::nullopt;
  IndexExpr unused;
  for (Axis axis : {Axis::Batch, Axis::Row, Axis::Column}) {
    IndexExpr rest = IndexExpr::get(axis, domain[axis]);
    Size extent = domain[axis];
    // From the highest digit down, so that the lower ones keep their places.
    for (const IndexExpr::Term &digit : llvm::reverse(offset.getTerms())) {
      if (digit.axis != axis)
        continue;
      std::optional<Size> left = extent.divide(digit.extent);
      if (!left)
        return std::nullopt;
      extent = *left;
      rest = rest.floorDiv(digit.divisor * digit.extent) * digit.divisor +
             rest.mod(digit.divisor);
    }
    unused = unused * extent + rest;
  }
  return unused * count + offset;
}

SmallVector<PerAxis<IndexExpr>, 2>
fusion::proposeAlignments(const Plan &plan, const Node &reader,
                          const Scalar *anchor) {
  const Home &home = *plan.nodes[anchor->node].home;
  const Domain &domain = plan.sections[home.section].domain;
  Size held = plan.graph[anchor->node].getCount();
  Size points = countPoints(reader.domain);

  SmallVector<PerAxis<IndexExpr>, 2> proposals;
  std::optional<IndexExpr> read = anchor->offset, placement = home.placement;
  if (points != held) {
    // The reader broadcasts a value of the row or of a group.
    if (points != countPoints(domain))
      return proposals;
    read = complete(*read, held, reader.domain);
    placement = complete(*placement, held, domain);
  }
  if (read && placement)
    if (auto coordinates = read->invert(*placement, points);
        coordinates &&
        (coordinates->row * reader.domain.column + coordinates->column)
            .invert(0, points))
      proposals.push_back(*coordinates);

  PerAxis<IndexExpr> same = {.row = home.placement};
  if (points == held && reader.is(Node::Kind::Pointwise) &&
      !llvm::is_contained(proposals, same))
    proposals.push_back(same);
  return proposals;
}
