//===- Ampere.cu - A multistage CUTLASS GEMM ------------------------------===//

#include "Launch.cuh"

#include "cutlass/epilogue/thread/linear_combination_generic.h"
#include "cutlass/gemm/device/gemm.h"

using namespace cutlass;

using Tile = gemm::GemmShape<TILE_M, TILE_N, TILE_K>;
using TileOrder = gemm::threadblock::GemmIdentityThreadblockSwizzle<8>;
using Epilogue = epilogue::thread::LinearCombinationGeneric<
    epilogue::thread::ACTIVATION, TYPE_OUT, 16 / sizeof(TYPE_OUT), float, float,
    epilogue::thread::ScaleType::NoBetaScaling,
    FloatRoundStyle::round_to_nearest, /*IsHeavy=*/true>;
using Gemm =
    gemm::device::Gemm<TYPE_A, layout::LAYOUT_A, TYPE_B, layout::LAYOUT_B,
                       TYPE_OUT, layout::RowMajor, float, arch::OpClassTensorOp,
                       arch::Sm80, Tile, gemm::GemmShape<64, 64, TILE_K>,
                       gemm::GemmShape<16, 8, 16>, Epilogue, TileOrder,
                       /*Stages=*/4, 16 / sizeof(TYPE_A), 16 / sizeof(TYPE_B),
                       SPLIT_K>::GemmKernel;

/// Taking its address instantiates the kernel.
auto *kernel = &Kernel<Gemm>;

bool describeLaunch(const Problem *problem, Launch *launch) {
  const Problem &p = *problem;
  gemm::GemmCoord size(p.m, p.n, p.k);
  gemm::GemmCoord tiles =
      TileOrder::get_tiled_shape(size, Tile::toCoord(), p.splits);
  TensorRef<TYPE_A, layout::LAYOUT_A> a(static_cast<TYPE_A *>(p.a),
                                        layout::LAYOUT_A::packed({p.m, p.k}));
  TensorRef<TYPE_B, layout::LAYOUT_B> b(static_cast<TYPE_B *>(p.b),
                                        layout::LAYOUT_B::packed({p.k, p.n}));
  // The bias is a C matrix whose rows all lie at one address.
  using OutRef = TensorRef<TYPE_OUT, layout::RowMajor>;
  OutRef bias(static_cast<TYPE_OUT *>(p.bias), layout::RowMajor(0));
  OutRef out(static_cast<TYPE_OUT *>(p.out), layout::RowMajor(p.n));
  if (Gemm::can_implement(size, a, b, bias, out) != Status::kSuccess)
    return false;

  dim3 grid = TileOrder::get_grid_shape(tiles);
  // The splits of a tile take turns, by a semaphore.
  *launch = {SPLIT_K ? sizeof(int) * tiles.m() * tiles.n() : 0,
             {grid.x, grid.y, grid.z},
             {1, 1, 1},
             Gemm::kThreadCount,
             sizeof(Gemm::SharedStorage)};
  launch->setParameter(Gemm::Params(size, tiles, a, b, bias, out, {1, 1},
                                    static_cast<int *>(p.workspace)));
  return true;
}
