//===- Staging.cuh - Results that leave through shared memory -------------===//
//
// A quad holds only 16 bytes of a row of 16-bit results, which is half a
// sector. So a warp gathers a *piece*, a few fragments wide, in a buffer of its
// own and writes it out in whole lines. No other warp is involved, and so no
// barrier is.
//
//===----------------------------------------------------------------------===//

/// `kFragsN` fragment columns of a warp's tile. Each fragment row is a swizzled
/// box of 16 lines, which is what TMA copies.
template <typename T, typename Tile, int kFragsN>
struct Piece {
  static constexpr int kLineBytes = 16 * kFragsN * sizeof(T);
  static constexpr int kBoxBytes = 16 * kLineBytes;
  static constexpr int kBytes = Tile::kFragsM * kBoxBytes;
  static_assert(kLineBytes <= 128 && sizeof(T) <= 2);

  u32 offset;

  DEVICE u32 getBox(int i) const { return offset + i * kBoxBytes; }

  DEVICE void write(int i, int j, const Fragment<T> &fragment) const {
    const Vector<T, 2> *pairs = fragment.pairs;
    if constexpr (sizeof(T) == 2 && __CUDA_ARCH__ >= 900) {
      storeMatrices(getMatrixLine(i, j), pairs[0].words[0], pairs[1].words[0],
                    pairs[2].words[0], pairs[3].words[0]);
    } else {
#pragma unroll
      for (int p = 0; p < 4; ++p) {
        int column = 16 * j + p / 2 * 8 + getLane() % 4 * 2;
        u32 place = locate(i, getLane() / 4, column * sizeof(T));
        shared<Vector<T, 2>>(place + p % 2 * 8 * kLineBytes) = pairs[p];
      }
    }
  }

  DEVICE Fragment<T> read(int i, int j) const {
    u32 words[4];
    loadMatrices(words, getMatrixLine(i, j));
    return {{{words[0]}, {words[1]}, {words[2]}, {words[3]}}};
  }

  /// Writes the piece, whose first fragment column is `j`, 16 bytes at a time.
  /// `getAddress(m, n)` is where an element goes.
  template <typename Locate>
  DEVICE void copyOut(const Tile &tile, int j, Locate getAddress) const {
    constexpr int kWidth = 16 / sizeof(T);
    constexpr int kPerLine = kLineBytes / 16;
    int chunk = getLane() % kPerLine;
    int n = tile.getFragmentColumn(j) + chunk * kWidth;
#pragma unroll
    for (int i = 0; i < Tile::kFragsM; ++i) {
#pragma unroll
      for (int first = 0; first < 16; first += 32 / kPerLine) {
        int line = first + getLane() / kPerLine;
        int m = tile.getFragmentRow(i) + line;
        auto values =
            shared<Vector<T, kWidth>>(locate(i, line % 16, 16 * chunk));
        if (line < 16 && tile.containsRow(m) && tile.containsColumn(n))
          storeVector(getAddress(m, n), values);
      }
    }
  }

private:
  DEVICE u32 locate(int i, int line, int byte) const {
    return getBox(i) + swizzle<kLineBytes>(line * kLineBytes + byte);
  }
  DEVICE u32 getMatrixLine(int i, int j) const {
    return locate(i, getLane() % 16, 32 * j + getLane() / 16 * 16);
  }
};

/// A warp's buffer for pieces that it copies out itself.
struct Staging {
  u32 offset;

  /// Returns where the next pieces go.
  DEVICE u32 acquire() const {
    __syncwarp();
    return offset;
  }
  /// Comes between writing pieces and copying them out.
  DEVICE void publish() const { __syncwarp(); }
};
