//===- Check.cpp - Comparing results with a float64 reference -------------===//

#include "gpufuse/Reference/Check.h"

#include "Scope.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "gpufuse/Dialect/Ops.h"
#include "gpufuse/Support/HostTensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/TypeUtilities.h"

#include <random>
#include <set>

using namespace mlir;

namespace gpufuse {
using namespace reference;

namespace {

//===----------------------------------------------------------------------===//
// Evaluating a function
//===----------------------------------------------------------------------===//

absl::Status checkTypes(ArrayRef<TensorView> tensors, TypeRange types,
                        const char *role) {
  if (tensors.size() != types.size())
    return absl::InvalidArgumentError(
        absl::StrFormat("the function has %d %ss, but %d were given",
                        types.size(), role, tensors.size()));
  for (auto [i, tensor, type] : llvm::enumerate(tensors, types)) {
    auto ranked = dyn_cast<RankedTensorType>(type);
    if (getStorageType(type) != tensor.type ||
        failed(verifyCompatibleShape(ranked ? ranked.getShape() : Index(),
                                     tensor.shape)))
      return absl::InvalidArgumentError(
          absl::StrFormat("%s %d is %s, which the function does not have", role,
                          i, describeTensor(tensor.type, tensor.shape)));
  }
  return absl::OkStatus();
}

/// The nodes of one call of a function.
struct Evaluation {
  absl::Status build(func::FuncOp function, ArrayRef<TensorView> arguments) {
    GPUFUSE_RETURN_IF_ERROR(
        checkTypes(arguments, function.getArgumentTypes(), "argument"));
    IRMapping mapping;
    Operation *parent = function->getParentOp();
    copy = (parent ? parent : function)->clone(mapping);
    function = cast<func::FuncOp>(mapping.lookup(function.getOperation()));
    if (!function.getBody().hasOneBlock() ||
        failed(expandCompositeOps(copy.get())))
      return cannotEvaluate(function, "it is not straight-line linalg or TOSA");
    Scope scope{graph, contract};
    for (auto [value, view] : llvm::zip(function.getArguments(), arguments))
      scope.values[value] = graph.addArray(view.type, view.shape, view.data);
    GPUFUSE_ASSIGN_OR_RETURN(results, evaluateBlock(function.front(), scope));
    return absl::OkStatus();
  }

  Contract contract;
  OwningOpRef<Operation *> copy;
  Graph graph;
  Tensors results;
};

double toDouble(Number x, ElementType type) {
  if (isFloat(type))
    return x.value;
  return type == ElementType::I1 ? x.getInteger() != 0 : double(x.getInteger());
}

//===----------------------------------------------------------------------===//
// Choosing elements
//===----------------------------------------------------------------------===//

/// About `count` positions below `extent`, in order. Both ends come first, then
/// both sides of the first and last boundary between tiles, then random ones.
std::vector<int64_t> samplePositions(int64_t extent, int64_t count) {
  std::vector<int64_t> positions;
  if (count >= extent / 2) {
    llvm::append_range(positions, llvm::seq(extent));
    return positions;
  }
  int64_t lastTile = (extent - 1) / 64 * 64;
  std::set<int64_t> chosen;
  for (int64_t edge : {int64_t(0), extent - 1, int64_t(127), int64_t(128),
                       lastTile - 1, lastTile})
    if (edge >= 0 && edge < extent && std::ssize(chosen) < count)
      chosen.insert(edge);
  for (std::mt19937_64 random(extent); std::ssize(chosen) < count;)
    chosen.insert(int64_t(random() % extent));
  positions.assign(chosen.begin(), chosen.end());
  return positions;
}

/// Some rows of a result, crossed with some columns. The last dimension is the
/// columns, and all others are the rows.
struct Sample {
  int64_t numRows;
  int64_t numColumns;
  /// What it may cost, in units of the work limit.
  double budget;
  bool isRequired;
};

/// `share` is the part of the whole program that the work limit pays for.
SmallVector<Sample> planSamples(int64_t rows, int64_t columns, double share) {
  if (share >= 1)
    return {{rows, columns, kInfinity, true}};
  auto affordable = int64_t(share * double(rows));
  constexpr int64_t kMaxLength = 1 << 18;
  return {
      // The corners may need much more than their own rows, as in attention.
      {2, 8, 200, true},
      {8, 64, 1, false},
      {std::max<int64_t>(affordable, 2), std::min(columns, kMaxLength), 2,
       false},
      {std::min(rows, kMaxLength), 2, 0.5, false}};
}

//===----------------------------------------------------------------------===//
// Comparing
//===----------------------------------------------------------------------===//

class ResultChecker {
public:
  ResultChecker(Graph &graph, const Tensor &expected, const TensorView &actual)
      : graph(graph), expected(expected), actual(actual),
        format(Format::get(actual.type)),
        check{actual.type, countElements(actual.shape)} {}

