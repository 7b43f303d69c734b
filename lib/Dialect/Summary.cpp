//===- Summary.cpp - From a kernel op to a plain struct -------------------===//

#include "gpufuse/Dialect/Summary.h"

#include "gpufuse/Dialect/MatrixAccess.h"
#include "gpufuse/Dialect/RowDomain.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace gpufuse;
using namespace mlir;

/// Bytes are capped here, so that absurd sizes cannot overflow.
static constexpr double kMaxBytes = 0x1p60;

/// Roughly what code generation makes of an `arith` or `math` op. It is `fast`
/// if the op may be approximated.
static ScalarCost getCost(Operation *op, bool fast) {
  // The cost model prices the ops that cross lanes by their counts.
  if (isa<GpufuseDialect>(op->getDialect()))
    return {};
  auto either = [&](ScalarCost approximate, ScalarCost accurate) {
    return fast ? approximate : accurate;
  };
  ScalarCost cost = llvm::StringSwitch<ScalarCost>(op->getName().stripDialect())
                        .Cases({"constant", "negf", "absf", "bitcast"}, {0, 0})
                        // Two roundings share an instruction, and so do many a
                        // product and sum.
                        .Case("truncf", {0.5, 0})
                        .Cases({"addf", "subf", "mulf"}, {0.75, 0})
                        .Case("divf", either({2, 1}, {9, 1}))
                        .Cases({"exp", "exp2"}, either({1, 1}, {7, 1}))
                        .Cases({"sqrt", "rsqrt"}, either({1, 1}, {6, 1}))
                        .Case("tanh", either({1, 2}, {14, 2}))
                        .Cases({"erf", "erfc"}, either({7, 1}, {24, 1}))
                        .Cases({"log", "log2", "log10", "log1p", "expm1"},
                               either({11, 1}, {26, 0}))
                        .Cases({"powf", "fpowi"}, {50, 2})
                        .Cases({"sin", "cos", "tan", "sincos", "remf"}, {40, 1})
                        .Cases({"asin", "acos", "atan", "atan2", "sinh", "cosh",
                                "asinh", "acosh", "atanh", "cbrt"},
                               {28, 2})
                        .Cases({"divsi", "divui", "remsi", "remui", "ceildivsi",
                                "ceildivui", "floordivsi", "ipowi"},
                               {20, 1})
                        .Cases({"sitofp", "uitofp", "fptosi", "fptoui", "floor",
                                "ceil", "round", "roundeven", "trunc"},
                               {0, 1})
                        .Default({1, 0});
  // A constant power is almost always a square or a cube.
  if (cost.arithmetic == 50 && op->getOperand(1).getDefiningOp() &&
      op->getOperand(1).getDefiningOp()->hasTrait<OpTrait::ConstantLike>())
    cost = {2, 0};
  if (op->getNumResults() == 1 && op->getResult(0).getType().isF64())
    cost.arithmetic *= 4;
  return cost;
}

static void addCost(ScalarCost &total, ScalarCost cost) {
  total.arithmetic += cost.arithmetic;
  total.special += cost.special;
}

DenseMap<Value, int> gpufuse::getReductionStages(SectionOp section) {
  DenseMap<Value, int> stages;
  for (Operation &op : *section.getBody()) {
    int stage = 0;
    for (Value operand : op.getOperands())
      stage = std::max(stage, stages.lookup(operand));
    stage += isa<ReduceOp, FoldOp>(op);
    for (Value result : op.getResults())
      if (stage > 0)
        stages[result] = stage;
  }
  return stages;
}

bool gpufuse::runsAlongRows(const IndexExpr &offset) {
  // A symbol counts as larger than any constant.
  auto getRank = [](const IndexExpr::Term &term) {
    return std::pair(!term.stride.isStatic(),
                     std::abs(term.stride.getFactor()));
  };
  const IndexExpr::Term *smallest = nullptr;
  for (const IndexExpr::Term &term : offset.getTerms())
    if (!term.isConstant() && (!smallest || getRank(term) < getRank(*smallest)))
      smallest = &term;
  return smallest && smallest->axis == Axis::Row;
}

namespace {

class Summarizer {
public:
  Summarizer(KernelOp kernel, std::span<const int64_t> symbols)
      : kernel(kernel), symbols(symbols) {
    if (!kernel.getLhs())
      rowDomain = getRowDomain(kernel);
  }

