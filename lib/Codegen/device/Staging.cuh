//===- Staging.cuh - Results that leave through shared memory -------------===//
//
// A quad holds only 16 bytes of a row of 16-bit results, which is half a
// sector. So a warp gathers a *piece*, a few fragments wide, in a buffer of its
// own and writes it out in whole lines. No other warp is involved, and so no
// barrier is.
//
//===----------------------------------------------------------------------===//

/// `kFragsN` fragment columns of a warp's tile. Each fragment row is a swizzled
/// box, which is what TMA copies. Its lines are rows, or columns for a result
/// that is `kTransposed`.
template <typename T, typename Tile, int kFragsN, bool kTransposed = false>
struct Piece {
  static constexpr int kLines = kTransposed ? 16 * kFragsN : 16;
  static constexpr int kLineElements = kTransposed ? 16 : 16 * kFragsN;
  static constexpr int kLineBytes = kLineElements * sizeof(T);
  static constexpr int kBoxBytes = kLines * kLineBytes;
  static constexpr int kBytes = Tile::kFragsM * kBoxBytes;
  static_assert(kLineBytes <= 128 && sizeof(T) <= 2);

  u32 offset;

  template <u32 kSize>
  DEVICE Piece(SharedRegion<kSize> region) : offset(take<kBytes>(region)) {}

  DEVICE u32 getBox(int i) const { return offset + i * kBoxBytes; }

  DEVICE void write(int i, int j, const Fragment<T> &fragment) const {
    const Vector<T, 2> *pairs = fragment.pairs;
    if constexpr (sizeof(T) == 2 && __CUDA_ARCH__ >= 900) {
      storeMatrices<kTransposed>(getMatrixLine(i, j), pairs[0].words[0],
                                 pairs[1].words[0], pairs[2].words[0],
                                 pairs[3].words[0]);
    } else {
#pragma unroll
      for (int e = 0; e < 8; e += kTransposed ? 1 : 2) {
        int row = getLane() / 4 + e / 2 % 2 * 8;
        int column = getLane() % 4 * 2 + (16 * j + e / 4 * 8 + e % 2);
        if constexpr (kTransposed)
          shared<T>(locate(i, column, row)) = fragment[e];
        else
          shared<Vector<T, 2>>(locate(i, row, column)) = pairs[e / 2];
      }
    }
  }

  DEVICE Fragment<T> read(int i, int j) const {
    u32 words[4];
    loadMatrices<kTransposed>(words, getMatrixLine(i, j));
    return {{{words[0]}, {words[1]}, {words[2]}, {words[3]}}};
  }

  /// Writes the piece, whose first fragment column is `j`, in vectors of
  /// `kWidth`. `getAddress(m, n)` is where an element goes.
  template <int kWidth, typename Locate>
  DEVICE void copyOut(const Tile &tile, int j, Locate getAddress) const {
    constexpr int kPerLine = kLineElements / kWidth;
    constexpr int kCount = kLines * kPerLine;
#pragma unroll
    for (int i = 0; i < Tile::kFragsM; ++i) {
#pragma unroll(kWidth * sizeof(T) >= 8 ? 8 : 4)
      for (u32 first = 0; first < kCount; first += 32) {
        int line = getLane() / kPerLine + first / kPerLine;
        int along = (getLane() % kPerLine + first % kPerLine) * kWidth;
        int m = tile.getFragmentRow(i) + (kTransposed ? along : line);
        int n = tile.getFragmentColumn(j) + (kTransposed ? line : along);
        auto values = shared<Vector<T, kWidth>>(
            locate(i, kCount < 32 ? line % kLines : line, along));
        if ((kCount >= 32 || line < kLines) && tile.containsRow(m) &&
            tile.containsColumn(n))
          storeVector(getAddress(m, n), values);
      }
    }
  }

private:
  DEVICE u32 locate(int i, int line, int along) const {
    return getBox(i) +
           swizzle<kLineBytes>(line * kLineBytes + along * sizeof(T));
  }
  /// The line that this lane names to ldmatrix and stmatrix.
  DEVICE u32 getMatrixLine(int i, int j) const {
    int row = getLane() & 8, column = getLane() / 16 * 8;
    return kTransposed
               ? locate(i, column + getLane() % 8, row) + 16 * j * kLineBytes
               : locate(i, row + getLane() % 8, column + 16 * j);
  }
};

/// A warp's buffer for pieces that it copies out itself.
template <u32 kBufferBytes>
struct Staging {
  SharedRegion<kBufferBytes> buffer;

  DEVICE Staging(SharedRegion<kBufferBytes> buffer) : buffer(buffer) {}

  /// Returns where the next pieces go.
  DEVICE SharedRegion<kBufferBytes> acquire() const {
    __syncwarp();
    return buffer;
  }
  /// Comes between writing pieces and copying them out.
  DEVICE void publish() const { __syncwarp(); }
};
