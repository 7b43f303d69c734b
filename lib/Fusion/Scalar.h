//===- Scalar.h - The value of one element, as an expression ----*- C++ -*-===//
//
// Fusion works on expressions and builds IR only once it has decided. An
// expression is an immutable DAG in a pool that holds each one once, so equal
// expressions are equal pointers, and trying a fusion leaves nothing to undo.
//
// The same type serves before and after fusion. In a graph, the element `m` of
// a tensor is `Read(x, m) + Read(bias, m mod 64)`. In a kernel, each Read has
// become a Load, an accumulator, or the expression of what was read.
//
// Floats are computed in f32 or f64. A rounding is a truncf and an extf.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_LIB_FUSION_SCALAR_H
#define GPUFUSE_LIB_FUSION_SCALAR_H

#include "gpufuse/Dialect/Variance.h"
#include "mlir/IR/Attributes.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SmallPtrSet.h"

#include <deque>

namespace gpufuse::fusion {

using namespace mlir;

/// A tensor's position in its graph.
using NodeId = unsigned;

/// The ops that fusion builds or looks for.
inline constexpr llvm::StringLiteral kAddF = "arith.addf", kSubF = "arith.subf",
                                     kMulF = "arith.mulf", kDivF = "arith.divf",
                                     kNegF = "arith.negf", kExtF = "arith.extf",
                                     kTruncF = "arith.truncf",
                                     kSelect = "arith.select",
                                     kExp = "math.exp";

struct Scalar {
  enum class Kind : uint8_t {
    /// `attribute`.
    Constant,
    /// `offset`, as an integer of any type.
    Index,
    /// The arith or math op `name`, with `attribute` as its predicate.
    Op,
    /// The element `offset` of `node`, wherever it comes from. Graphs only.
    Read,
    /// The same from memory, in the type that it has there.
    Load,
    /// The element of `node` in memory at the offset that the operand gives.
    Gather,
    /// The accumulator whose right operand is the Load that is its operand.
    Dot,
    /// The sum of the operand over k, taken in the prologue.
    Statistic,
    /// The operand combined by the ReduceKind `number`, over the row or over
    /// groups of `attribute` columns.
    Reduce,
    /// The operand at the columns that `attribute` lists.
    Shuffle,
    /// The running value `number` of the enclosing Fold.
    Running,
    /// A tuple. The operands are the initial values and then the next ones.
    Fold,
    /// A tuple: the slot `offset` of the partial `number` of the kernel `node`.
    Combine,
    /// The member `number` of the tuple that is its operand.
    Member,
  };

  Kind kind;
  Type type;
  SmallVector<const Scalar *, 2> operands;
  IndexExpr offset;
  NodeId node = 0;
  int64_t number = 0;
  StringRef name;
  Attribute attribute;

  // The pool derives the rest.
  Variance varies;
  /// Whether it needs a value that only its own kernel holds.
  bool isLocal = false;
  bool usesRunning = false;
  /// The last kernel whose partials it combines, or -1.
  int lastCombined = -1;
  size_t hash = 0;

  bool is(Kind other) const { return kind == other; }
  bool is(StringRef op) const { return kind == Kind::Op && name == op; }
  /// Whether it is the floating-point constant `value`.
  bool equals(double value) const;
  /// If it is a rounding, the value in the narrow type. Otherwise null.
  const Scalar *getRounded() const;
  /// What it rounds, or itself if it is no rounding.
  const Scalar *stripRounding() const;
};

using ScalarSet = llvm::SmallPtrSet<const Scalar *, 16>;

/// Calls `visit` on each scalar under `root` that is not yet in `seen`,
/// operands first. It does not look under a scalar that `isLeaf` accepts.
void forEachScalar(const Scalar *root, ScalarSet &seen,
                   function_ref<void(const Scalar *)> visit,
                   function_ref<bool(const Scalar *)> isLeaf = nullptr);
void forEachScalar(const Scalar *root,
                   function_ref<void(const Scalar *)> visit);

class ScalarPool {
public:
  explicit ScalarPool(MLIRContext *context) : context(context) {}
  MLIRContext *getContext() const { return context; }

  /// The pool's copy of `scalar`, after exact simplifications.
  const Scalar *get(Scalar scalar);

  /// A float, or an integer of any width.
  const Scalar *getConstant(double value, Type type);
  const Scalar *getIndex(IndexExpr value, Type type = {});
  const Scalar *getOp(StringRef name, Type type,
                      ArrayRef<const Scalar *> operands,
                      Attribute predicate = {});
  /// An op whose result has the type of its last operand.
  const Scalar *getOp(StringRef name, ArrayRef<const Scalar *> operands) {
    return getOp(name, operands.back()->type, operands);
  }
  const Scalar *getEqual(const Scalar *a, const Scalar *b);
  const Scalar *getMember(const Scalar *tuple, unsigned position, Type type);

  /// Widens or narrows a float. Anything else stays as it is.
  const Scalar *convert(const Scalar *value, Type type);
  /// Rounds a float to the precision of `type`, and keeps its own type.
  const Scalar *round(const Scalar *value, Type type);

  /// Rebuilds `root` from the leaves up. `replace` receives each scalar, with
  /// its operands already replaced, and returns its replacement or null to
  /// give up. `original` is what the scalar was before.
  const Scalar *
  rewrite(const Scalar *root,
          function_ref<const Scalar *(const Scalar *original, Scalar &&rebuilt)>
              replace);
  /// Substitutes for the coordinates in every offset.
  const Scalar *bind(const Scalar *root, const PerAxis<IndexExpr> &coordinates);

private:
  struct Hasher : DenseMapInfo<const Scalar *> {
    static unsigned getHashValue(const Scalar *scalar) { return scalar->hash; }
    static bool isEqual(const Scalar *a, const Scalar *b);
  };

  MLIRContext *context;
  std::deque<Scalar> storage;
  DenseSet<const Scalar *, Hasher> unique;
};

/// A simpler scalar with exactly the value of the op, or null.
const Scalar *simplifyOp(ScalarPool &pool, const Scalar &op);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_SCALAR_H
