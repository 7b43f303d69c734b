//===- ExtremumSearch.h - An argmax, in any order ---------------*- C++ -*-===//
//
// Frameworks write argmax as a fold that keeps a value and its index. Each has
// its own combiner, and they differ in what a NaN does. A combiner that only
// compares and selects depends on nothing but the order of its arguments, so
// trying it on every order proves what it does.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_LIB_FUSION_PLANNING_EXTREMUMSEARCH_H
#define GPUFUSE_LIB_FUSION_PLANNING_EXTREMUMSEARCH_H

#include "Graph/Scalar.h"

namespace gpufuse::fusion {

/// A member of a Fold that finds a row's first largest or smallest element.
class ExtremumSearch {
public:
  static std::optional<ExtremumSearch>
  match(ScalarPool &pool, const Scalar *member, Size columns);

  /// Whether it needs only f32, for its columns too.
  bool suitsEpilogue() const {
    return element->type.isF32() && columns.isStatic() &&
           columns.getFactor() <= (1 << 24);
  }

  /// The member's value, in terms of reductions along the row.
  const Scalar *getFromReductions(bool isInEpilogue) const;
  /// The same in terms of partials. `combine` gives a member of finished ones.
  const Scalar *getFromPartials(
      function_ref<const Scalar *(ReduceKind, const Scalar *, unsigned)>
          combine) const;

  enum class OnNaN : uint8_t {
    /// The first NaN is the extremum.
    Wins,
    Ignored,
    /// The value becomes NaN, and the index stays as it was.
    Stops
  };

private:
  explicit ExtremumSearch(ScalarPool &pool) : pool(&pool) {}

  /// Reverses the order, if the search is for the smallest. It undoes itself.
  const Scalar *orient(const Scalar *value) const;
  const Scalar *getPlace(const IndexExpr &column, Type type) const;
  /// The column where `condition` holds, and otherwise the number of columns.
  const Scalar *mark(const Scalar *condition, Type type) const;
  /// The oriented element, or -inf where `isLeftOut`.
  const Scalar *leaveOut(const Scalar *isLeftOut) const;
  /// Takes the largest oriented element, its column, and that of the first NaN.
  const Scalar *finish(const Scalar *largest, const Scalar *place,
                       const Scalar *stop) const;

  ScalarPool *pool;
  const Scalar *element = nullptr, *firstValue = nullptr, *firstIndex = nullptr;
  Size columns;
  bool findsSmallest = false, givesIndex = false;
  OnNaN onNaN = OnNaN::Ignored;
};

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_PLANNING_EXTREMUMSEARCH_H
