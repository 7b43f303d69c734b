//===- RowKernel.cpp - Kernels with no GEMM -------------------------------===//
//
// RowDomain.h chooses the rows and columns, RowLayout.h lays threads over them,
// RowPasses.h orders the ops, and device/Rows.cuh moves the data. This file
// writes the program between them.
//
//===----------------------------------------------------------------------===//

#include "IndexEmitter.h"
#include "KernelBuilder.h"
#include "RowPasses.h"
#include "ScalarEmitter.h"

#include "gpufuse/Dialect/RowDomain.h"
#include "gpufuse/Dialect/Summary.h"
#include "gpufuse/Target/RowLayout.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace gpufuse;
using namespace mlir;

namespace {

class RowKernelEmitter {
public:
  RowKernelEmitter(KernelBuilder &builder, const KernelSummary &summary,
                   const KernelConfig &config);

  void emit();

private:
  /// How the passes reach the columns of a row.
  enum class Walk {
    /// The block has one tile, which stays in registers.
    Resident,
    Looped,
  };

  void declareLayout();
  void placeBlock();
  void emitPasses(Walk walk);
  void emitPass(const RowPass &pass, Walk walk, bool splits);

  void emitRowOps(ArrayRef<Operation *> ops);
  void emitRowCombine(CombineOp op);
  void emitRowStores();

  void emitLoads(const RowPass &pass);
  void emitLoad(LoadOp load);
  void emitGather(GatherOp gather);
  void emitElements(const RowPass &pass);
  void emitElementOp(Operation *op);
  void emitFoldStep(FoldOp op);

  void startReductions(const RowPass &pass);
  void finishReductions(const RowPass &pass, bool splits);

  /// The name of a value, and the expression for it at (r, i, j).
  std::string getName(Value value);
  std::string get(Value value);
  /// The value of a scalar op, load, gather or index. Memory is read only where
  /// `inside` holds.
  std::string getExpression(Operation *op, StringRef inside);
  /// `offset` at (m + i, n + j).
  std::string getOffset(const IndexExpr &offset) const;
  /// The template arguments of a load or store: its direction, width and type.
  std::string getAccessKind(const IndexExpr &offset, Type type) const;
  std::string takeExchangeBuffer();

  KernelBuilder &builder;
  SourceWriter &out;
  const KernelConfig &config;
  SectionOp section;
  Domain domain;
  VarianceAnalysis variance;
  RowLayout layout;
  bool reduces;
  int exchangeBytes;

  RowPasses plan;
  DenseMap<Value, unsigned> numbers;
  int exchanges = 0;
};

} // namespace

static std::string getMonoid(Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return getMonoidName(reduce.getKind(), reduce.getType());
  return getMonoidName(cast<CombineOp>(op).getSource().getType().getKind(),
                       op->getResult(0).getType());
}

/// Picks one result out of what a monoid's `finish` gives.
static StringRef getCombinedField(OpResult result) {
  if (result.getOwner()->getNumResults() == 1)
    return "";
  return result.getResultNumber() == 0 ? ".first" : ".second";
}

RowKernelEmitter::RowKernelEmitter(KernelBuilder &builder,
                                   const KernelSummary &summary,
                                   const KernelConfig &config)
    : builder(builder), out(builder.body), config(config),
      section(builder.getKernel().getSections().front()),
      domain(getDomain(section)), variance(builder.getKernel()),
      layout(getRowLayout(summary, config)),
      reduces(summary.sections.front().reductionStages > 0),
      exchangeBytes(getRowExchangeBytes(summary, config)) {}

//===----------------------------------------------------------------------===//
// Expressions
//===----------------------------------------------------------------------===//

std::string RowKernelEmitter::getName(Value value) {
  return substitute("v$0",
                    numbers.try_emplace(value, numbers.size()).first->second);
}

std::string RowKernelEmitter::get(Value value) {
  Operation *producer = value.getDefiningOp();
  if (producer && producer->hasTrait<OpTrait::ConstantLike>())
    return emitScalarOp(producer, nullptr);
  if (isa<FoldOp>(value.getParentBlock()->getParentOp()))
    return getName(value);
  if (!variance.lookup(value).column)
    return getName(value) + "[i]";
  if (isa<LoadOp, GatherOp>(producer))
    return getName(value) + "(r, i, j)";
  return getName(value) + (plan.held.contains(value) ? "[r][i][j]" : "");
}

