//===- Multistage.cuh - The main loop for every target and alignment ------===//
//
// All threads copy with cp.async, `kStages - 1` steps ahead of the step that
// they multiply. One barrier a step says both that the current stage has landed
// and that the last one may be overwritten. Whatever lies outside an operand is
// filled with zeros.
//
// Fragments are loaded a little ahead of their products, across that barrier
// too, so the tensor cores have work on either side of it.
//
//===----------------------------------------------------------------------===//

/// Copies `bytes` and zeroes the rest of `kBytes`. Reads nothing if that is 0.
/// For an operand that `kIsStreamed` from DRAM, L2 fetches the next step too.
template <int kBytes, bool kIsStreamed>
DEVICE void copyAsync(u32 offset, const void *source, int bytes) {
  if constexpr (kBytes == 16 && kIsStreamed)
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;"
                 :
                 : "r"(sharedAddress(offset)), "l"(source), "r"(bytes)
                 : "memory");
  else if constexpr (kBytes == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(sharedAddress(offset)), "l"(source), "r"(bytes)
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :
                 : "r"(sharedAddress(offset)), "l"(source), "n"(kBytes),
                   "r"(bytes)
                 : "memory");
}
DEVICE void commitCopies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
template <int kPending>
DEVICE void waitForCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// `kExtent` rows or columns of an operand, and their place in a stage. A line
/// is a run of consecutive elements, and starts at a multiple of `kAlign`
/// bytes. `kStep` is 0 if a line repeats one element.
///
/// Contiguous in k, each row or column is a line of the stage. Otherwise they
/// form panels up to 128 bytes wide, in which each value of k is a line.
template <typename T, bool kKMajor, int kExtent, int kTileK, int kAlign,
          int kStep = 1>
struct CopiedOperand {
  static constexpr int kSize = sizeof(T);
  static constexpr int kLineBytes =
      kKMajor ? kTileK * kSize : getLineBytes(kExtent * kSize);
  static constexpr int kPanelBytes = (kKMajor ? kExtent : kTileK) * kLineBytes;
  static constexpr int kBytes = kExtent * kTileK * kSize;

  u32 offset;
  /// The tile's first row or column, at k = 0.
  const T *origin;
  /// From one line to the next.
  i64 stride;
  /// How many rows or columns exist from the origin on.
  int extent;

  template <u32 kRoom>
  DEVICE CopiedOperand(SharedRegion<kRoom> region, const T *origin, i64 stride,
                       int extent)
      : offset(take<kBytes>(region)), origin(origin), stride(stride),
        extent(extent) {}

  /// Copies the step from `k` on, of which `depth` values exist.
  template <int kThreads, bool kIsStreamed = false>
  DEVICE void copy(u32 stage, int k, int depth) const {
    const T *corner = origin + (kKMajor ? k * kStep : k * stride);
    int lines = kKMajor ? extent : depth, length = kKMajor ? depth : extent;
    if constexpr (kAlign < 4 && kStep == 1) {
      // The aligned chunks around a line must lie within the operand.
      if (length >= (kKMajor ? kTileK : kExtent) + kChunk &&
          (kKMajor || depth >= kTileK))
        return forEachChunk<kThreads>([&](u32 to, int line, int column, i64) {
          const T *source = corner + min(line, lines - 1) * stride + column;
          u32 skipped = u64(source) % 16;
          auto around =
              reinterpret_cast<const uint4 *>(source - skipped / kSize);
          shared<uint4>(stage + to) = realign(around[0], around[1], skipped);
        });
    }
    forEachChunk<kThreads>([&](u32 to, int line, int column, i64 from) {
      copyChunk<kIsStreamed>(stage + to, corner + from,
                             line < lines ? length - column : 0);
    });
  }

  /// Loads 16 rows or columns from `first` on, for the 32 bytes of depth
  /// numbered `part`. The two operands of an mma order their words differently.
  template <bool kIsLhs>
  DEVICE void load(u32 (&words)[4], u32 stage, u32 first, int part,
                   int step) const {
    auto getSide = [](u32 word) { return 8 * (kIsLhs ? word % 2 : word / 2); };
    auto getHalf = [](u32 word) { return kIsLhs ? word / 2 : word % 2; };
    u32 lane = getLane();
    u32 start = stage + offset + (kKMajor ? 0 : part * 32 / kSize * kLineBytes);
    if constexpr (kKMajor) {
      u32 line = getSide(lane / 8) + lane % 8;
      u32 byte = 32 * part + 16 * getHalf(lane / 8);
      loadMatrices(words, start + first * kLineBytes +
                              permute(line * kLineBytes + byte));
    } else if constexpr (kSize == 2) {
      u32 k = 8 * getHalf(lane / 8) + lane % 8;
      loadMatrices<true>(words, start + locate(k, first + getSide(lane / 8)));
    } else {
      // ldmatrix transposes only 16-bit elements.
#pragma unroll
      for (u32 word = 0; word < 4; ++word) {
        u32 k = (16 * getHalf(word) + lane % 4 * 4) / kSize;
        u32 x = first + getSide(word) + lane / 4;
        Vector<T, 4 / kSize> values = {};
#pragma unroll
        for (int e = 0; e < 4 / kSize; ++e)
          values.set(e, shared<T>(start + locate(k + e, x)));
        words[word] = values.words[0];
      }
    }
  }

