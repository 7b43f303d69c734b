//===- Narrow.cu - CUTLASS's wrapping int8 product, and packed int4 -------===//
//
// One warp runs CuTe's int8 atom, which Triton has only in its saturating form.
// Each thread then widens and scales eight int4 with CUTLASS's converters.
//
//===----------------------------------------------------------------------===//

#include "cute/tensor.hpp"
#include "cutlass/numeric_conversion.h"

using cutlass::Array;
using Codes = Array<cutlass::int4b_t, 8>;

/// Replaces each scale by code * scale + scale.
template <typename T>
__device__ void widen(Codes codes, Array<T, 8> &scales) {
  auto wide = cutlass::NumericArrayConverter<T, cutlass::int4b_t, 8>()(codes);
  scales = cutlass::multiply_add<Array<T, 8>>()(wide, scales, scales);
}

/// Adds a[16, 32] times the transpose of b[8, 32] to c[16, 8].
extern "C" __global__ void narrow(const int8_t *a, const int8_t *b, int32_t *c,
                                  const Codes *codes,
                                  Array<cutlass::half_t, 8> *f16,
                                  Array<cutlass::bfloat16_t, 8> *bf16) {
  using namespace cute;
  auto view = [](auto *data, auto shape) {
    return make_tensor(make_gmem_ptr(data), shape, LayoutRight{});
  };
  auto mma = make_tiled_mma(SM80_16x8x32_S32S8S8S32_TN{});
  auto thread = mma.get_slice(threadIdx.x);
  auto ownA = thread.partition_A(view(a, Shape<_16, _32>{}));
  auto ownB = thread.partition_B(view(b, Shape<_8, _32>{}));
  auto ownC = thread.partition_C(view(c, Shape<_16, _8>{}));
  auto left = thread.make_fragment_A(ownA);
  auto right = thread.make_fragment_B(ownB);
  auto sums = thread.make_fragment_C(ownC);
  copy(ownA, left);
  copy(ownB, right);
  copy(ownC, sums);
  gemm(mma, left, right, sums);
  copy(sums, ownC);

  widen(codes[threadIdx.x], f16[threadIdx.x]);
  widen(codes[threadIdx.x], bf16[threadIdx.x]);
}
