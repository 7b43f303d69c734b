//===- Wgmma.cuh - Hopper's main loop: TMA, a ring of stages, and wgmma ---===//
//
// One thread of the producer warpgroup fills a StageRing, and the consumer
// warpgroups multiply its stages.
//
// A stage holds 128 bytes of depth of both operands, the left one first. The
// producer's other warps write the tables of block scales that follow them.
//
//===----------------------------------------------------------------------===//

/// Ping-pong: the two warpgroups take turns at the tensor cores. That also
/// keeps either from running a whole lap of the ring ahead of the other.
constexpr int kTurnBarrier = 14;
DEVICE void waitForTurn(int team) { syncThreads<256>(kTurnBarrier + team); }
DEVICE void passTurn(int team) {
  asm volatile("bar.arrive %0, 256;" ::"r"(kTurnBarrier + 1 - team) : "memory");
}

/// `kExtent` rows or columns of an operand, as they lie in a stage. Either way
/// the part from row or column x on starts 128 * x bytes in.
///
/// Contiguous in k, each of them is one swizzled line of 128 bytes. Otherwise
/// they form panels, in which each of the 64 values of k is a line.
template <bool kKMajor, int kExtent>
struct StageOperand {
  static constexpr int kLineBytes = kKMajor ? 128 : getLineBytes(2 * kExtent);
  static constexpr int kLines = kKMajor ? kExtent : 64;
  static constexpr int kPanelBytes = kLines * kLineBytes;
  static constexpr int kPanels = 128 * kExtent / kPanelBytes;
  /// From one wgmma's 32 bytes of depth to the next.
  static constexpr int kStepBytes = kKMajor ? 32 : 16 * kLineBytes;

  /// Loads one of `kSlices` slices of the part whose corner is (x, k), into all
  /// of `blocks`. `locate(x, k)` gives the corner of a box.
  template <int kSlices, bool kIsStreamed, u32 kSize, typename Locate>
  static DEVICE void load(u32 stage, SharedRegion<kSize> region,
                          const TensorMap &map, Mbarrier done, int x, int k,
                          Locate locate, u32 slice = 0, u16 blocks = 0) {
    u32 offset = stage + take<128 * kExtent>(region);
    u32 line = slice * (kLines / kSlices);
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      u32 box = offset + panel * kPanelBytes + line * kLineBytes;
      auto corner = getCorner(x, k, panel, line, locate);
      if constexpr (kSlices > 1)
        multicastBox(box, map, corner, done, blocks);
      else if constexpr (kIsStreamed)
        streamBox(box, map, corner, done);
      else
        loadBox(box, map, corner, done);
    }
  }

  /// Sends for a part that has one slice, as far as L2.
  template <typename Locate>
  static DEVICE void prefetch(const TensorMap &map, int x, int k,
                              Locate locate) {
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel)
      prefetchBox(map, getCorner(x, k, panel, 0, locate));
  }

  template <typename Locate>
  static DEVICE auto getCorner(int x, int k, int panel, u32 line,
                               Locate locate) {
    return kKMajor ? locate(x + line, k)
                   : locate(x + panel * kLineBytes / 2, k + line);
  }

  /// A wgmma descriptor. Its fields count in 16 bytes: the start, the step
  /// between panels, the step between groups of 8 lines, then the swizzle.
  static DEVICE u64 describe(u32 start) {
    constexpr u32 kLeading = kKMajor ? 1 : kPanelBytes / 16;
    constexpr u32 kMode = kLineBytes == 128 ? 1 : kLineBytes == 64 ? 2 : 3;
    constexpr u32 kHigh = 8 * kLineBytes / 16 | kMode << 30;
    return u64(kHigh) << 32 | (start + (kLeading << 16));
  }
};

/// The operands of a wgmma that name one fragment of its accumulator.
#define FRAGMENT(c, f)                                                         \
  c(f[0]), c(f[1]), c(f[2]), c(f[3]), c(f[4]), c(f[5]), c(f[6]), c(f[7])

