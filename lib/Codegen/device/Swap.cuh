//===- Swap.cuh - From a transposed product to the usual layout -----------===//
//
// A wgmma has 64 rows but as few as 8 columns, so a tile of few rows is best
// computed transposed. It is small, and one trip through shared memory lets
// every epilogue work on it unchanged.
//
//===----------------------------------------------------------------------===//

/// The whole warpgroup calls this, and meets at `barrier`. The accumulators of
/// a section lie one after the other, both in `product` and in `acc`.
template <int kFragsP, int kFragsQ, int kFragsM, int kFragsN, typename Tile>
DEVICE void transposeProduct(const float (&product)[kFragsP][kFragsQ][8],
                             float (&acc)[kFragsM][kFragsN][8],
                             const Tile &tile, u32 offset, int barrier) {
  // The padding spreads the reads over the banks, and the xor the writes.
  auto locate = [&](int m, int n) {
    return offset + 4 * (m * (64 * kFragsP + 8) + (n ^ (m & 4) << 1));
  };
  syncThreads<128>(barrier);
#pragma unroll
  for (int f = 0; f < kFragsP * kFragsQ * 8; ++f) {
    int p = f / 8 / kFragsQ, q = f / 8 % kFragsQ, e = f % 8;
    int m = 16 * q + e / 4 * 8 + getLane() % 4 * 2 + e % 2;
    int n = 64 * p + 16 * tile.warp + e / 2 % 2 * 8 + getLane() / 4;
    shared<float>(locate(m, n)) = product[p][q][e];
  }
  syncThreads<128>(barrier);

  static_assert(kFragsM == 1);
#pragma unroll
  for (int f = 0; f < kFragsN * 8; f += 2) {
    int j = f / 8, e = f % 8;
    int n = j / Tile::kFragsN * Tile::kColumns +
            tile.getLocalColumn(j % Tile::kFragsN, e);
    auto pair =
        shared<Vector<float, 2>>(locate(tile.getLocalRow(getSlot(0, e)), n));
    acc[0][j][e] = pair[0];
    acc[0][j][e + 1] = pair[1];
  }
}
