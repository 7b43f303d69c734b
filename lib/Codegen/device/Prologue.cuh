//===- Prologue.cuh - Work on the left operand as it passes ---------------===//
//
// The team rewrites each stage of the left operand in place, just before it is
// multiplied, and sums statistics on the way. That asks nothing of the tensor
// cores' layouts, so it serves every main loop.
//
// Thread t takes the 16-byte chunks t, t + kThreads, ... of the stage. These
// are at the same k in different rows, and in the multistage loop they are the
// chunks that it copied itself.
//
//===----------------------------------------------------------------------===//

template <typename T, int kRows, int kTileK, int kThreads, int kStatistics,
          bool kRewrites>
struct PrologueLayout {
  static constexpr int kWidth = 16 / sizeof(T);
  static constexpr int kPerLine = kTileK / kWidth;
  static constexpr int kChunks = (kRows * kPerLine - 1) / kThreads + 1;
  using Chunk = Vector<T, kWidth>;

  /// `fetch(k)` loads the operands for the chunk from k on. `apply(chunk, k,
  /// sums)` adds to the statistics, and returns the chunk to multiply.
  template <typename Fetch, typename Apply>
  struct Prologue {
    static constexpr bool kReads = true, kWrites = kRewrites;

    u32 thread;
    Fetch fetch;
    Apply apply;
    float sums[kChunks][kStatistics ? kStatistics : 1];

    /// Runs a step ahead, which hides the latency of its loads.
    DEVICE void prepare(int step) { fetch(getDepth(step)); }

    DEVICE void run(u32 offset, int step) {
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        if (!hasChunk(i))
          continue;
        Chunk &chunk = shared<Chunk>(
            offset + swizzle<16 * kPerLine>(16 * thread) + 16 * kThreads * i);
        Chunk result = apply(chunk, getDepth(step), sums[i]);
        if constexpr (kRewrites)
          chunk = result;
      }
    }

    /// Hands the statistics to the threads that hold each row of the tile. All
    /// `kThreads` call this, and meet at `barrier`.
    template <typename Tile, int kCount, u32 kSize>
    DEVICE void finish(float (&statistics)[kCount][Tile::kSlots],
                       const Tile &tile, SharedRegion<kSize> region,
                       int barrier) const {
      u32 offset = take<4 * kCount * kRows>(region);
      syncThreads<kThreads>(barrier);
#pragma unroll
      for (int f = 0; f < kCount * kChunks; ++f) {
        int s = f / kChunks, i = f % kChunks;
        float sum = mergeLanes<Sum<float>, kPerLine - 1>(sums[i][s]);
        int row = (thread + i * kThreads) / kPerLine;
        if (hasChunk(i) && thread % kPerLine == 0)
          shared<float>(offset + 4 * (s * kRows + row)) = sum;
      }
      syncThreads<kThreads>(barrier);
#pragma unroll
      for (int f = 0; f < kCount * Tile::kSlots; ++f) {
        int s = f / Tile::kSlots, slot = f % Tile::kSlots;
        statistics[s][slot] =
            shared<float>(offset + 4 * (s * kRows + tile.getLocalRow(slot)));
      }
    }

  private:
    DEVICE int getDepth(int step) const {
      return step * kTileK + thread % kPerLine * kWidth;
    }
    DEVICE bool hasChunk(int i) const {
      return (i + 1) * kThreads <= kRows * kPerLine ||
             thread + i * kThreads < kRows * kPerLine;
    }
  };

  template <typename Fetch, typename Apply>
  static DEVICE Prologue<Fetch, Apply> make(u32 thread, Fetch fetch,
                                            Apply apply) {
    return {thread, fetch, apply, {}};
  }
};
