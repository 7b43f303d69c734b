//===- BodyTranslator.h - From scalar ops to expressions --------*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_GRAPH_BODYTRANSLATOR_H
#define GPUFUSE_LIB_FUSION_GRAPH_BODYTRANSLATOR_H

#include "Graph/Graph.h"

namespace gpufuse::fusion {

/// Translates the scalar ops of a function and of its generics. This is where
/// the numerics contract decides which roundings are kept.
class BodyTranslator {
public:
  /// `tensors` gives the node of each tensor that has one so far.
  BodyTranslator(Graph &graph, const DenseMap<Value, NodeId> &tensors)
      : graph(graph), pool(graph.pool), tensors(tensors) {}

  /// Defines the op's results, or fails and sets the refusal. `loops` gives
  /// the value of each linalg.index.
  LogicalResult translate(Operation *op, ArrayRef<IndexExpr> loops = {});
  /// The same for a block, up to its terminator.
  LogicalResult translate(Block &block, ArrayRef<IndexExpr> loops);

  void define(Value value, const Scalar *scalar) { scalars[value] = scalar; }
  /// Null, with the refusal set, for a value that has no translation.
  const Scalar *lookup(Value value);
  const Scalar *translateConstant(TypedAttr constant);

  /// The element of `tensor` at `indices`: a Read where they are affine, and
  /// otherwise a Gather. Neither can leave the tensor.
  const Scalar *extract(NodeId tensor, ArrayRef<const Scalar *> indices);
  /// Replaces a Read with its value where that needs no memory.
  const Scalar *foldConstant(const Scalar *read);

  /// The type that the IR multiplies in, for a product that was translated.
  Type getProductType(const Scalar *product) const {
    return productTypes.lookup(product);
  }

  /// Records why the op at hand cannot be part of a kernel.
  LogicalResult refuse(const Twine &reason);
  StringRef getRefusal() const { return refusal; }

private:
  const Scalar *translateArithmetic(Operation *op,
                                    MutableArrayRef<const Scalar *> operands);
  const Scalar *translateAffine(Operation *op,
                                ArrayRef<const Scalar *> operands);
  LogicalResult translateIf(Operation *op, ArrayRef<IndexExpr> loops);
  const Scalar *translateTensorUse(Operation *op);

  Graph &graph;
  ScalarPool &pool;
  const DenseMap<Value, NodeId> &tensors;
  DenseMap<Value, const Scalar *> scalars;
  DenseMap<const Scalar *, Type> productTypes;
  std::string refusal;
};

/// The row-major offset of `indices` in a tensor of that shape, and back.
IndexExpr linearize(ArrayRef<IndexExpr> indices, ArrayRef<Size> shape);
SmallVector<IndexExpr> delinearize(const IndexExpr &offset,
                                   ArrayRef<Size> shape);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_GRAPH_BODYTRANSLATOR_H