  absl::StatusOr<ResultCheck> run(double workLimit) {
    if (check.numElements == 0)
      return check;
    int64_t columns = actual.shape.empty() ? 1 : actual.shape.back();
    int64_t rows = check.numElements / columns;
    double share =
        workLimit / (graph.getTotalCost() + double(check.numElements));
    std::vector<int64_t> offsets;
    for (const Sample &sample : planSamples(rows, columns, share)) {
      size_t numEarlier = offsets.size();
      std::vector<int64_t> within = samplePositions(columns, sample.numColumns);
      for (int64_t row : samplePositions(rows, sample.numRows))
        for (int64_t column : within)
          offsets.push_back(row * columns + column);
      auto readAll = [&] {
        for (int64_t offset : ArrayRef(offsets).drop_front(numEarlier))
          expected.node->at(offset);
      };
      // However low the limit, the corners get the default's allowance.
      double unit = sample.isRequired
                        ? std::max<double>(workLimit, CheckOptions().workLimit)
                        : workLimit;
      if (graph.settle(readAll, sample.budget * unit))
        record(ArrayRef(offsets).drop_front(numEarlier), share < 1);
      else if (sample.isRequired)
        return tooLargeToEvaluate();
    }
    if (squaredNorm > 0) {
      check.relativeError = std::sqrt(squaredErrors / squaredNorm);
      check.relativeTolerance = std::sqrt(squaredTolerances / squaredNorm);
    }
    return check;
  }

private:
  void record(ArrayRef<int64_t> offsets, bool mayRepeat) {
    for (int64_t offset : offsets)
      if (!mayRepeat || seen.insert(offset).second)
        compare(offset);
  }

  /// How far `got` is from `want`. It is infinite unless NaN meets NaN, and an
  /// infinity meets itself or a value that may round to it.
  double getError(Number got, Number want) const {
    if (!isFloat(actual.type)) {
      // Doubles cannot tell large integers apart.
      auto [low, high] = std::minmax({got.getInteger(), want.getInteger()});
      return double(uint64_t(high) - uint64_t(low));
    }
    if (std::isfinite(got.value) && std::isfinite(want.value))
      return std::abs(got.value - want.value);
    double outermost =
        want.value + std::copysign(want.getTolerance(), want.value);
    for (double allowed : {want.value, format.round(outermost)})
      if (got.value == allowed ||
          (std::isnan(got.value) && std::isnan(allowed)))
        return 0;
    return kInfinity;
  }

  void compare(int64_t offset) {
    ++check.numChecked;
    Number want = expected.node->at(offset), got;
    if (want.isUndetermined()) {
      ++check.numUndetermined;
      return;
    }
    decode(actual.type, actual.data, {offset, 0, 1}, &got);
    double error = getError(got, want), tolerance = want.getTolerance();
    check.numWrong += error > tolerance;
    double value = toDouble(want, actual.type);
    check.numNotFinite += !std::isfinite(value);
    if (std::isfinite(value) && std::isfinite(error)) {
      squaredNorm += value * value;
      squaredErrors += error * error;
      squaredTolerances += tolerance * tolerance;
    }
    double share = error == 0 ? 0 : error / tolerance;
    if (share <= worstShare)
      return;
    worstShare = share;
    Shape index = getIndex(offset, actual.shape);
    check.worst = {{index.begin(), index.end()},
                   toDouble(got, actual.type),
                   value,
                   tolerance};
  }

