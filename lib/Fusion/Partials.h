//===- Partials.h - Reductions that a later kernel finishes -----*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_PARTIALS_H
#define GPUFUSE_LIB_FUSION_PARTIALS_H

#include "Plan.h"

namespace gpufuse::fusion {

/// Adds to a section the partials from which a later kernel can find `reduce`,
/// the value of the node `reduction` over `span`, and returns its value in
/// terms of them, at the section's coordinates. Returns null, and adds nothing,
/// if it cannot be done.
///
/// The operand may itself need an earlier reduction of the same row, which no
/// tile knows. That works for sums in which the earlier result `s` is a shift:
///
///     sum exp(x - s)  =  exp(c - s) * sum exp(x - c)        c = max x
///     sum (x - s)^2   =  N (c - s)^2 + sum (x - c)^2        c = mean x
///     sum w (x - s)   =  sum w x - s * sum w
const Scalar *addPartials(Plan &plan, NodeId reduction, SectionId section,
                          const Scalar *reduce, Span span);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_PARTIALS_H