std::string RowKernelEmitter::getOffset(const IndexExpr &offset) const {
  // Most offsets are linear within a patch, so their digits are worked out once
  // for its corner. The unused axes b and k stand for i and j.
  IndexExpr i = IndexExpr::get(Axis::Batch, layout.vectorM);
  IndexExpr j = IndexExpr::get(Axis::Depth, layout.vectorN);
  IndexExpr inPatch = offset.substitute(
      {0, IndexExpr::get(Axis::Row, domain.row) * layout.vectorM + i,
       IndexExpr::get(Axis::Column, domain.column) * layout.vectorN + j, 0});
  std::optional<Size> down = inPatch.getStride(Axis::Batch);
  std::optional<Size> across = inPatch.getStride(Axis::Depth);
  return emitIndex(offset + i * down.value_or(0) + j * across.value_or(0),
                   {"i", down ? "m" : "m + i", across ? "n" : "n + j", "j"});
}

std::string RowKernelEmitter::getAccessKind(const IndexExpr &offset,
                                            Type type) const {
  bool alongRows = runsAlongRows(offset);
  int limit = std::min(16 / getByteWidth(*getStorageType(type)),
                       alongRows ? layout.vectorM : layout.vectorN);
  return substitute(
      "Along::$0, $1, $2", alongRows ? "Rows" : "Columns",
      offset.getVectorWidth(alongRows ? Axis::Row : Axis::Column, limit),
      getTypeName(type));
}

std::string RowKernelEmitter::getExpression(Operation *op, StringRef inside) {
  auto read = [&](Value source, const std::string &offset) {
    return substitute("$0 ? $1[$2] : $3{}", inside, builder.getInput(source),
                      offset, getTypeName(source.getType()));
  };
  if (auto load = dyn_cast<LoadOp>(op))
    return read(load.getSource(), getOffset(load.getOffset()));
  if (auto gather = dyn_cast<GatherOp>(op))
    return read(gather.getSource(), get(gather.getOffset()));
  if (auto index = dyn_cast<IndexOp>(op))
    return getOffset(index.getOffset());
  return emitScalarOp(op, [&](Value operand) { return get(operand); });
}

std::string RowKernelEmitter::takeExchangeBuffer() {
  return exchangeBytes ? substitute("exchange[$0]", exchanges++ % 2)
                       : "nullptr";
}

//===----------------------------------------------------------------------===//
// What a row shares
//===----------------------------------------------------------------------===//

void RowKernelEmitter::emitRowCombine(CombineOp op) {
  std::string monoid = getMonoid(op);
  std::string states = getName(op.getResult(0)) + "States";
  out.line(R"(
    $0::State $1[kVectorM];
    tile.mergeSlots<$0>($1, $2, $3, $4,
        [&](Row m, int i) { return $5; });)",
           monoid, states, builder.getInput(op.getSource()),
           builder.getPartialCount(op.getSource()), takeExchangeBuffer(),
           getOffset(op.getOffset()));
}

void RowKernelEmitter::emitRowOps(ArrayRef<Operation *> ops) {
  if (ops.empty())
    return;
  out.comment("Values that a row shares.");
  for (Operation *op : ops) {
    if (auto combine = dyn_cast<CombineOp>(op))
      emitRowCombine(combine);
    for (Value result : op->getResults())
      out.line("$0 $1[kVectorM];", getTypeName(result.getType()),
               getName(result));
  }
  auto rows = out.unrolledFor("i", "kVectorM");
  for (Operation *op : ops) {
    if (!isa<CombineOp>(op)) {
      out.line("$0 = $1;", get(op->getResult(0)),
               getExpression(op, "tile.hasRow(i)"));
      continue;
    }
    for (OpResult result : op->getResults())
      out.line("$0 = $1::finish($2States[i])$3;", get(result), getMonoid(op),
               getName(op->getResult(0)), getCombinedField(result));
  }
}

void RowKernelEmitter::emitRowStores() {
  if (plan.rowStores.empty())
    return;
  out.comment("One thread of each row writes what the row shares.");
  auto rows = out.unrolledFor("i", "kVectorM");
  auto writer = out.block("if ($0tile.threadN == 0 && tile.hasRow(i))",
                          reduces ? "" : "part == 0 && ");
  for (StoreOp store : plan.rowStores)
    out.line("$0[$1] = $2;", builder.getOutput(store.getOutput()),
             getOffset(store.getOffset()), get(store.getValue()));
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

void RowKernelEmitter::emitLoad(LoadOp load) {
  IndexExpr offset = load.getOffset();
  int bytes = getByteWidth(*getStorageType(load.getType()));
  bool isStaged =
      layout.stagingBytes && runsAlongRows(offset) &&
      offset.getVectorWidth(Axis::Row, 16) * bytes < kMinUnstagedBytes;
  std::string call =
      isStaged
          ? substitute("loadStaged<$0>(staging,", getTypeName(load.getType()))
          : substitute("load<$0>(", getAccessKind(offset, load.getType()));
  out.line(R"(
      const auto $0 = tile.$1
          [&](Row m, Column n, int i, int j) { return &$2[$3]; });)",
           getName(load), call, builder.getInput(load.getSource()),
           getOffset(offset));
}

