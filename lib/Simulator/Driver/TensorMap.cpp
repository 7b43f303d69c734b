//===- TensorMap.cpp - Encoding tensor maps -------------------------------===//

#include "Machine/TensorMap.h"
#include "Driver/Driver.h"

using namespace gpufuse::sim;

static Type getElementType(CUtensorMapDataType type) {
  // In the order of CUtensorMapDataType.
  constexpr std::string_view kNames[] = {"u8",  "u16",  "u32", "s32", "u64",
                                         "s64", "f16",  "f32", "f64", "bf16",
                                         "f32", "tf32", "tf32"};
  if (size_t(type) >= std::size(kNames))
    fail(CUDA_ERROR_NOT_SUPPORTED, "packed tensor-map types are not simulated");
  return *Type::parse(kNames[type]);
}

static void checkPlacement(const CUtensorMap *map, const void *address) {
  requireValue(
      map && reinterpret_cast<uintptr_t>(map) % TensorMap::kAlignment == 0,
      "a tensor map must be aligned to 64 bytes");
  requireValue(
      address && reinterpret_cast<uintptr_t>(address) % 16 == 0,
      "a tensor map's address must be aligned to 16 bytes, and not null");
}

static void setDimensions(TensorMap &map, const cuuint64_t *sizes,
                          const cuuint64_t *strides, const cuuint32_t *box,
                          const cuuint32_t *steps) {
  requireValue(sizes && box && steps && (strides || map.rank == 1),
               "a required pointer is null");
  auto require = [](bool condition, const char *what, unsigned axis,
                    uint64_t value, const char *rule) {
    requireValue(condition, "a tensor map's ", what, "[", axis, "] is ", value,
                 ", but must be ", rule);
  };
  for (unsigned axis = 0; axis < map.rank; ++axis) {
    require(sizes[axis] >= 1 && sizes[axis] <= uint64_t(1) << 32, "globalDim",
            axis, sizes[axis], "from 1 to 2^32");
    require(box[axis] >= 1 && box[axis] <= 256, "boxDim", axis, box[axis],
            "from 1 to 256");
    require(steps[axis] >= 1 && steps[axis] <= 8, "elementStrides", axis,
            steps[axis], "from 1 to 8");
    map.sizes[axis] = sizes[axis];
    map.box[axis] = box[axis];
    map.steps[axis] = steps[axis];
    if (axis + 1 == map.rank)
      break;
    require(strides[axis] % 16 == 0 && strides[axis] < uint64_t(1) << 40,
            "globalStrides", axis, strides[axis],
            "a multiple of 16 below 2^40");
    map.strides[axis] = strides[axis];
  }
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
    void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
    const cuuint32_t *box, const cuuint32_t *steps,
    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return call([&](Driver &driver) {
    driver.getContext();
    if (driver.getCard().computeCapability < 90)
      fail(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90");
    if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
        swizzle > CU_TENSOR_MAP_SWIZZLE_128B)
      fail(CUDA_ERROR_NOT_SUPPORTED,
           "interleaved layouts and wide swizzle atoms are not simulated");
    checkPlacement(result, address);
    requireValue(rank >= 1 && rank <= TensorMap::kMaxRank,
                 "a tensor map's rank must be from 1 to 5, not ", rank);
    TensorMap map = {.address = reinterpret_cast<uint64_t>(address),
                     .magic = TensorMap::kMagic,
                     .rank = uint8_t(rank),
                     .swizzleSpan = uint8_t(16 << swizzle),
                     .fillsWithNaN = fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
                     .type = getElementType(type)};
    setDimensions(map, sizes, strides, box, steps);
    unsigned rowBytes = box[0] * map.type.getBytes();
    requireValue(rowBytes % 16 == 0, "a box is ", rowBytes,
                 " bytes wide, which is not a multiple of 16");
    requireValue(swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ||
                     rowBytes <= map.swizzleSpan,
                 "a box is ", rowBytes,
                 " bytes wide, more than its swizzle of ", map.swizzleSpan);
    requireValue(map.type.isFloat() || !map.fillsWithNaN,
                 "only a float tensor map can fill with NaN");
    requireValue(promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                 "unknown L2 promotion");
    std::memset(static_cast<void *>(result), 0, sizeof(CUtensorMap));
    std::memcpy(static_cast<void *>(result), &map, sizeof map);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *result, void *address) {
  return call([&](Driver &driver) {
    driver.getContext();
    checkPlacement(result, address);
    TensorMap map;
    std::memcpy(static_cast<void *>(&map), result, sizeof map);
    requireValue(map.magic == TensorMap::kMagic, "this is not a tensor map");
    map.address = reinterpret_cast<uint64_t>(address);
    std::memcpy(static_cast<void *>(result), &map, sizeof map);
  });
}