/// Keeps the compiler from moving a use of these registers across this point.
DEVICE void pin(float (&fragment)[8]) {
  asm volatile("" : FRAGMENT("+f", fragment)::"memory");
}
DEVICE void pin(i32 (&fragment)[8]) {
  asm volatile("" : FRAGMENT("+r", fragment)::"memory");
}
template <typename Sum, int kFragsN>
DEVICE void pin(Sum (&fragments)[kFragsN][8]) {
#pragma unroll
  for (int j = 0; j < kFragsN; ++j)
    pin(fragments[j]);
}

/// Comes after other accesses to an accumulator, and before a wgmma on it.
DEVICE void fenceProducts() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
DEVICE void commitProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int kPending>
DEVICE void waitForProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

template <typename Sum, int kFragsM, int kFragsN>
DEVICE void clearSums(Sum (&acc)[kFragsM][kFragsN][8]) {
#pragma unroll
  for (int e = 0; e < kFragsM * kFragsN * 8; ++e)
    acc[e / 8 / kFragsN][e / 8 % kFragsN][e % 8] = 0;
}

/// A warpgroup's main loop. `Mma::run` is one wgmma, whose operands lie as `A`
/// and `B` do at these offsets into a stage. `lhs` is the one that the prologue
/// works on. Both forms call `done` once they have issued their last wgmma.
template <typename Mma, typename A, typename B>
struct WgmmaLoop {
  DEVICE WgmmaLoop(u32 offsetA, u32 offsetB, u32 lhs, int barrier)
      : a(makeUniform((sharedAddress(offsetA) & 0x3ffff) / 16)),
        b(makeUniform((sharedAddress(offsetB) & 0x3ffff) / 16)), lhs(lhs),
        barrier(barrier) {}

  /// It overwrites `acc`, unless it `kAdds` to it.
  template <bool kAdds, typename Sum, int kFragsM, int kFragsN, typename Ring,
            typename Prologue, typename Done>
  DEVICE void run(Sum (&acc)[kFragsM][kFragsN][8], Ring &ring,
                  Prologue &prologue, StepRange steps, Done done) const {
    if (steps.count == 0) {
      if constexpr (!kAdds)
        clearSums(acc);
      return done();
    }
    if constexpr (kAdds)
#pragma unroll
      for (int i = 0; i < kFragsM; ++i)
        pin(acc[i]);
    // The first step stands apart so that the assembler can see it overwrite
    // the sums, or it would keep their registers through every epilogue.
    auto release = ring.getReleaser();
    prologue.prepare(steps.first);
    u32 previous = issue(acc, ring, prologue, steps.first, kAdds);
#pragma unroll 1
    for (int step = steps.first + 1; step < steps.getEnd(); ++step) {
      u32 current = issue(acc, ring, prologue, step, /*accumulate=*/true);
      // One step stays in flight, so the tensor cores never wait for a barrier.
      waitForProducts<1>();
      release(previous);
      previous = current;
    }
    done();
    waitForProducts<0>();
    release(previous);
#pragma unroll
    for (int i = 0; i < kFragsM; ++i)
      pin(acc[i]);
  }

  /// Sums each of a step's `kBlocks` blocks from zero, and adds that to `acc`
  /// in f32, times the scales that `Rows` and `Columns` have. fp8 needs this
  /// even with none, as its products are summed with only about 13 bits.
  ///
  /// A block is `kDepth` deep, and a wgmma covers `kFrags` fragment columns.
  /// The warp's first row is line `firstRow` of its table.
  template <int kBlocks, int kDepth, int kFrags, typename Rows,
            typename Columns, int kFragsM, int kFragsN, typename Ring,
            typename Done>
  DEVICE void runPromoted(float (&acc)[kFragsM][kFragsN][8], Ring &ring,
                          int steps, u32 firstRow, Done done) const {
    constexpr bool kIsScaled = Rows::kHasScale || Columns::kHasScale;
    constexpr int kCuts = kFragsN / kFrags, kTurns = kBlocks * kFragsM * kCuts;
    auto release = ring.getReleaser();
    clearSums(acc);
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ring.advance()) {
      ring.wait();
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        int block = turn / kCuts / kFragsM, i = turn / kCuts % kFragsM;
        int first = turn % kCuts * kFrags;
        float sum[kFrags][8], rows[2], columns[4];
        fenceProducts();
#pragma unroll
        for (int part = 0; part < 4 / kBlocks; ++part)
          multiply(sum, ring, i, block * 4 / kBlocks + part, part > 0, first);
        commitProducts();
        Rows::getRowScales(rows, ring.getOffset(), block * kDepth,
                           firstRow + 64 * i);
        waitForProducts<0>();
        pin(sum);
        if (!kIsScaled && turn == kTurns - 1)
          release(ring.stage);
#pragma unroll
        for (int j = 0; j < kFrags; ++j) {
          Columns::getColumnScales(columns, ring.getOffset(), block * kDepth,
                                   16 * (first + j));
#pragma unroll
          for (int e = 0; e < 8; ++e)
            acc[i][first + j][e] +=
                sum[j][e] * (rows[e / 2 % 2] * columns[e / 4 * 2 + e % 2]);
        }
#pragma unroll
        for (int j = 0; j < kFrags; ++j)
          pin(acc[i][first + j]);
      }
      if constexpr (kIsScaled) {
        // One lane releases the stage on behalf of all.
        __syncwarp();
        release(ring.stage);
      }
    }
    done();
  }