  Graph &graph;
  const Tensor &expected;
  const TensorView &actual;
  Format format;
  ResultCheck check;
  llvm::DenseSet<int64_t> seen;
  double worstShare = -1;
  double squaredNorm = 0, squaredErrors = 0, squaredTolerances = 0;
};

std::string describe(const ResultCheck &result) {
  std::string text =
      result.numChecked == result.numElements
          ? absl::StrFormat("all %d", result.numElements)
          : absl::StrFormat("%d sampled of %d", result.numChecked,
                            result.numElements);
  absl::StrAppendFormat(&text, " %s elements",
                        std::string(getName(result.type)));
  text = result.passed()
             ? text + " match the float64 reference"
             : absl::StrFormat("%d wrong among %s", result.numWrong, text);
  absl::StrAppendFormat(&text, " (relative error %.2g, tolerance %.2g)",
                        result.relativeError, result.relativeTolerance);
  if (result.numNotFinite > 0)
    absl::StrAppendFormat(&text, "; %d are NaN or infinite in the reference",
                          result.numNotFinite);
  if (result.numUndetermined > 0)
    absl::StrAppendFormat(&text,
                          "; %d are so ill-conditioned that any value passes",
                          result.numUndetermined);
  if (const ElementCheck &worst = result.worst; !result.passed())
    absl::StrAppendFormat(&text, "; [%s] is %.9g, not %.9g +- %.2g",
                          absl::StrJoin(worst.index, ", "), worst.actual,
                          worst.expected, worst.tolerance);
  return text;
}

} // namespace

bool CheckReport::passed() const {
  return llvm::all_of(results, std::mem_fn(&ResultCheck::passed));
}

std::string CheckReport::str() const {
  std::string text;
  for (auto [i, result] : llvm::enumerate(results))
    absl::StrAppendFormat(&text, "result%d: %s\n", i, describe(result));
  return text;
}

absl::StatusOr<CheckReport> checkResults(func::FuncOp function,
                                         ArrayRef<TensorView> arguments,
                                         ArrayRef<TensorView> results,
                                         const CheckOptions &options) {
  GPUFUSE_RETURN_IF_ERROR(
      checkTypes(results, function.getResultTypes(), "result"));
  bool givesF64 = llvm::any_of(results, [](const TensorView &result) {
    return result.type == ElementType::F64;
  });
  Evaluation evaluation{
      {options.strict, options.tf32, !options.strict && !givesF64}};
  GPUFUSE_RETURN_IF_ERROR(evaluation.build(function, arguments));
  CheckReport report;
  for (auto [i, expected, actual] :
       llvm::enumerate(evaluation.results, results)) {
    if (Index(expected.shape) != Index(actual.shape))
      return absl::InvalidArgumentError(
          absl::StrFormat("result%d is %s, but should be %s", i,
                          describeTensor(actual.type, actual.shape),
                          describeTensor(actual.type, expected.shape)));
    GPUFUSE_ASSIGN_OR_RETURN(report.results.emplace_back(),
                             ResultChecker(evaluation.graph, expected, actual)
                                 .run(double(options.workLimit)));
  }
  return report;
}

absl::StatusOr<std::vector<std::vector<double>>>
evaluateReference(func::FuncOp function, ArrayRef<TensorView> arguments) {
  Evaluation evaluation;
  GPUFUSE_RETURN_IF_ERROR(evaluation.build(function, arguments));
  std::vector<std::vector<double>> values;
  for (auto [result, type] :
       llvm::zip(evaluation.results, function.getResultTypes())) {
    std::optional<ElementType> storage = getStorageType(type);
    if (!storage)
      return cannotEvaluate(function, "a result has an unknown element type");
    std::vector<Number> numbers(countElements(result.shape));
    if (!numbers.empty() && !evaluation.graph.settle([&] {
          result.node->read({0, 1, std::ssize(numbers)}, numbers.data());
        }))
      return tooLargeToEvaluate();
    values.emplace_back().reserve(numbers.size());
    for (Number number : numbers)
      values.back().push_back(toDouble(number, *storage));
  }
  return values;
}

} // namespace gpufuse