  /// A row or column, and a value of k.
  struct Point {
    u32 x, k;
  };
  /// `kCount` neighbours along k, from one whose k is a multiple of that. It is
  /// at the sum of three points that have no bit in common, of which `fixed` is
  /// known when the loop is unrolled.
  template <int kCount>
  DEVICE Vector<T, kCount> read(u32 stage, Point warp, Point lane,
                                Point fixed) const {
    auto place = [](u32 x, u32 k) {
      return kKMajor ? permute(x * kLineBytes + k * kSize) : locate(k, x);
    };
    // Only these bits are permuted, so the others can be an immediate.
    constexpr u32 kMixed = 112;
    auto getAddress = [&](int e) {
      u32 own = place(warp.x, warp.k) ^ place(lane.x, lane.k);
      u32 rest = place(fixed.x, fixed.k + e);
      return &shared<u8>(stage + (own ^ (rest & kMixed))) +
             (offset + (rest & ~kMixed));
    };
    if constexpr (kKMajor)
      return loadVector<kCount>(reinterpret_cast<T *>(getAddress(0)));
    Vector<T, kCount> values = {};
#pragma unroll
    for (int e = 0; e < kCount; ++e)
      values.set(e, *reinterpret_cast<T *>(getAddress(e)));
    return values;
  }

private:
  static constexpr int kChunk = 16 / kSize;
  using Chunk = Vector<T, kChunk>;

  /// Calls `visit(to, line, column, from)` for each of the thread's chunks,
  /// which lies `to` bytes into a stage and `from` elements past the corner.
  template <int kThreads, typename Visit>
  DEVICE void forEachChunk(Visit visit) const {
    // Threads and panels come in powers of two, so a thread's chunks are its
    // first one plus constants.
    u32 own = 16 * (threadIdx.x % kThreads);
#pragma unroll
    for (u32 base = 0; base < kBytes; base += 16 * kThreads) {
      if (base + 16 * kThreads > kBytes && base + own >= kBytes)
        break;
      visit(offset + permute(own) + base, getLine(own) + getLine(base),
            getColumn(own) + getColumn(base),
            (getLine(own) * stride + getColumn(own) * kStep) +
                (getLine(base) * stride + getColumn(base) * kStep));
    }
  }

  static DEVICE int getLine(u32 byte) {
    return (kKMajor ? byte : byte % kPanelBytes) / kLineBytes;
  }
  static DEVICE int getColumn(u32 byte) {
    u32 panel = kKMajor ? 0 : byte / kPanelBytes;
    return (panel * kLineBytes + byte % kLineBytes) / kSize;
  }
  /// A panel of packed words may be shorter than the period of `permute`.
  static DEVICE u32 locate(u32 k, u32 x) {
    return permute(x * kSize / kLineBytes * kPanelBytes + k * kLineBytes +
                   x * kSize % kLineBytes);
  }

  /// Spreads over the banks what `load` reads at once: 16 bytes of 8 lines, 32
  /// bytes of 4 lines, or 8 bytes of every fourth line.
  static DEVICE u32 permute(u32 byte) {
    if constexpr (kKMajor || kSize == 2)
      return swizzle<kLineBytes>(byte);
    else if constexpr (kLineBytes == 16)
      return byte ^ (byte >> 3 & 16);
    else if constexpr (kSize == 4)
      return byte ^ (byte >> 2 & (kLineBytes - 32));
    else
      return byte ^ (byte / (kLineBytes / 4) & 48);
  }

  /// Fills 16 bytes, of which the first `count` elements exist.
  template <bool kIsStreamed>
  static DEVICE void copyChunk(u32 offset, const T *source, int count) {
    if constexpr (kAlign >= 4) {
#pragma unroll
      for (int byte = 0; byte < 16; byte += kAlign)
        copyAsync<kAlign, kIsStreamed>(
            offset + byte, source + byte / kSize * kStep,
            max(0, min(count * kSize - byte, kAlign)));
    } else {
      Chunk values = {};
#pragma unroll
      for (int e = 0; e < kChunk; ++e)
        values.set(e, e < count ? source[e * kStep] : T{});
      shared<Chunk>(offset) = values;
    }
  }
};