  KernelSummary run();

private:
  void summarizeLhs(LhsOp lhs);
  SectionSummary summarizeSection(SectionOp section);
  void addAccess(SectionSummary &summary, Type type, const IndexExpr &offset,
                 bool isStore);
  void addRead(Value source, const IndexExpr &offset);
  double countDistinct(const IndexExpr &offset) const;
  int64_t getBytesRead() const;

  struct Reads {
    SmallVector<IndexExpr, 1> offsets;
    double elements = 0;
  };

  KernelOp kernel;
  std::span<const int64_t> symbols;
  std::optional<RowDomain> rowDomain;
  llvm::SmallMapVector<Value, Reads, 8> reads;
  double bytesWritten = 0;
  KernelSummary result;
};

} // namespace

/// How many values `offset` takes, if no two digits overlap.
double Summarizer::countDistinct(const IndexExpr &offset) const {
  double count = 1;
  for (const IndexExpr::Term &term : offset.getTerms())
    count *= static_cast<double>(term.extent.evaluate(symbols));
  return count;
}

void Summarizer::addRead(Value source, const IndexExpr &offset) {
  Reads &own = reads[source];
  if (llvm::is_contained(own.offsets, offset))
    return;
  own.offsets.push_back(offset);
  own.elements += countDistinct(offset);
}

int64_t Summarizer::getBytesRead() const {
  double bytes = 0;
  for (const auto &[source, own] : reads) {
    auto type = cast<RankedTensorType>(source.getType());
    double elements = own.elements;
    if (type.hasStaticShape())
      elements = std::min(elements, static_cast<double>(type.getNumElements()));
    bytes += elements * getByteWidth(*getStorageType(type));
  }
  return static_cast<int64_t>(std::min(bytes, kMaxBytes));
}

void Summarizer::addAccess(SectionSummary &summary, Type type,
                           const IndexExpr &offset, bool isStore) {
  ElementType element = *getStorageType(type);
  int64_t limit = 16 / getByteWidth(element);
  summary.accesses.push_back(
      {.type = element,
       .isStore = isStore,
       // A kernel of one row still streams its operands.
       .variesByRow =
           offset.dependsOn(Axis::Row) || (rowDomain && rowDomain->rows == 1),
       .variesByColumn = offset.dependsOn(Axis::Column),
       .vectorAlongRows =
           static_cast<int>(offset.getVectorWidth(Axis::Row, limit)),
       .vectorAlongColumns =
           static_cast<int>(offset.getVectorWidth(Axis::Column, limit)),
       .runsAlongRows = runsAlongRows(offset)});
}

void Summarizer::summarizeLhs(LhsOp lhs) {
  result.depth = lhs.getDepth().evaluate(symbols);
  result.dynamicDepth = !lhs.getDepth().isStatic();
  result.lhs = summarizeOperand(lhs);
  result.tf32 = kernel.getTf32();
  result.hasPrologue = !lhs.getPrologue().empty();
  result.rowStatistics = static_cast<int>(lhs.getNumResults());
  result.prologueCost.arithmetic = result.rowStatistics;
  addRead(lhs.getSource(), lhs.getOffset());
  for (Operation &op : lhs.getPrologue().getOps()) {
    if (auto load = dyn_cast<LoadOp>(op))
      addRead(load.getSource(), load.getOffset());
    else
      addCost(result.prologueCost, getCost(&op, /*fast=*/false));
  }
}

/// Whether the section's math may be approximated, judged by its results.
static bool allowsFastMath(KernelOp kernel, SectionOp section) {
  if (kernel.getNumerics() == Numerics::Strict)
    return false;
  return llvm::any_of(section.getOps<StoreOp>(), [](StoreOp store) {
    auto type = dyn_cast<FloatType>(store.getValue().getType());
    return type && type.getWidth() < 32;
  });
}

/// Counts the ops that cross lanes.
static void countCrossing(SectionSummary &summary, Operation *op) {
  auto addGroup = [&](int64_t group) {
    summary.columnGroup = std::lcm(summary.columnGroup, group);
  };
  TypeSwitch<Operation *>(op)
      .Case([&](ReduceOp reduce) {
        ++(reduce.getGroup() ? summary.groupReductions : summary.rowReductions);
        addGroup(static_cast<int64_t>(reduce.getGroup().value_or(1)));
      })
      .Case([&](FoldOp fold) {
        summary.hasFold = true;
        for (Operation &inner : *fold.getBody())
          addCost(summary.cost, getCost(&inner, /*fast=*/false));
      })
      .Case([&](ShuffleOp shuffle) {
        ++summary.shuffles;
        addGroup(static_cast<int64_t>(shuffle.getSources().size()));
      })
      .Case([&](PartialOp partial) {
        ++(partial.getSpan() == Span::Columns ? summary.partialsOverColumns
           : partial.getSpan() == Span::Rows  ? summary.partialsOverRows
                                              : summary.partialsOverAll);
        if (partial.getKind() == ReduceKind::ExpSum)
          addCost(summary.cost, {3, 1});
        if (partial.getKind() == ReduceKind::Moments)
          addCost(summary.cost, {2, 0});
      })
      .Case([&](CombineOp) { ++summary.combines; });
}

