//===- Evaluator.h - Can a section compute this, and how --------*- C++ -*-===//
//
// The one test of legality in fusion is to try. An expression of the graph is
// evaluated at a section's coordinates, and each Read in it becomes
//
//   - a value that the section holds, if the offsets agree,
//   - a shuffle of that value, if they differ only within a group of columns,
//   - a load, if an earlier kernel or the caller has the tensor, or
//   - the expression of the tensor that it reads, evaluated in turn.
//
// Where none of these applies, the answer is a reason.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_LIB_FUSION_PLANNING_EVALUATOR_H
#define GPUFUSE_LIB_FUSION_PLANNING_EVALUATOR_H

#include "Planning/GraphPlan.h"

#include "llvm/ADT/SetVector.h"

namespace gpufuse::fusion {

/// One attempt. It changes the plan only in `commit`.
class Evaluator {
public:
  /// Evaluates in an existing section.
  Evaluator(GraphPlan &plan, SectionId section);
  /// Evaluates as a new kernel at the end of the plan would. It cannot fail.
  explicit Evaluator(GraphPlan &plan);

  /// The value of `body` at `coordinates`, or null. A value whose
  /// `lastCombined` is this kernel exists only after the kernel has ended.
  const Scalar *evaluate(const Scalar *body,
                         const PerAxis<IndexExpr> &coordinates);

  /// Whether the kernel would still have a configuration with what has been
  /// evaluated, and with `extra` too.
  bool fits(TileDemand extra = {});
  /// The accumulators that the section would have, if it merges with others.
  std::optional<unsigned> getMergedAccumulators() const;

  /// Adds what was evaluated to `target`, which is the section that was given
  /// or a new one.
  void commit(SectionId target, TileDemand extra = {});

  StringRef getRefusal() const { return refusal; }

private:
  const Scalar *evaluateRead(const Scalar *read);
  const Scalar *evaluateHeld(const Scalar *read, const Home &home);
  const Scalar *shuffle(const Scalar *read, const Home &home);
  const Scalar *refuse(StringRef reason);
  TileDemand getDemand(TileDemand extra) const;

  GraphPlan &plan;
  ScalarPool &pool;
  std::optional<SectionId> section;
  KernelId kernel;

  llvm::MapVector<const Scalar *, const Scalar *> values;
  llvm::SmallSetVector<const Scalar *, 4> loads;
  /// The other sections of the kernel whose values it has used.
  SmallVector<SectionId, 1> absorbed;
  TileDemand demand;
  unsigned size = 0;
  StringRef refusal;
};

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_PLANNING_EVALUATOR_H
