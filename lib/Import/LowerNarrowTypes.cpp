//===- LowerNarrowTypes.cpp - Packed tensors, and scaling casts -----------===//
//
// Nothing after this pass addresses less than a byte. A packed tensor is its
// bytes, and the shifts that unpack them are ordinary ops, as they are where a
// framework has no four-bit type.
//
//===----------------------------------------------------------------------===//

#include "Builders.h"
#include "Transforms.h"
#include "gpufuse/Dialect/Ops.h"
#include "gpufuse/Dialect/Shapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace gpufuse {
namespace {

using Builder = ImplicitLocOpBuilder;

Value getInteger(Builder &b, int64_t value, Type type) {
  return arith::ConstantOp::create(b, b.getIntegerAttr(type, value));
}

//===----------------------------------------------------------------------===//
// Scales
//===----------------------------------------------------------------------===//

Value convertFloat(Builder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, type, value);
  return arith::TruncFOp::create(b, type, value);
}

/// The power of two below the magnitude of `value`, or above it.
Value roundToPower(Builder &b, Value value, bool roundsUp) {
  constexpr int kFractionBits = 23, kNaN = 255;
  Type i32 = b.getI32Type();
  Value bits =
      arith::BitcastOp::create(b, i32, convertFloat(b, value, b.getF32Type()));
  bits = arith::AndIOp::create(b, bits, getInteger(b, INT32_MAX, i32));
  if (roundsUp) {
    // The least power is subnormal in f32, and is half the next.
    Value isLeast =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ule, bits,
                              getInteger(b, 1 << (kFractionBits - 1), i32));
    Value raised = arith::AddIOp::create(
        b, bits, getInteger(b, (1 << kFractionBits) - 1, i32));
    bits = arith::SelectOp::create(b, isLeast, bits, raised);
  }
  Value code = arith::MinUIOp::create(
      b, arith::ShRUIOp::create(b, bits, getInteger(b, kFractionBits, i32)),
      getInteger(b, kNaN, i32));
  return arith::BitcastOp::create(
      b, b.getType<Float8E8M0FNUType>(),
      arith::TruncIOp::create(b, b.getI8Type(), code));
}

/// As in upstream's expansion, only the exponent of a wide scale counts.
Value getScale(Builder &b, Value scale, Type type) {
  if (scale.getType().getIntOrFloatBitWidth() > 8)
    scale = roundToPower(b, scale, /*roundsUp=*/false);
  return convertFloat(b, scale, type);
}

/// Null for an op that kernels take as it is.
Value expandCast(Builder &b, Operation *op) {
  Type type = op->getResult(0).getType();
  Value input = op->getOperand(0);
  if (auto widening = dyn_cast<arith::ScalingExtFOp>(op)) {
    // No arithmetic is done in eight bits.
    Type wide = type.getIntOrFloatBitWidth() > 8 ? type : b.getF32Type();
    Value element = convertFloat(b, input, wide);
    Value scale = getScale(b, widening.getScale(), wide);
    return convertFloat(b, arith::MulFOp::create(b, element, scale), type);
  }
  if (auto narrowing = dyn_cast<arith::ScalingTruncFOp>(op)) {
    if (input.getType().getIntOrFloatBitWidth() <= 8)
      input = convertFloat(b, input, b.getF32Type());
    Value scale = getScale(b, narrowing.getScale(), input.getType());
    return arith::TruncFOp::create(b, type,
                                   arith::DivFOp::create(b, input, scale),
                                   narrowing.getRoundingmodeAttr(), nullptr);
  }
  using enum arith::RoundingMode;
  auto mode =
      cast<arith::TruncFOp>(op).getRoundingmode().value_or(to_nearest_even);
  if (!isa<Float8E8M0FNUType>(type) || input.getType().isF64() ||
      mode == to_nearest_even)
    return nullptr;
  return mode == to_nearest_away ? convertFloat(b, input, type)
                                 : roundToPower(b, input, mode == upward);
}

//===----------------------------------------------------------------------===//
// Packing
//===----------------------------------------------------------------------===//

bool holdsNibbles(Type type) {
  std::optional<ElementType> element = getStorageType(type);
  return isa<RankedTensorType>(type) && element && isNibble(*element);
}

/// Null unless each line of `type` fills whole bytes.
RankedTensorType getBytesType(Type type) {
  SmallVector<int64_t> shape(cast<RankedTensorType>(type).getShape());
  if (shape.empty() || ShapedType::isDynamic(shape.back()) || shape.back() % 2)
    return nullptr;
  shape.back() /= 2;
  return RankedTensorType::get(shape, IntegerType::get(type.getContext(), 8));
}

/// Builds a tensor of `type`, whose other extents are those of `source`.
/// `element` is given its last index, and a way to read the same line of that.
Value mapLines(Builder &b, Value source, RankedTensorType type,
               function_ref<Value(Value, function_ref<Value(Value)>)> element) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), source);
  sizes.back() = b.getIndexAttr(type.getShape().back());
  return buildTensor(b, type, sizes, {}, [&](ArrayRef<Value> at, ValueRange) {
    return element(at.back(), [&](Value last) -> Value {
      SmallVector<Value> indices(at);
      indices.back() = last;
      return tensor::ExtractOp::create(b, source, indices);
    });
  });
}

