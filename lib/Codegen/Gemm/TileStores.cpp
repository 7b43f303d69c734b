//===- TileStores.cpp - Results of an epilogue ----------------------------===//
//
// A full tile of results takes the first of these routes that is open to it:
//
// - Narrow, under `staged`: gathered in shared memory, then copied by TMA if it
//   can address the result, and otherwise by the warp, in vectors.
// - Straight from registers, in pairs or singly. Pairs of f32 fill sectors.
//
//===----------------------------------------------------------------------===//

#include "Gemm/TensorMaps.h"
#include "Gemm/TileEpilogue.h"
#include "ScalarEmitter.h"
#include "gpufuse/Dialect/Summary.h"

using namespace mlir;
using namespace gpufuse;

static int getBytes(StoreOp store) {
  return getByteWidth(*getStorageType(store.getValue().getType()));
}

/// The axis along which the result's elements are nearest.
static Axis getInnerAxis(StoreOp store) {
  return runsAlongRows(store.getOffset()) ? Axis::Row : Axis::Column;
}

static std::string getLocator(KernelBuilder &builder, StoreOp store) {
  return substitute(
      "[&](int m, int n) { return $0 + $1; }",
      builder.getOutput(store.getOutput()),
      parenthesize(emitIndex(store.getOffset(), GemmKernel::getPoint())));
}

SmallVector<std::pair<Axis, IndexExpr>>
TileEpilogue::getWriter(StoreOp store) const {
  PerAxis<IndexExpr> writer = SectionSchedule::getWriter(store);
  PerAxis<IndexExpr> point = IndexExpr::getCoordinates(getDomain(store));
  SmallVector<std::pair<Axis, IndexExpr>> needed;
  for (Axis axis : {Axis::Batch, Axis::Row, Axis::Column})
    if (writer[axis] != point[axis])
      needed.emplace_back(axis, writer[axis]);
  return needed;
}

std::string TileEpilogue::getWriterGuard(StoreOp store, std::string condition,
                                         ArrayRef<Axis> axes) {
  for (const auto &[axis, coordinate] : getWriter(store))
    if (llvm::is_contained(axes, axis))
      condition += substitute(" && $0 == $1", names.getCoordinate(axis),
                              names.getOffset(coordinate));
  return condition;
}

bool TileEpilogue::canStage(StoreOp store) const {
  return gemm.hasStaging() && getBytes(store) <= 2 && getWriter(store).empty();
}

std::optional<StridedView> TileEpilogue::getStoreView(StoreOp store,
                                                      int frags) const {
  if (!gemm.loop.usesTma)
    return std::nullopt;
  std::optional<StridedView> view =
      getView(store.getOffset(), store.getValue().getType(), frags,
              getInnerAxis(store));
  // TMA clips a store only between chunks of 16 bytes.
  if (view && !(view->digits.front().extent * getBytes(store)).isMultipleOf(16))
    return std::nullopt;
  return view;
}

int TileEpilogue::choosePieceFrags(const SectionSchedule::Pass &pass) const {
  // The loads of two pieces should fit in the registers.
  int held = 2 * countHeldRegisters(pass);
  // A wider piece must not cost a result its tensor map.
  auto keepsMap = [&](Operation *sink, int frags) {
    auto store = dyn_cast<StoreOp>(sink);
    return !store || !canStage(store) || getStoreView(store, frags) ||
           !getStoreView(store, 1);
  };
  int frags = plan.pieceColumns / 16;
  while (frags > 1 && (getWarpColumns() % (16 * frags) ||
                       held * frags > plan.loadRegisters ||
                       !llvm::all_of(pass.sinks, [&](Operation *sink) {
                         return keepsMap(sink, frags);
                       })))
    frags /= 2;
  return frags;
}

void TileEpilogue::emitRowStore(StoreOp store, SourceWriter &text) {
  // Owning a row settles the column.
  text.line("if ($0)\n  $1[$2] = $3;",
            getWriterGuard(store, "tile.ownsRow(r)", {Axis::Batch, Axis::Row}),
            builder.getOutput(store.getOutput()),
            names.getOffset(store.getOffset()), names.get(store.getValue()));
}

void TileEpilogue::emitStagedStore(StoreOp store, StringRef fragment,
                                   PassText &text) {
  Type type = store.getValue().getType();
  if (text.stagedBytes == 0)
    text.piece.before.line("const auto buffer = staging.acquire();");
  std::string piece = substitute("piece$0", store.getOutput());
  Axis inner = getInnerAxis(store);
  text.piece.before.line("const Piece<$0, Tile, $1$2> $3(slice<$4>(buffer));",
                         getTypeName(type), text.pieceFrags,
                         inner == Axis::Row ? ", /*kTransposed=*/true" : "",
                         piece, text.stagedBytes);
  text.fragment.after.line("$0.write(i, j - piece, $1);", piece, fragment);

  std::optional<StridedView> view = getStoreView(store, text.pieceFrags);
  if (!view) {
    IndexExpr offset = store.getOffset();
    int width = getVectorWidth(offset, inner, 16 / getBytes(store));
    bool realigns = width * getBytes(store) < 8 &&
                    text.pieceFrags * getBytes(store) >= 4 &&
                    offset.getStride(Axis::Column) == Size(1) &&
                    offset.getStride(Axis::Row);
    return text.copies.line("$0.copyOut$1<$2>(tile, piece,\n    $3);", piece,
                            realigns ? "Realigned" : "", width,
                            getLocator(builder, store));
  }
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
  Value input = SectionSchedule::getInput(store);
  bool rounds = input != store.getValue();
  StringRef type = getTypeName(store.getValue().getType());

  if (!getWriter(store).empty())
    return text.element.line(
        "if ($0)\n  $1[$2] = $3;",
        getWriterGuard(store,
                       substitute("tile.hasRow($0) && tile.hasColumn(j, e)",
                                  names.getSlot()),
                       kAxes),
        builder.getOutput(store.getOutput()),
        names.getOffset(store.getOffset()),
        rounds ? substitute("roundTo<$0>($1)", type, names.get(input))
               : names.get(input));

  std::string values = substitute("result$0", store.getOutput());
  text.fragment.before.line("$0 $1[Tile::kElements];",
                            getTypeName(input.getType()), values);
  text.element.line("$0[e] = $1;", values, names.get(input));
  std::string fragment =
      substitute("$0Fragment<$1>($2)", rounds ? "round" : "pack", type, values);

  int pieceBytes =
      16 * 16 * layout.getFragsM() * text.pieceFrags * getBytes(store);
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
