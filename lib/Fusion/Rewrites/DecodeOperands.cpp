//===- DecodeOperands.cpp - Quantised operands, read as they are stored ---===//
//
// No format is known here by name. The ops behind an operand are followed back
// to one narrow tensor, and their product is then sorted by how often each
// factor changes along the depth:
//
//     (unpack(q[n, k / 2]) - 8)  *  s[n, k / 128]  *  t[n]
//     core                          block scale       line scale
//
// A line scale moves to the epilogue. A block scale is decoded with the core if
// the program multiplies in 16 bits anyway. Otherwise it multiplies the sum of
// its block, and the cores are multiplied in the narrowest type that holds
// them. On Blackwell that may be e2m1.
//
//===----------------------------------------------------------------------===//

#include "Graph/Contractions.h"
#include "Graph/Indexed.h"
#include "Planning/OneValue.h"
#include "Rewrites/Exactness.h"
#include "Rewrites/Rewrites.h"

#include <map>
#include <numeric>

using namespace gpufuse;
using namespace gpufuse::fusion;
using Kind = Scalar::Kind;

/// How many nodes to look through, and the most scalars in a decoding.
constexpr int kMaxSteps = 128;
constexpr size_t kMaxScalars = 160;
/// The most products of bytes whose sum is sure to fit an i32.
constexpr int64_t kMaxIntegerDepth = (1 << 17) - 1;

/// How many values of k are sure to share `value`. 0 if all do.
static int64_t getDepthBlock(const Scalar *value) {
  int64_t block = 0;
  forEachScalar(value, [&](const Scalar *leaf) {
    block = std::gcd(block, leaf->offset.getBlock(Axis::Depth));
  });
  return block;
}

static bool isBlockValue(const Scalar *value) {
  return getDepthBlock(value) % kLeastDepthBlock == 0;
}

namespace {

/// Writes an operand out in terms of the narrow tensor that it comes from.
class OperandExpander {
public:
  OperandExpander(Graph &graph, const DenseSet<NodeId> &exported,
                  const Domain &domain, Axis free)
      : graph(graph), exported(exported), domain(domain), free(free) {}

  /// Null if there is no such tensor.
  const Scalar *expand(const Scalar *read);
  /// The one Read under `value` that is as large as the operand, or null.
  const Scalar *findStored(const Scalar *value) const;

private:
  bool isLarge(const Scalar *read) const {
    return !isBlockValue(read) && (read->varies[free] || domain[free] == 1);
  }
  bool isNarrowMatrix(const Scalar *read) const;
  const Scalar *expandBody(const Scalar *read);

  Graph &graph;
  const DenseSet<NodeId> &exported;
  const Domain &domain;
  Axis free;
  DenseMap<const Scalar *, const Scalar *> expanded;
  int steps = 0;
};

/// One operand, as the product of its factors. A scale may be null.
struct Side {
  Axis free;
  /// Null if the operand is not quantised.
  const Scalar *stored = nullptr;
  const Scalar *whole = nullptr, *core = nullptr;
  const Scalar *blockScale = nullptr, *lineScale = nullptr;
};

/// The matrix that holds an operand, so that GEMMs share a copy. The key is its
/// element and type, and its batches, lines and depth.
using Matrices =
    std::map<std::tuple<const Scalar *, const void *, Axis, Size, Size, Size>,
             const Scalar *>;

class GemmDecoding {
public:
  GemmDecoding(Graph &graph, const DenseSet<NodeId> &exported,
               Matrices &matrices, NodeId id);

  void run(Decisions &decisions, const Gpu &gpu);

private:
  Side describe(OperandExpander expander, const Scalar *read, Axis free);
  const Scalar *factor(Side &side, const Scalar *value);
  const Scalar *multiply(const Scalar *a, const Scalar *b) {
    return a && b ? pool.getOp(kMulF, {a, b}) : a ? a : b;
  }
  bool holdsForBoth(function_ref<bool(const Side &)> test) const {
    return llvm::all_of(sides, test);
  }
  bool isStoredAs(const Side &side, const Scalar *core,
                  function_ref<bool(Type)> test) const;

  bool isE2m1(const Side &side) const;
  void packPairs(Side &side);
  bool suitsGroups() const;
  bool chooseDecodings();
  /// Multiplies `element` as `type`, and scales the sums of its blocks.
  void decode(const Side &side, const Scalar *element, Type type,
              const Scalar *scale = nullptr);
  void setOperand(Axis free, const Scalar *element, Type type);
  void replaceGemm();

  Graph &graph;
  ScalarPool &pool;
  Matrices &matrices;
  NodeId id;
  Node gemm;
  Side sides[2];
  /// What the epilogue multiplies the sums by.
  SmallVector<const Scalar *, 2> lineScales;
};

} // namespace