Value unpack(Builder &b, Value bytes, RankedTensorType type) {
  return mapLines(b, bytes, type, [&](Value index, auto read) -> Value {
    Value two = getInteger(b, 2, b.getIndexType());
    Value byte = read(arith::DivUIOp::create(b, index, two));
    Value place = arith::RemUIOp::create(b, index, two);
    Value shift = arith::IndexCastOp::create(
        b, b.getI8Type(),
        arith::MulIOp::create(b, place, getInteger(b, 4, b.getIndexType())));
    Value bits = arith::TruncIOp::create(
        b, b.getI4Type(), arith::ShRUIOp::create(b, byte, shift));
    return b.createOrFold<arith::BitcastOp>(type.getElementType(), bits);
  });
}

Value pack(Builder &b, Value nibbles) {
  RankedTensorType type = getBytesType(nibbles.getType());
  return mapLines(b, nibbles, type, [&](Value index, auto read) -> Value {
    auto getBits = [&](Value position) {
      return arith::ExtUIOp::create(
          b, b.getI8Type(),
          b.createOrFold<arith::BitcastOp>(b.getI4Type(), read(position)));
    };
    Value even =
        arith::MulIOp::create(b, index, getInteger(b, 2, b.getIndexType()));
    Value odd =
        arith::AddIOp::create(b, even, getInteger(b, 1, b.getIndexType()));
    Value low = getBits(even), high = getBits(odd);
    return arith::OrIOp::create(
        b, low,
        arith::ShLIOp::create(b, high, getInteger(b, 4, b.getI8Type())));
  });
}

void packConstant(arith::ConstantOp constant) {
  auto elements = dyn_cast<DenseIntOrFPElementsAttr>(constant.getValue());
  if (!elements || elements.isSplat() || !holdsNibbles(elements.getType()))
    return;
  RankedTensorType type = getBytesType(elements.getType());
  if (!type)
    return;
  ArrayRef<char> spread = elements.getRawData();
  std::vector<char> pairs;
  for (size_t i = 0; i < spread.size(); i += 2)
    pairs.push_back(char((spread[i] & 15) | spread[i + 1] << 4));
  Builder b(constant.getLoc(), constant);
  Value bytes = arith::ConstantOp::create(
      b, DenseElementsAttr::getFromRawBuffer(type, pairs));
  constant.replaceAllUsesWith(
      unpack(b, bytes, cast<RankedTensorType>(elements.getType())));
  constant.erase();
}

LogicalResult checkPackable(func::FuncOp function, TypeRange types,
                            StringRef role) {
  for (auto [position, type] : llvm::enumerate(types))
    if (holdsNibbles(type) && !getBytesType(type))
      return emitError(function.getLoc())
             << role << " " << position << " is " << type
             << ", but four-bit elements are packed in pairs, so its last "
                "extent must be static and even";
  return success();
}

LogicalResult packBoundary(func::FuncOp function) {
  if (failed(
          checkPackable(function, function.getArgumentTypes(), "argument")) ||
      failed(checkPackable(function, function.getResultTypes(), "result")))
    return failure();
  auto b = Builder::atBlockBegin(function.getLoc(), &function.front());
  for (BlockArgument argument : function.getArguments()) {
    if (!holdsNibbles(argument.getType()))
      continue;
    auto type = cast<RankedTensorType>(argument.getType());
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(getBytesType(type));
    Value unpacked = unpack(b, argument, type);
    for (OpOperand *use : uses)
      use->set(unpacked);
    function.setArgAttr(argument.getArgNumber(), kPackedAttrName,
                        TypeAttr::get(type.getElementType()));
  }
  Operation *exit = function.front().getTerminator();
  b.setInsertionPoint(exit);
  for (OpOperand &result : exit->getOpOperands()) {
    if (!holdsNibbles(result.get().getType()))
      continue;
    function.setResultAttr(result.getOperandNumber(), kPackedAttrName,
                           TypeAttr::get(getElementTypeOrSelf(result.get())));
    result.set(pack(b, result.get()));
  }
  function.setType(b.getFunctionType(function.front().getArgumentTypes(),
                                     exit->getOperandTypes()));
  return success();
}

} // namespace

LogicalResult lowerNarrowTypes(ModuleOp module) {
  for (Operation *op : collectOps(module)) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      packConstant(constant);
      continue;
    }
    if (!isa<arith::ScalingExtFOp, arith::ScalingTruncFOp, arith::TruncFOp>(
            op) ||
        !isa<FloatType>(op->getResult(0).getType()))
      continue;
    Builder b(op->getLoc(), op);
    if (Value expanded = expandCast(b, op)) {
      op->getResult(0).replaceAllUsesWith(expanded);
      op->erase();
    }
  }
  for (auto function : module.getOps<func::FuncOp>()) {
    bool hasNibbles = llvm::any_of(function.getArgumentTypes(), holdsNibbles) ||
                      llvm::any_of(function.getResultTypes(), holdsNibbles);
    if (hasNibbles && function.getBody().hasOneBlock() &&
        function.symbolKnownUseEmpty(module) && failed(packBoundary(function)))
      return failure();
  }
  return success();
}

} // namespace gpufuse
