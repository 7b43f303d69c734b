//===- Exactness.h - Which types hold a value without rounding --*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_REWRITES_EXACTNESS_H
#define GPUFUSE_LIB_FUSION_REWRITES_EXACTNESS_H

#include "Graph/Graph.h"

namespace gpufuse::fusion {

/// Whether the float `value` is sure to be a number of `type`.
bool isExactIn(const Graph &graph, const Scalar *value, Type type);

/// The same for bf16, apart from numbers below the least normal f32. So it
/// holds for an fp8 times a power of two, and for an fp4 times an fp8.
bool fitsBf16(const Graph &graph, const Scalar *value);

/// The same value, without the roundings that change nothing, and with small
/// integers made short before they become floats.
const Scalar *simplifyCasts(const Graph &graph, const Scalar *value);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_REWRITES_EXACTNESS_H