bool OperandExpander::isNarrowMatrix(const Scalar *read) const {
  Type type = graph[read->node].elementType;
  std::optional<WordMatrix> words = getWordMatrix(read->offset, domain, free);
  if (!words || type.isIndex() || type.isInteger(1))
    return false;
  int bits = type.getIntOrFloatBitWidth();
  Size step = *words->offset.getStride(Axis::Depth);
  return bits <= (type.isInteger()
                      ? std::min(8 * words->perLine * words->perDepth, 32)
                      : 8) &&
         (step == 1 || (step != 0 && words->offset.getStride(free) == Size(1)));
}

const Scalar *OperandExpander::findStored(const Scalar *value) const {
  SmallVector<const Scalar *> large;
  ScalarSet seen;
  forEachScalar(value, seen, [&](const Scalar *leaf) {
    if (leaf->is(Kind::Read) && isLarge(leaf))
      large.push_back(leaf);
  });
  return large.size() == 1 && seen.size() <= kMaxScalars ? large.front()
                                                         : nullptr;
}

const Scalar *OperandExpander::expandBody(const Scalar *read) {
  return graph.pool.rewrite(
      graph.expand(read), [&](const Scalar *, Scalar &&rebuilt) {
        const Scalar *own = graph.pool.get(std::move(rebuilt));
        if (own->is(Kind::Read))
          return isLarge(own) ? expand(own) : own;
        // A quantiser's result is what is stored.
        bool quantises =
            own->is(Kind::Op) && own->operands[0]->type.isF32() &&
            (own->is(kTruncF) ? own->type.getIntOrFloatBitWidth() <= 8
                              : isDiscontinuous(own->getOpName(), own->operands,
                                                own->getPredicate()));
        return quantises && !isBlockValue(own) ? nullptr : own;
      });
}

const Scalar *OperandExpander::expand(const Scalar *read) {
  if (auto known = expanded.find(read); known != expanded.end())
    return known->second;
  // A tensor that the program can see has one value, which is the rounded one.
  if (readsPointwise(graph, read) && !exported.contains(read->node) &&
      ++steps <= kMaxSteps)
    if (const Scalar *body = expandBody(read); body && findStored(body))
      return expanded[read] = body;
  return expanded[read] = isNarrowMatrix(read) ? read : nullptr;
}

GemmDecoding::GemmDecoding(Graph &graph, const DenseSet<NodeId> &exported,
                           Matrices &matrices, NodeId id)
    : graph(graph), pool(graph.pool), matrices(matrices), id(id),
      gemm(graph[id]) {
  sides[0] =
      describe({graph, exported, gemm.domain, Axis::Row}, gemm.lhs, Axis::Row);
  sides[1] = describe({graph, exported, gemm.domain, Axis::Column}, gemm.rhs,
                      Axis::Column);
}

Side GemmDecoding::describe(OperandExpander expander, const Scalar *read,
                            Axis free) {
  const Scalar *expanded = expander.expand(read);
  if (const Scalar *stored =
          expanded ? expander.findStored(expanded) : nullptr) {
    Side side = {free, stored, simplifyCasts(graph, expanded)};
    bool factors =
        graph.numerics == Numerics::Default && expanded->type.isF32();
    side.core = factors ? factor(side, side.whole) : side.whole;
    return side;
  }
  // An operand may have been widened only to meet the other.
  if (readsPointwise(graph, read) && graph[read->node].elementType.isF32())
    if (const Scalar *body = graph.expand(read);
        body->is(Kind::Read) || body->getRounded())
      read = body;
  return {.free = free, .whole = read, .core = read};
}

/// Moves the scales of `value` to `side`, and returns what is left.
const Scalar *GemmDecoding::factor(Side &side, const Scalar *value) {
  if (!value->is(kMulF) && !value->is(kDivF))
    return value;
  const Scalar *rest = value->operands[0], *scale = value->operands[1];
  if (value->is(kMulF) && isBlockValue(rest))
    std::swap(rest, scale);
  if (!isBlockValue(scale))
    return value;
  if (value->is(kDivF))
    scale = pool.getOp(kDivF, {pool.getConstant(1, scale->type), scale});
  const Scalar *&product =
      scale->varies.depth ? side.blockScale : side.lineScale;
  product = multiply(product, scale);
  return factor(side, rest);
}

/// Whether `core` is what is stored, and that has a type that passes `test`.
bool GemmDecoding::isStoredAs(const Side &side, const Scalar *core,
                              function_ref<bool(Type)> test) const {
  return core == side.stored && isMatrixLayout(core->offset, side.free) &&
         test(graph[core->node].elementType);
}