void RowKernelEmitter::emitGather(GatherOp gather) {
  std::string name = getName(gather);
  // What the pass holds is computed only after its gathers.
  llvm::SaveAndRestore noneHeld(plan.held, {});
  {
    auto lambda =
        out.block("const auto $0Offset = [&](int r, int i, int j)", name);
    out.line("const Column n = tile.getColumn(r);");
    for (Operation *op : getOffsetOps(gather, variance))
      emitElementOp(op);
    out.line("return $0;", get(gather.getOffset()));
    lambda.closeWith("};");
  }
  int widest = 16 / getByteWidth(*getStorageType(gather.getType()));
  out.line("const auto $0 = tile.gather<$1>($2, $0Offset);", name,
           std::min(layout.vectorN, widest),
           builder.getInput(gather.getSource()));
}

void RowKernelEmitter::emitLoads(const RowPass &pass) {
  for (Operation *op : pass.loads) {
    if (auto gather = dyn_cast<GatherOp>(op))
      emitGather(gather);
    else
      emitLoad(cast<LoadOp>(op));
  }
}

void RowKernelEmitter::emitElementOp(Operation *op) {
  auto define = [&](Value result, const std::string &expression) {
    if (plan.held.contains(result))
      out.line("$0 = $1;", get(result), expression);
    else
      out.line("const $0 $1 = $2;", getTypeName(result.getType()), get(result),
               expression);
  };
  auto combine = dyn_cast<CombineOp>(op);
  if (!combine)
    return define(op->getResult(0), getExpression(op, "tile.has(r, i, j)"));

  std::string name = getName(op->getResult(0)) + "Combined";
  out.line(
      "const auto $0 = combine<$1, 1>($2, $3, tile.has(r, i, j) ? $4 : 0);",
      name, getMonoid(op), builder.getInput(combine.getSource()),
      getOffset(combine.getOffset()),
      builder.getPartialCount(combine.getSource()));
  for (OpResult result : op->getResults())
    define(result, name + getCombinedField(result).str());
}

void RowKernelEmitter::emitFoldStep(FoldOp op) {
  SmallVector<Value> arguments(op.getResults());
  llvm::append_range(arguments, op.getElements());
  for (auto [parameter, argument] :
       llvm::zip_equal(op.getBody()->getArguments(), arguments))
    out.line("const $0 $1 = $2;", getTypeName(parameter.getType()),
             get(parameter), get(argument));
  for (Operation &inner : op.getBody()->without_terminator())
    if (!inner.hasTrait<OpTrait::ConstantLike>())
      emitElementOp(&inner);
  for (auto [result, next] : llvm::zip_equal(
           op.getResults(), op.getBody()->getTerminator()->getOperands()))
    out.line("$0 = $1;", get(result), get(next));
}

void RowKernelEmitter::emitElements(const RowPass &pass) {
  for (Operation *op : pass.elementOps)
    for (Value result : op->getResults())
      if (plan.held.contains(result))
        out.line("Tile::Values<$0> $1;", getTypeName(result.getType()),
                 getName(result));
  for (StoreOp store : pass.stores)
    out.line("Tile::Values<$0> result$1;",
             getTypeName(store.getValue().getType()), store.getOutput());
  {
    auto patches = out.unrolledFor("r", "kRepeats");
    out.line("const Column n = tile.getColumn(r);");
    auto rows = out.unrolledFor("i", "kVectorM");
    auto columns = out.unrolledFor("j", "kVectorN");
    for (Operation *op : pass.elementOps)
      emitElementOp(op);
    for (StoreOp store : pass.stores)
      out.line("result$0[r][i][j] = $1;", store.getOutput(),
               get(store.getValue()));
    auto inside =
        out.guard(pass.reductions.empty() ? "" : "tile.hasColumn(r, j)");
    for (Operation *op : pass.reductions) {
      if (auto fold = dyn_cast<FoldOp>(op))
        emitFoldStep(fold);
      else
        out.line("$0 = $1::merge($0, $2);", get(op->getResult(0)),
                 getMonoid(op), get(op->getOperand(0)));
    }
  }
  for (StoreOp store : pass.stores) {
    IndexExpr offset = store.getOffset();
    Type type = getElementTypeOrSelf(
        builder.getKernel().getResult(store.getOutput()).getType());
    out.line(R"(
      tile.store<$0>(result$1,
          [&](Row m, Column n, int i, int j) { return &$2[$3]; });)",
             getAccessKind(offset, type), store.getOutput(),
             builder.getOutput(store.getOutput()), getOffset(offset));
  }
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

