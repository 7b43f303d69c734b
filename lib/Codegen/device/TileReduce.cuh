//===- TileReduce.cuh - Reductions and shuffles within a tile -------------===//
//
// A pass over the tile leaves each thread with the state of its own elements.
// These functions merge such states in a fixed order: across the lanes of a
// row by shuffles, and across warps through a region of shared memory, which is
// free again when they return.
//
//===----------------------------------------------------------------------===//

template <typename M, int kCount>
DEVICE void clearStates(typename M::State (&states)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    states[i] = M::identity();
}

/// Adds an element, unless it is padding.
template <typename M>
DEVICE void accumulate(float &state, float value, bool exists) {
  state = M::merge(state, exists ? value : M::identity());
}

/// Gives every thread the state of the tile's part of each of its rows.
template <typename M, typename Tile, u32 kSize>
DEVICE void mergeRows(typename M::State (&states)[Tile::kSlots],
                      const Tile &tile, SharedRegion<kSize> region) {
  using State = typename M::State;
#pragma unroll
  for (int slot = 0; slot < Tile::kSlots; ++slot)
    states[slot] = mergeLanes<M, Tile::kLanesPerRow - 1>(states[slot]);
  if constexpr (Tile::kWarpsN > 1) {
    u32 offset = take<Tile::kWarpsN * Tile::kRows * sizeof(State)>(region);
    auto at = [&](int warpN, int slot) -> State & {
      int index = warpN * Tile::kRows + tile.getLocalRow(slot);
      return shared<State>(offset + index * sizeof(State));
    };
#pragma unroll
    for (int slot = 0; slot < Tile::kSlots; ++slot)
      if (Tile::getRowLane() == 0)
        at(tile.getWarpN(), slot) = states[slot];
    tile.sync();
#pragma unroll
    for (int slot = 0; slot < Tile::kSlots; ++slot) {
      states[slot] = at(0, slot);
#pragma unroll
      for (int warpN = 1; warpN < Tile::kWarpsN; ++warpN)
        states[slot] = M::merge(states[slot], at(warpN, slot));
    }
    tile.sync();
  }
}

/// Reduces each aligned group of `kGroup` columns, which lies within a warp.
template <typename M, typename Tile, int kGroup>
struct GroupReduction {
  /// Groups of 2 and 4 lie side by side in a quad, and can share a register.
  static constexpr bool kIsNarrow = kGroup == 2 || kGroup == 4;
  static constexpr int kSpan = kIsNarrow ? 8 : kGroup;
  static constexpr int kCount = (Tile::kWarpColumns - 1) / kSpan + 1;
  /// Otherwise the lanes of a quad may have the same `e` in different groups.
  static constexpr int kCases = kSpan % 8 == 0 ? 1 : Tile::kLanesPerRow;

  float states[Tile::kSlots * kCount];

  DEVICE GroupReduction() { clearStates<M>(states); }

  DEVICE void add(int slot, int j, int e, float value) {
#pragma unroll
    for (int lane = 0; lane < kCases; ++lane)
      if (lane == 0 || getGroup(j, e, lane) != getGroup(j, e, lane - 1))
        accumulate<M>(states[slot * kCount + getGroup(j, e, lane)], value,
                      isOwn(j, e, lane));
  }
  DEVICE void merge() {
#pragma unroll
    for (float &state : states)
      state =
          mergeLanes<M, (kIsNarrow ? kGroup / 2 - 1 : Tile::kLanesPerRow - 1)>(
              state);
  }
  DEVICE float get(int slot, int j, int e) const {
    float result = states[slot * kCount + getGroup(j, e, 0)];
#pragma unroll
    for (int lane = 1; lane < kCases; ++lane)
      if (Tile::getRowLane() >= lane)
        result = states[slot * kCount + getGroup(j, e, lane)];
    return result;
  }

private:
  static DEVICE int getGroup(int j, int e, int lane) {
    return Tile::getWarpColumn(j, e, lane) / kSpan;
  }
  /// Whether this lane's element is in the same group as that of `lane`.
  static DEVICE bool isOwn(int j, int e, int lane) {
    return kCases == 1 ||
           getGroup(j, e, Tile::getRowLane()) == getGroup(j, e, lane);
  }
};

/// Reads element `e` of fragment column `j` from the warp's column `source(c)`,
/// where c is its own. If `kSameLane`, the four lanes of a quad all find their
/// source in the same register of their own, and nothing has to move.
template <typename Tile, bool kSameLane, int kFragsN, typename Source>
DEVICE float readColumn(const float (&row)[kFragsN][8], int j, int e,
                        Source source) {
  float result = 0;
#pragma unroll
  for (int lane = 0; lane < (kSameLane ? 1 : Tile::kLanesPerRow); ++lane) {
    // Only padding has its source outside the warp.
    int from = source(Tile::getWarpColumn(j, e, lane)) % (16 * kFragsN);
    float value = row[from / 16][from / 8 % 2 * 4 + (e & 2) + from % 2];
    if constexpr (!kSameLane)
      value = __shfl_sync(0xffffffff, value, from % 8 / 2, Tile::kLanesPerRow);
    if (kSameLane || Tile::getRowLane() == lane)
      result = value;
  }
  return result;
}
