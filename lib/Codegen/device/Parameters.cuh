//===- Parameters.cuh - What an operand has for each block of the depth ---===//
//
// Scales and zero points come in any layout, and may be the result of a small
// program. So threads compute them, and leave them as words in a table beside
// the operands' tiles. A main loop then reads every format in the same way.
//
//===----------------------------------------------------------------------===//

/// Lies `kOffset` bytes into each stage. It has some words for each of a
/// step's `kBlocks` blocks, and each run of `kShared` of the tile's `kLines`.
template <int kOffset, bool kIsScaled, int kLines, int kShared, int kBlocks,
          int kTileK>
struct ParameterTable {
  static constexpr bool kHasScale = kIsScaled;
  static constexpr int kSharedLines = kShared, kStepBlocks = kBlocks;
  static constexpr int kBlockDepth = kTileK / kBlocks;

  /// The sum is signed, so that its constants can become an immediate.
  static DEVICE u32 *locate(u32 stage, int parameter, int block, int run) {
    return &shared<u32>(stage) +
           (kOffset / 4 + (parameter * kBlocks + block) * (kLines / kShared) +
            run);
  }

  /// That of line `first + within`, at `k` of the step. `first` is a multiple
  /// of 16, and `within` is less.
  template <typename T>
  static DEVICE T get(u32 stage, int parameter, int k, u32 first, u32 within) {
    int run = int(first / kShared) + int(kShared < 16 ? within / kShared : 0);
    return *reinterpret_cast<T *>(
        locate(stage, parameter, k / kBlockDepth, run));
  }

  /// The scales of the rows in which a thread has a fragment's sums.
  static DEVICE void getRowScales(float *scales, u32 stage, int k, u32 first) {
#pragma unroll
    for (int side = 0; side < 2; ++side)
      scales[side] =
          kHasScale ? get<float>(stage, 0, k, first, 8 * side + getLane() / 4)
                    : 1;
  }
  /// The same for its four columns.
  static DEVICE void getColumnScales(float *scales, u32 stage, int k,
                                     u32 first) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      u32 within = 8 * side + getLane() % 4 * 2;
      float *own = scales + 2 * side;
      if constexpr (kHasScale && kShared == 1) {
        auto pair = get<Vector<float, 2>>(stage, 0, k, first, within);
        own[0] = pair[0];
        own[1] = pair[1];
      } else {
        own[0] = own[1] =
            kHasScale ? get<float>(stage, 0, k, first, within) : 1;
      }
    }
  }
};

/// Takes the bits of a parameter, whatever its type.
template <typename T>
DEVICE u32 toWord(T value) {
  return bitCast<typename Vector<T, 1>::Bits>(value);
}

/// How `kThreads` threads fill one operand's part of a table: `kExtent` lines
/// from `kFirst` on. A thread has up to `kMostHeld` entries in flight.
template <typename Table, int kFirst, int kExtent, int kThreads, int kMostHeld>
struct ParameterLayout {
  static constexpr int kBlocks = Table::kStepBlocks,
                       kShared = Table::kSharedLines;
  static constexpr int kEntries = kExtent / kShared * kBlocks;
  static constexpr int kEach = (kEntries - 1) / kThreads + 1;
  static constexpr int kHeld = kEach < kMostHeld ? kEach : kMostHeld;

  /// `fetch(line, k)` returns what an entry loads, and `compute(loaded, line,
  /// k, write)` calls `write(parameter, value)` for each of its parameters.
  template <typename Fetch, typename Compute>
  struct Loader {
    u32 thread;
    /// The tile's first line, and the extents of the operand.
    int firstLine, lines, depth;
    Fetch fetch;
    Compute compute;
    decltype(fetch(0, 0)) loaded[kHeld];

    /// May run a step ahead, which hides the latency of its loads.
    DEVICE void prepare(int step, int first = 0) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        u32 entry = min(getEntry(first + i), kEntries - 1u);
        loaded[i] =
            fetch(getLine(entry), min(getDepth(entry, step), depth - 1));
      }
    }

    /// Past the depth every word is zero, so that no scale makes a NaN there.
    DEVICE void run(u32 stage, int step, int first = 0) const {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        u32 entry = getEntry(first + i);
        if (entry >= kEntries)
          break;
        int k = getDepth(entry, step);
        compute(loaded[i], getLine(entry), min(k, depth - 1),
                [&](int parameter, auto value) {
                  *Table::locate(stage, parameter, entry % kBlocks,
                                 kFirst / kShared + entry / kBlocks) =
                      k < depth ? toWord(value) : 0;
                });
      }
    }

    /// Both, for threads that have nothing else to do.
    DEVICE void fill(u32 stage, int step) {
#pragma unroll 1
      for (int first = 0; first < kEach; first += kHeld) {
        prepare(step, first);
        run(stage, step, first);
      }
    }

  private:
    /// Neighbouring lanes take the blocks of a line, which most layouts keep
    /// together.
    DEVICE u32 getEntry(int i) const { return thread + i * kThreads; }
    DEVICE int getLine(u32 entry) const {
      return min(firstLine + int(entry / kBlocks * kShared), lines - 1);
    }
    static DEVICE int getDepth(u32 entry, int step) {
      return (step * kBlocks + entry % kBlocks) * Table::kBlockDepth;
    }
  };

  template <typename Fetch, typename Compute>
  static DEVICE Loader<Fetch, Compute> make(u32 thread, int firstLine,
                                            int lines, int depth, Fetch fetch,
                                            Compute compute) {
    return {thread, firstLine, lines, depth, fetch, compute, {}};
  }
};