/// A thread's part of 16 lines, and the scales of the lines in which it has
/// sums.
struct OperandFragment {
  u32 words[4];
  float scales[4];
};

/// Adds to a fragment of sums what the policy makes of two operands' fragments.
template <typename Product, bool kIsScaled, typename Sum>
DEVICE void multiplyFragments(Sum (&d)[8], const OperandFragment &a,
                              const OperandFragment &b) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    Sum own[4] = {}, *sums = d + 4 * half;
    Product::run(kIsScaled ? own : sums, a.words, b.words[2 * half],
                 b.words[2 * half + 1]);
    if constexpr (kIsScaled)
#pragma unroll
      for (int e = 0; e < 4; ++e)
        sums[e] += own[e] * Product::kScale *
                   (a.scales[e / 2] * b.scales[2 * half + e % 2]);
  }
}

/// Adds to `acc` the steps of `range`, each of `kParts` parts. Afterwards the
/// stages are free for other uses. With `i` and `j` a fragment row and column,
///
///     copy(stage, step)                  starts the copies of a step
///     loadLhs(a, stage, step, part, i)   loads a fragment of the left operand
///     loadRhs(b, stage, step, part, j)   loads one of a right operand
///     multiply(d, a, b, j)               multiplies them
///
/// Each of `writers`, such as a prologue, works on a stage once it has landed.
template <int kStages, int kStageBytes, int kParts, typename Sum, int kFragsM,
          int kFragsN, typename Copy, typename LoadLhs, typename LoadRhs,
          typename Multiply, typename... Writers>
DEVICE void runMultistage(Sum (&acc)[kFragsM][kFragsN][8], StepRange range,
                          Copy copy, LoadLhs loadLhs, LoadRhs loadRhs,
                          Multiply multiply, Writers &...writers) {
  const int firstStep = range.first, steps = range.count;
  // A step takes its fragments of the right operands in turn.
  constexpr int kTurns = kParts * kFragsN;
  constexpr int kWanted = kFragsM < 4 ? 4 : 2;
  constexpr int kAhead = kWanted < kFragsN ? kWanted : kFragsN;
  OperandFragment a[kParts][kFragsM], b[kTurns];
  auto load = [&](u32 stage, int step, int turn) {
    int part = turn / kFragsN, j = turn % kFragsN;
    if (j == 0)
#pragma unroll
      for (int i = 0; i < kFragsM; ++i)
        loadLhs(a[part][i], stage, firstStep + step, part, i);
    loadRhs(b[turn], stage, firstStep + step, part, j);
  };
  auto enter = [&](u32 stage, int step) {
    waitForCopies<kStages - 2>();
    if (step < steps) {
      (writers.run(stage, firstStep + step), ...);
      (writers.prepare(firstStep + step + 1), ...);
    }
    __syncthreads();
  };

  if (steps == 0)
    return;
  // A group is committed even with no copies, so that the count stays right.
#pragma unroll 1
  for (int step = 0; step < kStages - 1; ++step) {
    if (step < steps)
      copy(step * kStageBytes, firstStep + step);
    commitCopies();
  }
  (writers.prepare(firstStep), ...);
  enter(0, 0);
#pragma unroll
  for (int turn = 0; turn < kAhead; ++turn)
    load(0, 0, turn);

  constexpr u32 kLastStage = (kStages - 1) * kStageBytes;
  u32 current = 0, vacant = kLastStage;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (turn + kAhead == kTurns) {
        vacant = current;
        // The last step loads from its own stage again, in vain.
        if (step + 1 < steps)
          current = current == kLastStage ? 0 : current + kStageBytes;
        enter(current, step + 1);
      }
      load(current, step + (turn + kAhead) / kTurns, (turn + kAhead) % kTurns);
      int part = turn / kFragsN, j = turn % kFragsN;
#pragma unroll
      for (int i = 0; i < kFragsM; ++i)
        multiply(acc[i][j], a[part][i], b[turn], j);
      if (turn == 0) {
        if (step + kStages - 1 < steps)
          copy(vacant, firstStep + step + kStages - 1);
        commitCopies();
      }
    }
  }
  __syncthreads();
}

/// Applies the policy's scale to a finished accumulator.
template <typename Product, int kAccumulator, typename Tile, int kFragsN>
DEVICE void rescale(float (&acc)[Tile::kFragsM][kFragsN][8], const Tile &) {
#pragma unroll
  for (int f = 0; f < Tile::kFragsM * Tile::kFragsN * 8; ++f)
    acc[f / 8 / Tile::kFragsN][kAccumulator * Tile::kFragsN +
                               f / 8 % Tile::kFragsN][f % 8] *= Product::kScale;
}
