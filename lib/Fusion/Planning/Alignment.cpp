//===- Alignment.cpp - Running a node over a section's points -------------===//

#include "Planning/Alignment.h"

#include <set>

using namespace gpufuse;
using namespace gpufuse::fusion;

/// For an offset that takes each of `count` values, a number made of the digits
/// that it lacks. The two together tell all points of the domain apart.
static std::optional<IndexExpr>
getComplement(const IndexExpr &offset, Size count, const Domain &domain) {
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
  return unused;
}

/// The nearest offset to `read` that reaches each of `count` elements once. It
/// differs only within the shortest aligned runs that it can.
static std::optional<IndexExpr> straighten(const IndexExpr &read, Size count,
                                           const Domain &domain) {
  std::set<Size> runs = {1, count};
  for (const IndexExpr::Term &term : read.getTerms())
    if (term.stride.getFactor() > 0)
      runs.insert(term.stride);
  for (Size run : runs)
    if (std::optional<Size> numRuns = count.divide(run)) {
      IndexExpr which = read.floorDiv(run);
      if (auto within = getComplement(which, *numRuns, domain))
        return which * run + *within;
    }
  return std::nullopt;
}

std::optional<PerAxis<IndexExpr>>
fusion::align(const GraphPlan &plan, const Node &reader, const Scalar *anchor) {
  const Home &home = *plan.nodes[anchor->node].home;
  const Domain &domain = plan.sections[home.section].domain;
  Size held = plan.graph[anchor->node].getCount();
  Size points = countPoints(reader.domain);

  IndexExpr placement = home.placement;
  // The reader packs neighbouring columns into a word.
  for (int64_t count : {2, 4, 8})
    if (reader.is(Node::Kind::Pointwise) && reader.elementType.isInteger() &&
        points * count == held && held == countPoints(domain) &&
        anchor->offset.floorDiv(count) == reader.getOwnOffset() &&
        placement.mod(count) ==
            IndexExpr::get(Axis::Column, domain.column).mod(count) &&
        placement.floorDiv(count).invert(0, points))
      return PerAxis<IndexExpr>{.row = placement.floorDiv(count)};

  std::optional<IndexExpr> read;
  if (points == held) {
    read = straighten(anchor->offset, held, reader.domain);
  } else if (points == countPoints(domain)) {
    // The reader broadcasts a value of the row or of a group.
    auto readerRest = getComplement(anchor->offset, held, reader.domain);
    auto sectionRest = getComplement(placement, held, domain);
    if (readerRest && sectionRest) {
      read = *readerRest * held + anchor->offset;
      placement = *sectionRest * held + placement;
    }
  }
  auto coordinates = read ? read->invert(placement, points) : std::nullopt;
  if (!coordinates ||
      !(coordinates->row * reader.domain.column + coordinates->column)
           .invert(0, points))
    return std::nullopt;
  return coordinates;
}
