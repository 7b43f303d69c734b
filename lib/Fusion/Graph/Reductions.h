//===- Reductions.h - What kind of reduction a generic is -------*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_GRAPH_REDUCTIONS_H
#define GPUFUSE_LIB_FUSION_GRAPH_REDUCTIONS_H

#include "Graph/BodyTranslator.h"

namespace gpufuse::fusion {

/// One result of a generic with loops to reduce. Its expressions are over the
/// result's offset `m` and the row-major position `n` in those loops.
struct ReducingLoop {
  OpResult result;
  Shape shape;
  Shape reduced;
  /// For all of the op's results.
  ArrayRef<const Scalar *> inits, yields;
};

/// Adds the nodes that compute the result: a contraction if it is one, else a
/// reduction by a known combiner, else a sequential fold.
NodeId addReduction(Graph &graph, BodyTranslator &translator,
                    const ReducingLoop &loop);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_GRAPH_REDUCTIONS_H
