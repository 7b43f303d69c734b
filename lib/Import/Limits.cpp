//===- Limits.cpp - How large an input may be -----------------------------===//

#include "Limits.h"

#include "gpufuse/Dialect/Ops.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;

namespace gpufuse {
namespace {

LogicalResult checkType(Type type, Location loc) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return success();
  if (tensor.getRank() > kMaxRank)
    return emitError(loc) << "a tensor has rank " << tensor.getRank()
                          << ", over the limit of " << kMaxRank;
  // An empty tensor still has strides, so its other extents count.
  Type element = tensor.getElementType();
  uint64_t bytes = element.isIntOrFloat()
                       ? llvm::divideCeil(element.getIntOrFloatBitWidth(), 8)
                       : sizeof(int64_t);
  for (int64_t extent : tensor.getShape())
    bytes =
        llvm::SaturatingMultiply<uint64_t>(bytes, std::max<int64_t>(extent, 1));
  if (bytes > kMaxTensorBytes)
    return emitError(loc) << type << " is over the limit of "
                          << (kMaxTensorBytes >> 40) << " TiB for one tensor";
  return success();
}

/// The verifier does not compare a blob with the type that it is given.
LogicalResult checkResource(Attribute value, Location loc) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource || !resource.getRawHandle().getBlob() ||
      !resource.getType().hasStaticShape())
    return success();
  std::optional<ElementType> type = getStorageType(resource.getType());
  size_t needed = type ? resource.getNumElements() * getByteWidth(*type) : 0;
  if (!type || resource.getData().size() == needed)
    return success();
  return emitError(loc) << "the resource '" << resource.getRawHandle().getKey()
                        << "' holds " << resource.getData().size()
                        << " bytes, but " << Type(resource.getType())
                        << " needs " << needed;
}

LogicalResult checkOp(Operation &op, int depth, int64_t &numOps) {
  if (++numOps > kMaxOps)
    return emitError(op.getLoc()) << "the input is over the limit of "
                                  << kMaxOps << " ops; compile it in parts";
  if (depth > kMaxNesting)
    return emitError(op.getLoc())
           << "regions are nested deeper than the limit of " << kMaxNesting;
  for (Type type : op.getResultTypes())
    if (failed(checkType(type, op.getLoc())))
      return failure();
  if (op.getNumOperands() == 0 && op.getNumRegions() == 0)
    for (NamedAttribute attribute : op.getAttrs())
      if (failed(checkResource(attribute.getValue(), op.getLoc())))
        return failure();
  for (Region &region : op.getRegions()) {
    for (Block &block : region) {
      for (Type type : block.getArgumentTypes())
        if (failed(checkType(type, op.getLoc())))
          return failure();
      for (Operation &nested : block)
        if (failed(checkOp(nested, depth + 1, numOps)))
          return failure();
    }
  }
  return success();
}

} // namespace

LogicalResult checkLimits(ModuleOp module) {
  int64_t numOps = 0;
  return checkOp(*module, /*depth=*/0, numOps);
}

} // namespace gpufuse
