//===- Quantised.cu - CUTLASS's block-scaled and mixed-input GEMMs --------===//
//
// Only their machine code is read, so they have no launch.
//
//===----------------------------------------------------------------------===//

#if defined(MULTISTAGE_INT8)

#include "cutlass/gemm/device/gemm_universal.h"

using namespace cutlass;

using Gemm = gemm::device::GemmUniversal<
    bfloat16_t, layout::RowMajor, int8_t, layout::ColumnMajor, bfloat16_t,
    layout::RowMajor, float, arch::OpClassTensorOp, arch::Sm80,
    gemm::GemmShape<128, 128, 64>, gemm::GemmShape<64, 64, 64>,
    gemm::GemmShape<16, 8, 16>,
    epilogue::thread::LinearCombination<bfloat16_t, 8, float, float>,
    gemm::threadblock::GemmIdentityThreadblockSwizzle<8>, /*Stages=*/4, 8, 16,
    arch::OpMultiplyAddMixedInputUpcast>::GemmKernel;

auto *kernel = &Kernel2<Gemm>;

#else

#include "cute/tensor.hpp"
#include "cutlass/device_kernel.h"
#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/kernel/gemm_universal.hpp"

using namespace cutlass;
using cute::Int;
using cute::Shape;

#if defined(BLOCK_SCALED)
using Scales = cutlass::detail::Sm90BlockwiseScaleConfig<1, 128, 128>;
using TileShape = Shape<Int<128>, Int<128>, Int<128>>;
using A = float_e4m3_t;
using B = float_e4m3_t;
using LayoutA =
    cute::tuple<layout::RowMajor, decltype(Scales::deduce_layoutSFA())>;
using LayoutB =
    cute::tuple<layout::ColumnMajor, decltype(Scales::deduce_layoutSFB())>;
using Schedule = gemm::KernelTmaWarpSpecializedCooperativeFP8Blockwise;
constexpr int kAlignA = 16, kAlignB = 16;
#elif defined(MIXED_INT4)
// The weight is the left operand, which wgmma takes from registers.
using TileShape = Shape<Int<128>, Int<16>, Int<128>>;
using A = cute::tuple<int4b_t, bfloat16_t>;
using B = bfloat16_t;
using LayoutA = layout::RowMajor;
using LayoutB = layout::ColumnMajor;
using Schedule = gemm::KernelTmaWarpSpecializedCooperative;
constexpr int kAlignA = 32, kAlignB = 8;
#endif

using Cluster = Shape<Int<1>, Int<1>, Int<1>>;
using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, TileShape, Cluster,
    epilogue::collective::EpilogueTileAuto, float, float, void,
    layout::RowMajor, 8, bfloat16_t, layout::RowMajor, 8,
    epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using MainLoop = gemm::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, A, LayoutA, kAlignA, B, LayoutB, kAlignB,
    float, TileShape, Cluster,
    gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    Schedule>::CollectiveOp;
using Gemm =
    gemm::kernel::GemmUniversal<Shape<int, int, int, int>, MainLoop, Epilogue>;

auto *kernel = &device_kernel<Gemm>;

#endif