SectionSummary Summarizer::summarizeSection(SectionOp section) {
  SectionSummary summary;
  Size columns = rowDomain ? rowDomain->columns : section.getColumns();
  summary.columns = columns.evaluate(symbols);
  summary.dynamicColumns = !columns.isStatic();
  bool fast = allowsFastMath(kernel, section);

  // Bit 0 is set for a value that varies by row, and bit 1 by column.
  constexpr unsigned kByRow = 1, kByElement = 3;
  DenseMap<Value, unsigned> variances;
  for (Operation &op : *section.getBody()) {
    unsigned variance = rowDomain ? kByRow : 0;
    for (Value operand : op.getOperands())
      variance |=
          operand.getDefiningOp<LhsOp>() ? kByRow : variances.lookup(operand);
    countCrossing(summary, &op);

    if (auto dot = dyn_cast<DotOp>(op)) {
      summary.rhs.push_back(summarizeOperand(dot));
      addRead(dot.getSource(), dot.getOffset());
      variance = kByElement;
    } else if (std::optional<IndexExpr> offset = getSectionOffset(&op)) {
      if (auto load = dyn_cast<LoadOp>(op))
        addRead(load.getSource(), *offset);
      if (auto store = dyn_cast<StoreOp>(op))
        bytesWritten +=
            countDistinct(*offset) *
            getByteWidth(*getStorageType(store.getValue().getType()));
      if (rowDomain)
        offset = offset->substitute(rowDomain->coordinates);
      if (auto load = dyn_cast<LoadOp>(op))
        addAccess(summary, load.getType(), *offset, /*isStore=*/false);
      if (auto store = dyn_cast<StoreOp>(op))
        addAccess(summary, store.getValue().getType(), *offset,
                  /*isStore=*/true);
      variance |=
          offset->dependsOn(Axis::Row) + 2 * offset->dependsOn(Axis::Column);
      if (isa<CombineOp>(op) && variance == kByElement)
        addCost(summary.cost, {40, 0});
    } else if (variance == kByElement) {
      addCost(summary.cost,
              isa<GatherOp>(op) ? ScalarCost{4, 0} : getCost(&op, fast));
    }

    if (auto gather = dyn_cast<GatherOp>(op))
      reads[gather.getSource()].elements +=
          static_cast<double>(result.batch) *
          static_cast<double>(variance & kByRow ? result.rows : 1) *
          static_cast<double>(variance > kByRow ? summary.columns : 1);
    auto reduce = dyn_cast<ReduceOp>(op);
    if (isa<FoldOp>(op) || (reduce && !reduce.getGroup()))
      variance &= kByRow;
    for (Value value : op.getResults())
      variances[value] = variance;
  }

  if (summary.rowReductions || summary.groupReductions || summary.hasFold)
    for (auto [value, stage] : getReductionStages(section))
      summary.reductionStages = std::max(summary.reductionStages, stage);
  return summary;
}

KernelSummary Summarizer::run() {
  Size batch = rowDomain ? 1 : kernel.getBatch();
  Size rows = rowDomain ? rowDomain->rows : kernel.getRows();
  result.batch = batch.evaluate(symbols);
  result.rows = rows.evaluate(symbols);
  result.dynamicBatch = !batch.isStatic();
  result.dynamicRows = !rows.isStatic();
  if (LhsOp lhs = kernel.getLhs())
    summarizeLhs(lhs);
  for (SectionOp section : kernel.getSections())
    result.sections.push_back(summarizeSection(section));
  result.bytesRead = getBytesRead();
  result.bytesWritten = static_cast<int64_t>(std::min(bytesWritten, kMaxBytes));
  return std::move(result);
}

KernelSummary gpufuse::summarize(KernelOp kernel,
                                 std::span<const int64_t> symbols) {
  return Summarizer(kernel, symbols).run();
}