private:
  /// Starts the products of the next stage, and returns its number.
  template <typename Sum, int kFragsM, int kFragsN, typename Ring,
            typename Prologue>
  DEVICE u32 issue(Sum (&acc)[kFragsM][kFragsN][8], Ring &ring,
                   Prologue &prologue, int step, bool accumulate) const {
    ring.wait();
    prologue.run(ring.getOffset() + lhs, step);
    if constexpr (Prologue::kWrites) {
      fenceAsyncProxy();
      syncThreads<128>(barrier);
    } else if constexpr (Prologue::kReads) {
      // One lane releases the stage on behalf of all.
      __syncwarp();
    }
    prologue.prepare(step + 1);

    // Stays: the ISA exempts a chain, but ptxas adds one and reports C7519.
    fenceProducts();
#pragma unroll
    for (int part = 0; part < 4; ++part)
#pragma unroll
      for (int i = 0; i < kFragsM; ++i)
        multiply(acc[i], ring, i, part, accumulate || part > 0);
    commitProducts();
    u32 stage = ring.stage;
    ring.advance();
    return stage;
  }

  /// `acc` is fragment row `i`, from fragment column `j` on.
  template <typename Sum, int kFragsN, typename Ring>
  DEVICE void multiply(Sum (&acc)[kFragsN][8], const Ring &ring, int i,
                       int part, bool accumulate, int j = 0) const {
    Mma::run(acc,
             A::describe(ring.getChunk() + a +
                         (i * 8192 + part * A::kStepBytes) / 16),
             B::describe(ring.getChunk() + b +
                         (j * 2048 + part * B::kStepBytes) / 16),
             accumulate);
  }

  /// What descriptors hold for these operands in the first stage.
  u32 a, b;
  u32 lhs;
  int barrier;
};

/// A wgmma has 64 rows but as few as 8 columns, so a tile of few rows is best
/// computed transposed. It is small, and one trip through shared memory lets
/// every epilogue work on it unchanged.
///
/// The whole warpgroup calls this, and meets at `barrier`. The accumulators of
/// a section lie one after the other, both in `product` and in `acc`.
template <typename Sum, int kFragsP, int kFragsQ, int kFragsM, int kFragsN,
          typename Tile, u32 kSize>
DEVICE void transposeProduct(const Sum (&product)[kFragsP][kFragsQ][8],
                             Sum (&acc)[kFragsM][kFragsN][8], const Tile &tile,
                             SharedRegion<kSize> region, int barrier) {
  const u32 offset = take<4 * 16 * kFragsQ * (64 * kFragsP + 8)>(region);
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
    shared<Sum>(locate(m, n)) = product[p][q][e];
  }
  syncThreads<128>(barrier);

  static_assert(kFragsM == 1);
#pragma unroll
  for (int f = 0; f < kFragsN * 8; f += 2) {
    int j = f / 8, e = f % 8;
    int n = j / Tile::kFragsN * Tile::kColumns +
            tile.getLocalColumn(j % Tile::kFragsN, e);
    auto pair = shared<Vector<Sum, 2>>(
        locate(tile.getLocalRow(Tile::getSlot(0, e)), n));
    acc[0][j][e] = pair[0];
    acc[0][j][e + 1] = pair[1];
  }
}
