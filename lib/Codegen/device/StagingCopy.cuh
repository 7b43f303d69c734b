//===- StagingCopy.cuh - Between strided tensors and dense ones -----------===//
//
// A whole translation unit. Every program carries this kernel, so that the
// runtime can take any strides and alignment without a compiler.
//
//===----------------------------------------------------------------------===//

constexpr int kMaxRank = 16;

/// Mirrors gpufuse/Runtime/StagingCopy.h, which explains the fields.
struct StagingCopy {
  char *dense;
  char *strided;
  long long numElements;
  int elementBytes;
  int toDense;
  long long rank;
  long long extents[kMaxRank];
  long long strideBytes[kMaxRank];
};
static_assert(sizeof(StagingCopy) == 296, "the layout is part of the format");

template <typename Element>
__device__ __forceinline__ void copyElement(char *to, const char *from) {
  *reinterpret_cast<Element *>(to) = *reinterpret_cast<const Element *>(from);
}

extern "C" __global__ void stagingCopy(const StagingCopy copy) {
  const long long step = static_cast<long long>(gridDim.x) * blockDim.x;
  const long long first =
      static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (long long index = first; index < copy.numElements; index += step) {
    char *strided = copy.strided;
    unsigned long long rest = index;
    // The outermost dimension takes what is left, with no division.
#pragma unroll 1
    for (int dim = 0; dim + 1 < copy.rank; ++dim) {
      const unsigned long long outer = rest / copy.extents[dim];
      strided += (rest - outer * copy.extents[dim]) * copy.strideBytes[dim];
      rest = outer;
    }
    strided += rest * copy.strideBytes[copy.rank - 1];

    char *dense = copy.dense + index * copy.elementBytes;
    char *to = copy.toDense ? dense : strided;
    const char *from = copy.toDense ? strided : dense;
    if (copy.elementBytes == 1)
      copyElement<char>(to, from);
    else if (copy.elementBytes == 2)
      copyElement<short>(to, from);
    else if (copy.elementBytes == 4)
      copyElement<int>(to, from);
    else
      copyElement<long long>(to, from);
  }
}