void RowKernelEmitter::startReductions(const RowPass &pass) {
  if (pass.reductions.empty())
    return;
  for (Operation *op : pass.reductions)
    for (Value result : op->getResults())
      out.line("$0 $1[kVectorM];", getTypeName(result.getType()),
               getName(result));
  auto rows = out.unrolledFor("i", "kVectorM");
  for (Operation *op : pass.reductions)
    for (OpResult result : op->getResults())
      out.line("$0 = $1;", get(result),
               isa<FoldOp>(op) ? get(op->getOperand(result.getResultNumber()))
                               : getMonoid(op) + "::identity()");
}

void RowKernelEmitter::finishReductions(const RowPass &pass, bool splits) {
  if (layout.threadsN > 1)
    for (Operation *op : pass.reductions)
      out.line("tile.mergeRows<$0>($1, $2);", getMonoid(op),
               getName(op->getResult(0)), takeExchangeBuffer());
  if (!splits)
    return;

  auto getPartials = [&](Value result) {
    int bytes = getByteWidth(*getStorageType(result.getType()));
    return builder.addScratch(getTypeName(result.getType()),
                              getName(result) + "Partials",
                              domain.row * config.splitK * bytes);
  };
  out.comment("The last of the row's blocks merges all shares, in order.");
  for (Operation *op : pass.reductions)
    out.line("tile.writePartials($0, $1, part, parts);",
             getName(op->getResult(0)), getPartials(op->getResult(0)));
  out.line("if (!isLastBlock(&$0[rowTile], parts))\n  return;",
           builder.addCounters("arrivals", ceilDiv(domain.row, config.tileM)));
  for (Operation *op : pass.reductions)
    out.line(R"(
      tile.mergeSlots<$0>($1, $2, parts, $3,
          [&](Row m, int i) { return m + i; });)",
             getMonoid(op), getName(op->getResult(0)),
             getPartials(op->getResult(0)), takeExchangeBuffer());
}

//===----------------------------------------------------------------------===//
// The whole kernel
//===----------------------------------------------------------------------===//

void RowKernelEmitter::emitPass(const RowPass &pass, Walk walk, bool splits) {
  // These loads are then in flight while the row's values are computed.
  bool loadsFirst = walk == Walk::Resident && !pass.loads.empty() &&
                    llvm::all_of(pass.loads, llvm::IsaPred<LoadOp>);
  if (loadsFirst) {
    out.blank();
    emitLoads(pass);
  }
  emitRowOps(pass.rowOps);
  if (!pass.visitsElements())
    return;

  out.comment(pass.reductions.empty() ? "Results." : "Reduce the row.");
  startReductions(pass);
  if (walk == Walk::Resident) {
    if (!loadsFirst)
      emitLoads(pass);
    emitElements(pass);
  } else {
    out.line("#pragma unroll 1");
    auto tiles = out.block(
        "for (Column first = $0; first < columns; first += $1)",
        splits ? "part * kTileN" : "0", splits ? "parts * kTileN" : "kTileN");
    out.line("tile.moveTo(first);");
    emitLoads(pass);
    emitElements(pass);
  }
  finishReductions(pass, splits);
}

void RowKernelEmitter::emitPasses(Walk walk) {
  plan = planRowPasses(section, variance, walk == Walk::Resident);
  for (auto [number, pass] : llvm::enumerate(plan.passes))
    emitPass(pass, walk, number == 0 && config.splitK > 1);
  emitRowStores();
}

