//===- Precision.h - How accurate each value has to be ----------*- C++ -*-===//
//
// Works back from what a kernel writes. A result in bf16 stays within one unit
// in the last place if the value that is rounded has a relative error of 2^-9.
// A product passes that allowance on to its factors. A sum may cancel, so its
// terms must be about as good as f32 arithmetic makes them. An `f32` result, a
// comparison or a `floor` shows any error at all.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_LIB_DIALECT_TRANSFORMS_PRECISION_H
#define GPUFUSE_LIB_DIALECT_TRANSFORMS_PRECISION_H

#include "gpufuse/Dialect/ScalarOps.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace gpufuse {

struct Precision {
  /// The relative error may be 2^-bits.
  int bits = 0;
  /// The value is divided by, or its root or logarithm is taken, so a subnormal
  /// must not become zero.
  bool keepsSubnormals = false;

  bool isExact() const { return bits >= kExactBits; }
};

class PrecisionAnalysis {
public:
  /// If it `followsPartials`, their readers decide what they need. Otherwise
  /// they are exact.
  PrecisionAnalysis(KernelOp kernel, bool followsPartials);

  /// What all uses of `value` need.
  Precision lookup(mlir::Value value) const { return needs.lookup(value); }

private:
  Precision getNeed(mlir::OpOperand &use) const;
  Precision getNeedOfProduct(mlir::OpOperand &use, Precision result) const;
  Precision getNeedOfPartial(PartialOp op) const;

  bool followsPartials;
  llvm::DenseMap<mlir::Value, Precision> needs;
  /// Values that may carry the error of a coarse approximation.
  llvm::DenseSet<mlir::Value> coarse;
};

} // namespace gpufuse

#endif // GPUFUSE_LIB_DIALECT_TRANSFORMS_PRECISION_H