void GemmDecoding::setOperand(Axis free, const Scalar *element, Type type) {
  const Domain &domain = gemm.domain;
  const Scalar *&matrix = matrices[{element, type.getAsOpaquePointer(), free,
                                    domain.batch, domain[free], domain.depth}];
  if (!matrix)
    matrix = getMatrix(graph, element, free, domain, type, gemm.source);
  (free == Axis::Row ? gemm.lhs : gemm.rhs) = matrix;
}

void GemmDecoding::decode(const Side &side, const Scalar *element, Type type,
                          const Scalar *scale) {
  Decoding &decoding = gemm.getDecoding(side.free) = {.scale = scale};
  if (!side.stored ||
      (element == side.stored && graph[element->node].elementType == type))
    return setOperand(side.free, element, type);
  (side.free == Axis::Row ? gemm.lhs : gemm.rhs) = side.stored;
  decoding.element = pool.convert(element, type);
}

/// Returns whether the line scales have been left out.
bool GemmDecoding::chooseDecodings() {
  MLIRContext *context = pool.getContext();
  Type written = graph[gemm.lhs->node].elementType;
  Type bf16 = BFloat16Type::get(context), f16 = Float16Type::get(context);
  auto decodeBoth = [&](function_ref<void(const Side &)> apply) {
    llvm::for_each(sides, apply);
    return true;
  };
  auto getInner = [&](const Side &side) {
    return multiply(side.core, side.blockScale);
  };
  auto areCoresExactIn = [&](Type type) {
    return holdsForBoth(
        [&](const Side &side) { return isExactIn(graph, side.core, type); });
  };

  if (graph.numerics == Numerics::Default &&
      written.getIntOrFloatBitWidth() > 8) {
    if (holdsForBoth([&](const Side &side) {
          return isStoredAs(side, side.core,
                            [](Type type) {
                              return type.isFloat(8) && isTensorCoreType(type);
                            }) &&
                 (!side.blockScale ||
                  getDepthBlock(side.blockScale) % (2 * kLeastDepthBlock) == 0);
        }))
      return decodeBoth([&](const Side &side) {
        decode(side, side.core, graph[side.stored->node].elementType,
               side.blockScale);
      });

    Size depth = gemm.domain.depth;
    if (depth.isStatic() && depth.getFactor() <= kMaxIntegerDepth &&
        holdsForBoth([&](const Side &side) {
          return !side.blockScale && side.core->is("arith.sitofp") &&
                 isStoredAs(side, side.core->operands[0],
                            [](Type type) { return type.isInteger(8); });
        }))
      return decodeBoth([&](const Side &side) {
        decode(side, side.stored, side.stored->type);
      });

    // Without its line scale, an operand might not fit f16.
    bool keepsRange = !written.isF16() || holdsForBoth([&](const Side &side) {
      return !side.lineScale ||
             (!side.blockScale && isExactIn(graph, side.core, f16));
    });
    if (written.isF32() && holdsForBoth([&](const Side &side) {
          return fitsBf16(graph, getInner(side));
        }))
      return decodeBoth(
          [&](const Side &side) { decode(side, getInner(side), bf16); });
    for (Type type : {bf16, f16})
      if (written.isF32() && areCoresExactIn(type))
        return decodeBoth([&](const Side &side) {
          decode(side, side.core, type, side.blockScale);
        });
    if (keepsRange)
      return decodeBoth(
          [&](const Side &side) { decode(side, getInner(side), written); });
  }
  Type types[] = {written, graph[gemm.rhs->node].elementType};
  for (auto [side, type] : llvm::zip(sides, types))
    decode(side, side.whole, type);
  return false;
}

void GemmDecoding::replaceGemm() {
  const Node &original = graph[id];
  bool becomesInteger = gemm.lhs->type.isInteger() && !gemm.isDecoded() &&
                        !original.lhs->type.isInteger();
  if (lineScales.empty() && !becomesInteger) {
    graph[id] = gemm;
    return;
  }
  Type f32 = original.lhs->type;
  gemm.elementType =
      becomesInteger ? IntegerType::get(pool.getContext(), 32) : f32;
  IndexExpr offset = gemm.getOwnOffset();
  PerAxis<IndexExpr> coordinates =
      *gemm.placement.invert(offset, gemm.getCount());
  const Scalar *body = graph.read(graph.add(gemm), offset);
  if (becomesInteger)
    body = pool.getOp("arith.sitofp", f32, body);
  for (const Scalar *scale : lineScales) {
    if (!gemm.groups) {
      body = multiply(body, pool.bind(scale, coordinates));
      continue;
    }
    // A row of no group is 0, whatever its scale is.
    auto [factor, isInGroup] = addGroupedScale(graph, gemm, scale);
    body = pool.getOp(
        kSelect, {isInGroup, multiply(body, factor), pool.getConstant(0, f32)});
  }
  graph.makePointwise(id, body);
}