void RowKernelEmitter::declareLayout() {
  auto isWhole = [](const Size &extent, int64_t tile) {
    return extent.isStatic() && extent.isMultipleOf(tile);
  };
  builder.declarations.line(
      R"(
    using Row = $0;
    using Column = $1;
    constexpr int kVectorM = $2, kVectorN = $3, kRepeats = $4, kTileN = $5;)",
      fitsInInt(domain.row) ? "int" : "i64",
      fitsInInt(domain.column) ? "int" : "i64", layout.vectorM, layout.vectorN,
      layout.repeats, config.tileN);
  builder.declarations.blank();
  builder.declarations.line(
      R"(
    struct Layout {
      using Row = ::Row;
      using Column = ::Column;
      static constexpr int kVectorM = ::kVectorM, kVectorN = ::kVectorN;
      static constexpr int kRepeats = ::kRepeats;
      static constexpr int kThreadsM = $0, kThreadsN = $1;
      static constexpr bool kRowsFastest = $2;
      static constexpr int kLaneBitsOfRow = $3, kWarpsPerRow = $4;
      static constexpr int kRowUnit = $5, kColumnUnit = $6;
      static constexpr bool kWholeRows = $7, kWholeColumns = $8;
    };
    using Tile = RowTile<Layout>;)",
      layout.threadsM, layout.threadsN, layout.rowsFastest,
      layout.getLaneBitsOfRow(), layout.getWarpsPerRow(),
      std::gcd(domain.row.getFactor(), layout.vectorM),
      std::gcd(domain.column.getFactor(), layout.vectorN),
      isWhole(domain.row, config.tileM),
      isWhole(domain.column,
              int64_t{layout.threadsN} * layout.vectorN * layout.repeats));
}

void RowKernelEmitter::placeBlock() {
  Expr rowTiles = ceilDiv(domain.row, config.tileM);
  Expr parts =
      reduces ? Expr(config.splitK) : ceilDiv(domain.column, config.tileN);
  // A row with no columns still has its shared results.
  if (llvm::any_of(section.getOps<StoreOp>(), [](StoreOp store) {
        return !store.getOffset().dependsOn(Axis::Column);
      }))
    parts = max(parts, 1);
  builder.launch.grid[0] = rowTiles * parts;
  builder.launch.block[0] = config.warps * kWarpSize;
  builder.launch.dependentLaunch = config.pdl;
  builder.minBlocksPerSm = 0;

  builder.addInteger("rows", domain.row, fitsInInt(domain.row) ? 32 : 64);
  builder.addInteger("columns", domain.column,
                     fitsInInt(domain.column) ? 32 : 64);
  builder.addInteger("parts", parts);
  if (exchangeBytes)
    out.line("__shared__ uint4 exchange[2][$0];",
             llvm::divideCeil(exchangeBytes, 16));
  if (layout.stagingBytes)
    out.line("__shared__ u32 staging[$0];",
             llvm::divideCeil(layout.stagingBytes, 4));
  if (rowTiles.getConstant() == 1)
    out.line("const int rowTile = 0, part = blockIdx.x;");
  else
    out.line("const int rowTile = blockIdx.x / parts, "
             "part = blockIdx.x % parts;");
  out.line("Tile tile(rows, columns, rowTile);");
  out.line("const Row m = tile.m;");
  if (!reduces)
    out.line("tile.moveTo(Column(part) * kTileN);");
  if (config.pdl)
    out.line("waitForEarlierKernels();\nallowNextKernel();");
}

void RowKernelEmitter::emit() {
  builder.include("Rows.cuh");
  declareLayout();
  placeBlock();

  if (!reduces)
    return emitPasses(Walk::Resident);
  if (config.splitK > 1 || domain.column.getFactor() > config.tileN)
    return emitPasses(Walk::Looped);
  if (domain.column.isStatic())
    return emitPasses(Walk::Resident);
  RowPasses looped = planRowPasses(section, variance, /*resident=*/false);
  if (llvm::count_if(looped.passes, std::mem_fn(&RowPass::visitsElements)) < 2)
    return emitPasses(Walk::Looped);
  out.comment("A row that fits in registers is read only once.");
  auto fits = out.block("if (columns <= kTileN)");
  emitPasses(Walk::Resident);
  fits.otherwise();
  emitPasses(Walk::Looped);
}

std::string gpufuse::emitRowKernel(KernelBuilder &builder,
                                   const KernelSummary &summary,
                                   const KernelConfig &config) {
  KernelOp kernel = builder.getKernel();
  applyRowDomain(kernel);
  // A store of elements rounds them itself, two at a time.
  kernel.walk([](StoreOp store) {
    Value unrounded = getUnrounded(store.getValue());
    if (unrounded && store.getOffset().dependsOn(Axis::Column))
      store.getValueMutable().assign(unrounded);
  });
  RowKernelEmitter(builder, summary, config).emit();
  return summary.sections.front().reductionStages ? "reduce" : "map";
}
