//===- TileStores.cpp - Results of an epilogue ----------------------------===//
//
// A full tile of results takes the first of these routes that is open to it:
//
// - Narrow, under `staged`: gathered in shared memory, then copied by TMA if it
//   can address the result, and otherwise by the warp, in the longest vectors
//   that the result's alignment allows.
// - Straight from registers, in pairs or singly. Pairs of f32 fill sectors.
//
//===----------------------------------------------------------------------===//

#include "Gemm/TensorMaps.h"
#include "Gemm/TileEpilogue.h"
#include "ScalarEmitter.h"
#include "gpufuse/Dialect/Shapes.h"
#include "gpufuse/Dialect/Summary.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace gpufuse;

/// What the direct loads of one piece may hold at once.
static constexpr int kMaxHeldRegisters = 32;

static int getBytes(StoreOp store) {
  return getByteWidth(*getStorageType(store.getValue().getType()));
}

/// The axis along which the result's elements are nearest.
static Axis getInnerAxis(StoreOp store) {
  return runsAlongRows(store.getOffset()) ? Axis::Row : Axis::Column;
}

static std::string emitOffset(StoreOp store) {
  return emitIndex(store.getOffset(), GemmKernel::getPoint());
}

static std::string getLocator(KernelBuilder &builder, StoreOp store) {
  return substitute("[&](int m, int n) { return $0 + $1; }",
                    builder.getOutput(store.getOutput()),
                    parenthesize(emitOffset(store)));
}

SmallVector<std::string>
TileEpilogue::getWriterConditions(StoreOp store) const {
  // Of the points that share an offset, the writer has 0 for each missing
  // digit.
  IndexExpr offset = store.getOffset();
  Size count =
      getNumElements(builder.getKernel()->getResult(store.getOutput()));
  PerAxis<IndexExpr> writer = *offset.invert(offset, count);
  PerAxis<IndexExpr> point = IndexExpr::getCoordinates(getDomain(store));
  Coordinates variables = GemmKernel::getPoint();
  SmallVector<std::string> conditions;
  for (Axis axis : {Axis::Batch, Axis::Row, Axis::Column})
    if (writer[axis] != point[axis])
      conditions.push_back(variables[axis] +
                           " == " + emitIndex(writer[axis], variables));
  return conditions;
}

bool TileEpilogue::canStage(StoreOp store) const {
  return gemm.hasStaging() && getBytes(store) <= 2 &&
         getWriterConditions(store).empty();
}

std::optional<StridedView> TileEpilogue::getStoreView(StoreOp store,
                                                      int frags) const {
  if (!gemm.config.usesWgmma())
    return std::nullopt;
  std::optional<StridedView> view =
      getView(store.getOffset(), store.getValue().getType(), frags,
              getInnerAxis(store));
  // TMA clips a store only between chunks of 16 bytes.
  if (view && !(view->digits.front().extent * getBytes(store)).isMultipleOf(16))
    return std::nullopt;
  return view;
}

int TileEpilogue::choosePieceFrags(const EpilogueSchedule::Pass &pass) const {
  int held = 0;
  for (Operation *elementOp : pass.ops)
    if (auto load = dyn_cast<LoadOp>(elementOp))
      held += getHeldRegisters(load) * getFragsM();
  // A wider piece must not cost a result its tensor map.
  auto keepsMap = [&](Operation *sink, int frags) {
    auto store = dyn_cast<StoreOp>(sink);
    return !store || !canStage(store) || getStoreView(store, frags) ||
           !getStoreView(store, 1);
  };
  int frags = plan.pieceColumns / 16;
  while (frags > 1 &&
         (getWarpColumns() % (16 * frags) || held * frags > kMaxHeldRegisters ||
          !llvm::all_of(pass.sinks, [&](Operation *sink) {
            return keepsMap(sink, frags);
          })))
    frags /= 2;
  return frags;
}

void TileEpilogue::emitRowStore(StoreOp store, SourceWriter &text) {
  SmallVector<std::string> conditions = getWriterConditions(store);
  llvm::erase_if(conditions,
                 [](StringRef code) { return mentions(code, "n"); });
  conditions.insert(conditions.begin(), "tile.ownsRow(r)");
  text.line("if ($0)\n  $1[$2] = $3;", llvm::join(conditions, " && "),
            builder.getOutput(store.getOutput()), emitOffset(store),
            names.get(store.getValue()));
}

void TileEpilogue::emitStagedStore(StoreOp store, StringRef fragment,
                                   PassText &text) {
  Type type = store.getValue().getType();
  if (text.stagedBytes == 0)
    text.piece.before.line("const u32 buffer = staging.acquire();");
  std::string piece = substitute("piece$0", store.getOutput());
  Axis inner = getInnerAxis(store);
  text.piece.before.line("const Piece<$0, Tile, $1$2> $3 = {buffer + $4};",
                         getTypeName(type), text.pieceFrags,
                         inner == Axis::Row ? ", /*kTransposed=*/true" : "",
                         piece, text.stagedBytes);
  text.fragment.after.line("$0.write(i, j - piece, $1);", piece, fragment);

  std::optional<StridedView> view = getStoreView(store, text.pieceFrags);
  if (!view)
    return text.copies.line(
        "$0.copyOut<$1>(tile, piece,\n    $2);", piece,
        getVectorWidth(store.getOffset(), inner, 16 / getBytes(store)),
        getLocator(builder, store));
  int lineElements = 16 * text.pieceFrags, lines = 16;
  if (inner == Axis::Row)
    std::swap(lineElements, lines);
  MappedTensor tensor =
      addTensorMap(builder, substitute("resultMap$0", store.getOutput()),
                   KernelBuilder::getOutputAddress(store.getOutput()),
                   *getStorageType(type), *view, lineElements, lines);
  text.bulkCopies.line("storePiece($0, tile, piece, $1,\n    $2);", piece,
                       tensor.map, tensor.locate);
}

void TileEpilogue::emitStore(StoreOp store, PassText &text) {
  Value input = EpilogueSchedule::getInput(store);
  bool rounds = input != store.getValue();
  StringRef type = getTypeName(store.getValue().getType());

  if (auto conditions = getWriterConditions(store); !conditions.empty())
    return text.element.line(
        "if (tile.hasRow(r) && tile.hasColumn(j, e) && $0)\n  $1[$2] = $3;",
        llvm::join(conditions, " && "), builder.getOutput(store.getOutput()),
        emitOffset(store),
        rounds ? substitute("roundTo<$0>($1)", type, names.get(input))
               : names.get(input));

  std::string values = substitute("result$0", store.getOutput());
  text.fragment.before.line("$0 $1[8];", getTypeName(input.getType()), values);
  text.element.line("$0[e] = $1;", values, names.get(input));
  std::string fragment =
      substitute("$0Fragment<$1>($2)", rounds ? "round" : "pack", type, values);

  int pieceBytes = 16 * 16 * getFragsM() * text.pieceFrags * getBytes(store);
  if (canStage(store) &&
      text.stagedBytes + pieceBytes <= gemm.getStagingBytes()) {
    emitStagedStore(store, fragment, text);
    text.stagedBytes += pieceBytes;
    return;
  }
  text.fragment.after.line("storeFragment<$0>($1, tile, i, j,\n    $2);",
                           getVectorWidth(store.getOffset(), Axis::Column, 2),
                           fragment, getLocator(builder, store));
}