bool GemmDecoding::isE2m1(const Side &side) const {
  if (!side.stored)
    return false;
  if (side.core != side.stored)
    return side.core->is(kExtF) &&
           isa<Float4E2M1FNType>(side.core->operands[0]->type);
  const Node &tensor = graph[side.stored->node];
  return isa<Float4E2M1FNType>(tensor.elementType) &&
         side.stored->offset.getVectorWidth(Axis::Depth, 2) == 2 &&
         tensor.getCount().isMultipleOf(2);
}

/// A four-bit tensor that the program computes is stored with a byte for each
/// element. This makes `side` read a copy with two elements in each byte, which
/// the producing kernel can write as well.
void GemmDecoding::packPairs(Side &side) {
  const Scalar *read = side.stored;
  Type e2m1 = graph[read->node].elementType;
  Type i4 = IntegerType::get(pool.getContext(), 4);
  Type i8 = IntegerType::get(pool.getContext(), 8);
  Size count = *graph[read->node].getCount().divide(2);
  auto getBits = [&](int half) {
    const Scalar *element = pool.getRead(
        read->node, IndexExpr::get(Axis::Row, count) * 2 + half, read->type);
    return pool.getOp(
        "arith.extui", i8,
        pool.getOp("arith.bitcast", i4, pool.convert(element, e2m1)));
  };
  const Scalar *high =
      pool.getOp("arith.shli", {getBits(1), pool.getIndex(4, i8)});
  NodeId bytes = graph.addPointwise(pool.getOp("arith.ori", {getBits(0), high}),
                                    i8, {count}, gemm.source);

  side.stored = pool.getRead(bytes, read->offset.floorDiv(2), i8);
  const Scalar *shift = pool.getOp("arith.index_cast", i8,
                                   pool.getIndex(read->offset.mod(2) * 4));
  const Scalar *bits = pool.getOp(
      "arith.trunci", i4, pool.getOp("arith.shrui", {side.stored, shift}));
  side.core =
      pool.getOp(kExtF, read->type, pool.getOp("arith.bitcast", e2m1, bits));
}

/// Whether a grouped GEMM can decode its operands. A tile of a group starts at
/// any row, or at any value of k, so the groups must divide the rows, and rows
/// must not share a stored word.
bool GemmDecoding::suitsGroups() const {
  const Scalar *rows = sides[0].stored, *scale = sides[1].lineScale;
  return gemm.hasRagged(Axis::Row) &&
         (!rows || rows->offset.getBlock(Axis::Row) < 2) &&
         (!scale || bindBatch(graph, scale, pool.getIndex(0)));
}

void GemmDecoding::run(Decisions &decisions, const Gpu &gpu) {
  auto isAsStored = [&](const Side &side) {
    return !side.stored ||
           side.stored == (side.free == Axis::Row ? gemm.lhs : gemm.rhs);
  };
  if (holdsForBoth(isAsStored) || (gemm.groups && !suitsGroups()))
    return;
  SmallVector<Option> options = {Option::InMainLoop, Option::BeforeGemm};
  if (graph.numerics == Numerics::Default &&
      graph[gemm.lhs->node].elementType.isF32() &&
      holdsForBoth([&](const Side &side) {
        return fitsBf16(graph, multiply(side.core, side.blockScale));
      }))
    options.push_back(Option::Copied);
  // It is the default, because a batch-invariant plan never asks for a price.
  // If the tensor cores cannot take its layout or scales, the search moves on.
  if (graph.numerics == Numerics::Default &&
      gpu.getArchInfo().hasBlockScales() &&
      holdsForBoth([&](const Side &side) { return isE2m1(side); }))
    options.insert(options.begin(), Option::AsStored);

  Option taken =
      decisions.decide({Subject::Decoding, graph.describeGemm(id)}, options);
  if (taken == Option::BeforeGemm)
    return;
  for (Side &side : sides)
    if (taken == Option::Copied) {
      setOperand(side.free, multiply(side.core, side.blockScale),
                 BFloat16Type::get(pool.getContext()));
    } else if (taken == Option::AsStored) {
      if (side.core == side.stored)
        packPairs(side);
      decode(side, side.core, side.core->operands[0]->type, side.blockScale);
    }
  if (taken != Option::InMainLoop || chooseDecodings())
    for (const Side &side : sides)
      if (side.lineScale)
        lineScales.push_back(side.lineScale);
  replaceGemm();
}

void fusion::decodeOperands(Graph &graph, Decisions &decisions,
                            const Gpu &gpu) {
  DenseSet<NodeId> exported;
  for (const Export &use : graph.exports)
    if (const Node &node = graph[use.node]; node.isView())
      exported.insert(node.body->node);
  Matrices matrices;
  for (NodeId id : graph.getLiveNodes())
    if (graph[id].is(Node::Kind::Contraction))
      GemmDecoding(graph, exported, matrices, id).run(decisions, gpu);
}
