//===- Hopper.cu - A warp-specialised CUTLASS GEMM ------------------------===//

#define CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL
#define CUTLASS_ENABLE_GDC_FOR_SM90

#include "Launch.cuh"

#include "cutlass/cutlass.h"

#include "cute/tensor.hpp"
#include "cutlass/device_kernel.h"
#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/kernel/gemm_universal.hpp"
#include "cutlass/util/packed_stride.hpp"

using namespace cutlass;
using cute::Int;

using TileShape = cute::Shape<Int<TILE_M>, Int<TILE_N>, Int<TILE_K>>;
using ClusterShape = cute::Shape<Int<CLUSTER_M>, Int<CLUSTER_N>, Int<1>>;
using Residual = std::conditional_t<HAS_RESIDUAL, TYPE_OUT, void>;
template <typename T>
constexpr int kAlignment = 16 / sizeof(T);

using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, TileShape, ClusterShape,
    epilogue::collective::EpilogueTileAuto, float, float, Residual,
    layout::LAYOUT_OUT, kAlignment<TYPE_OUT>, TYPE_OUT, layout::LAYOUT_OUT,
    kAlignment<TYPE_OUT>, epilogue::EPILOGUE_SCHEDULE,
    epilogue::fusion::LinCombPerColBiasEltAct<epilogue::thread::ACTIVATION,
                                              TYPE_OUT, float>>::CollectiveOp;

using MainLoop = gemm::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, TYPE_A, layout::LAYOUT_A,
    kAlignment<TYPE_A>, TYPE_B, layout::LAYOUT_B, kAlignment<TYPE_B>, float,
    TileShape, ClusterShape,
    gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    gemm::SCHEDULE>::CollectiveOp;

using Gemm = gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>,
                                         MainLoop, Epilogue>;

/// Taking its address instantiates the kernel.
auto *kernel = &device_kernel<Gemm>;

static decltype(Problem::encodeTiled) encodeTiled;

/// CUTLASS calls this by name. Forward it to the caller's driver.
CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *base,
    const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
    CUtensorMapFloatOOBfill fill) {
  return encodeTiled(map, type, rank, base, sizes, strides, box, steps,
                     interleave, swizzle, promotion, fill);
}

template <typename Stride>
static Stride getDenseStride(int rows, int columns) {
  return make_cute_packed_stride(Stride{}, {rows, columns, 1});
}

bool describeLaunch(const Problem *problem, Launch *launch) {
  const Problem &p = *problem;
  encodeTiled = p.encodeTiled;

  Gemm::Arguments arguments{};
  arguments.mode = gemm::GemmUniversalMode::kGemm;
  arguments.problem_shape = {p.m, p.n, p.k, 1};
  arguments.mainloop.ptr_A = static_cast<TYPE_A *>(p.a);
  arguments.mainloop.dA = getDenseStride<Gemm::StrideA>(p.m, p.k);
  arguments.mainloop.ptr_B = static_cast<TYPE_B *>(p.b);
  arguments.mainloop.dB = getDenseStride<Gemm::StrideB>(p.n, p.k);
  arguments.epilogue.thread.beta = HAS_RESIDUAL;
  arguments.epilogue.thread.bias_ptr = static_cast<TYPE_OUT *>(p.bias);
  arguments.epilogue.ptr_C = static_cast<Residual *>(p.residual);
  arguments.epilogue.dC = getDenseStride<Gemm::StrideC>(p.m, p.n);
  arguments.epilogue.ptr_D = static_cast<TYPE_OUT *>(p.out);
  arguments.epilogue.dD = getDenseStride<Gemm::StrideD>(p.m, p.n);
  arguments.hw_info.sm_count = p.smCount;
  // The L2-friendly tile order, which is off by default.
  arguments.scheduler.max_swizzle_size = 8;
  if (!Gemm::can_implement(arguments))
    return false;

  Gemm::Params params = Gemm::to_underlying_arguments(arguments, p.workspace);
  dim3 grid = Gemm::get_grid_shape(params);
  *launch = {Gemm::get_workspace_size(arguments),
             {grid.x, grid.y, grid.z},
             {CLUSTER_M, CLUSTER_N, 1},
             Gemm::get_block_shape().x,
             Gemm::SharedStorageSize};
  launch->setParameter(params);
  return true;
}
