//===- KernelParameters.cpp - The values that a kernel is passed ----------===//

#include "KernelParameters.h"

#include "gpufuse/Support/Status.h"

#include "absl/strings/str_cat.h"

#include <algorithm>

using namespace gpufuse;

absl::Status gpufuse::getRangeError(const Expr &expr, const char *what) {
  return absl::OutOfRangeError(absl::StrCat(
      "the sizes are too large: ", expr.str(), " does not fit ", what));
}

absl::Status KernelParameters::evaluate() {
  for (const Parameter &parameter : launch.description.parameters)
    GPUFUSE_RETURN_IF_ERROR(std::visit(
        [this](const auto &value) { return add(value); }, parameter));
  return absl::OkStatus();
}

void KernelParameters::addWord(uint64_t word) {
  // Hosts are little-endian, so a 32-bit parameter reads the low half.
  words[count] = word;
  pointers[count] = &words[count];
  ++count;
}

absl::StatusOr<uint64_t>
KernelParameters::getAddress(const PointerParameter &pointer) const {
  std::optional<int64_t> offset = pointer.offsetBytes.evaluate(values);
  if (!offset)
    return getRangeError(pointer.offsetBytes, "an offset");
  switch (pointer.base) {
  case PointerParameter::Base::Input:
    return binding.getAddress(launch.inputs[pointer.index]) + *offset;
  case PointerParameter::Base::Output:
    return binding.getAddress(launch.outputs[pointer.index]) + *offset;
  case PointerParameter::Base::Scratch:
    return binding.getScratch(index).address + *offset;
  default:
    return binding.getCounters(index).address + *offset;
  }
}

absl::Status KernelParameters::add(const PointerParameter &pointer) {
  GPUFUSE_ASSIGN_OR_RETURN(uint64_t address, getAddress(pointer));
  addWord(address);
  return absl::OkStatus();
}

absl::Status KernelParameters::add(const IntegerParameter &integer) {
  std::optional<int64_t> value = integer.value.evaluate(values);
  if (!value || (integer.bits == 32 && !std::in_range<int32_t>(*value)))
    return getRangeError(integer.value, integer.bits == 32
                                            ? "a 32-bit parameter"
                                            : "a 64-bit parameter");
  addWord(*value);
  return absl::OkStatus();
}

static CUtensorMapDataType getDataType(ElementType type) {
  switch (type) {
  case ElementType::F16:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  case ElementType::BF16:
    return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  case ElementType::F32:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  case ElementType::F64:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
  case ElementType::I16:
    return CU_TENSOR_MAP_DATA_TYPE_UINT16;
  case ElementType::I32:
    return CU_TENSOR_MAP_DATA_TYPE_INT32;
  case ElementType::I64:
    return CU_TENSOR_MAP_DATA_TYPE_INT64;
  default:
    return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  }
}

static CUtensorMapSwizzle getSwizzle(uint32_t bytes) {
  return bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
         : bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
         : bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                       : CU_TENSOR_MAP_SWIZZLE_NONE;
}

static CUtensorMapL2promotion getPromotion(uint32_t bytes) {
  return bytes == 256   ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
         : bytes == 128 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B
         : bytes == 64  ? CU_TENSOR_MAP_L2_PROMOTION_L2_64B
                        : CU_TENSOR_MAP_L2_PROMOTION_NONE;
}

static absl::Status evaluateAll(std::span<const Expr> exprs,
                                const ExprBindings &values, cuuint64_t *out) {
  for (const Expr &expr : exprs) {
    int64_t value = expr.evaluate(values).value_or(-1);
    if (value < 0)
      return getRangeError(expr, "a tensor map");
    *out++ = value;
  }
  return absl::OkStatus();
}

absl::Status KernelParameters::add(const TensorMapParameter &map) {
  static constexpr cuuint32_t kUnitSteps[kMaxTensorMapRank] = {1, 1, 1, 1, 1};
  size_t rank = map.extents.size();
  cuuint64_t extents[kMaxTensorMapRank], strides[kMaxTensorMapRank] = {};
  GPUFUSE_RETURN_IF_ERROR(evaluateAll(map.extents, values, extents));
  GPUFUSE_RETURN_IF_ERROR(evaluateAll(map.strideBytes, values, strides));
  GPUFUSE_ASSIGN_OR_RETURN(uint64_t address, getAddress(map.address));
  if (std::count(extents, extents + rank, 0) != 0) {
    std::ranges::fill(extents, 1);
    std::ranges::fill(strides, kWorkspaceAlignment);
    address = binding.getLoaded().getPlaceholder();
  }

  CUtensorMap *encoded = &maps[numMaps++];
  pointers[count++] = encoded;
  return GPUFUSE_CU(
      binding.getLoaded().getDriver(), cuTensorMapEncodeTiled, encoded,
      getDataType(map.type), rank, reinterpret_cast<void *>(address), extents,
      strides, map.box.data(), kUnitSteps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      getSwizzle(map.swizzleBytes), getPromotion(map.l2PromotionBytes),
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}
