//===- Reduce.cuh - Monoids, lane reductions and partials -----------------===//
//
// A monoid M has a `State`, and
//
//     M::identity()      the state of no element, which padding takes
//     M::merge(a, b)     the state of both; merge(b, a) has the same value
//     M::finish(state)   what `gpufuse.combine` gives
//
// A *slot* is one value that is being reduced, such as the sum of one row.
//
// Partials are an array of states with the `count` of one slot side by side:
// partial p of a slot is at `slot * count + p`. Neighbouring lanes then read
// neighbouring partials, however few the slots are.
//
//===----------------------------------------------------------------------===//

/// The ends of a type's range. Integers are signed, so for a bool true is -1.
template <typename T>
DEVICE T lowest() {
  return T(1ull << (8 * sizeof(T) - 1));
}
template <>
DEVICE float lowest() {
  return -infinity();
}
template <>
DEVICE double lowest() {
  return -infinity();
}
template <>
DEVICE bool lowest() {
  return true;
}
template <typename T>
DEVICE T highest() {
  return T(~lowest<T>());
}
template <>
DEVICE float highest() {
  return infinity();
}
template <>
DEVICE double highest() {
  return infinity();
}
template <>
DEVICE bool highest() {
  return false;
}

/// Defines a monoid whose state is one element.
#define SIMPLE_MONOID(Name, neutral, merged)                                   \
  template <typename T>                                                        \
  struct Name {                                                                \
    using State = T;                                                           \
    static DEVICE T identity() { return neutral; }                             \
    static DEVICE T merge(T a, T b) { return merged; }                         \
    static DEVICE T finish(T state) { return state; }                          \
  }

SIMPLE_MONOID(Sum, T(0), add(a, b));
SIMPLE_MONOID(Product, T(1), multiply(a, b));
SIMPLE_MONOID(Max, lowest<T>(), maximum(a, b));
SIMPLE_MONOID(Min, highest<T>(), minimum(a, b));
SIMPLE_MONOID(MaxNum, notANumber(), fmax(a, b));
SIMPLE_MONOID(MinNum, notANumber(), fmin(a, b));
SIMPLE_MONOID(And, T(-1), T(a &b));
SIMPLE_MONOID(Or, T(0), T(a | b));
SIMPLE_MONOID(Xor, T(0), T(a ^ b));

struct Pair {
  float first, second;
};

/// The sum of exp(x), kept relative to the largest x. A tile does better than
/// merging element by element: it finds `largest`, then sums
/// exp(x - getShift(largest)).
struct ExpSum {
  struct alignas(8) State {
    float largest, sum;
  };
  static DEVICE float getShift(float largest) {
    return fabsf(largest) == infinity() ? 0 : largest;
  }
  static DEVICE State identity() { return {-infinity(), 0}; }
  static DEVICE State merge(State a, State b) {
    State high = a.largest > b.largest ? a : b;
    State low = a.largest > b.largest ? b : a;
    // Equal infinities must not be subtracted.
    float scale =
        low.largest == high.largest ? 1 : expf(low.largest - high.largest);
    return {maximum(a.largest, b.largest), fmaf(low.sum, scale, high.sum)};
  }
  static DEVICE Pair finish(State s) { return {getShift(s.largest), s.sum}; }
};

/// The sum of x less the largest x. No term is positive, so none cancels.
struct Gaps {
  struct alignas(16) State {
    float largest, sum, count, unused;
  };
  static DEVICE State identity() { return {-infinity(), 0, 0, 0}; }
  static DEVICE State merge(State a, State b) {
    State high = a.largest > b.largest ? a : b;
    State low = a.largest > b.largest ? b : a;
    // A state whose largest x is not finite has no x, or no finite sum.
    float step = fabsf(low.largest) < infinity()
                     ? low.largest - ExpSum::getShift(high.largest)
                     : 0;
    return {maximum(a.largest, b.largest), fmaf(step, low.count, a.sum + b.sum),
            a.count + b.count, 0};
  }
  static DEVICE Pair finish(State s) {
    return {ExpSum::getShift(s.largest), s.sum};
  }
};

/// A mean and the sum of squared distances from it, merged as by Chan, Golub
/// and LeVeque, so that a large mean cancels nothing.
struct Moments {
  struct alignas(16) State {
    float mean, squares, count, unused;
  };
  static DEVICE State identity() { return {0, 0, 0, 0}; }
  static DEVICE State merge(State a, State b) {
    // A fixed order of the two makes the rounding symmetric.
    State low = a.mean < b.mean ? a : b;
    State high = a.mean < b.mean ? b : a;
    float count = a.count + b.count;
    float step = high.mean - low.mean;
    float share = high.count / count;
    // An infinite mean stays so, as it would in a plain sum.
    float mean = fabsf(step) < infinity() ? fmaf(step, share, low.mean)
                                          : 0.5f * a.mean + 0.5f * b.mean;
    State both = {mean,
                  fmaf(step * share, step * low.count, a.squares + b.squares),
                  count, 0};
    return a.count == 0 ? b : b.count == 0 ? a : both;
  }
  static DEVICE Pair finish(State s) { return {s.mean, s.squares}; }
};

/// The first largest element before the first NaN, and its column. Once a state
/// `isStopped` by a NaN it ignores all later ones, so it may only be merged
/// with its neighbours in the row.
struct ArgMax {
  struct alignas(16) State {
    float largest;
    int column, isStopped, unused;
  };
  static DEVICE State identity() { return {-infinity(), highest<int>(), 0, 0}; }
  static DEVICE State merge(State a, State b) {
    State first = a.column < b.column ? a : b;
    State second = a.column < b.column ? b : a;
    State best =
        !first.isStopped && second.largest > first.largest ? second : first;
    return {best.largest, best.column, a.isStopped | b.isStopped, 0};
  }
  static DEVICE Pair finish(State s) { return {s.largest, float(s.column)}; }
};

template <typename M>
constexpr bool kMergesNeighbours = false;
template <>
constexpr bool kMergesNeighbours<ArgMax> = true;

/// The value in the lane whose number differs by the bits of `mask`. The whole
/// warp takes part.
template <typename T>
DEVICE T exchangeLanes(T value, int mask) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (u32 &word : words)
    word = __shfl_xor_sync(0xffffffff, word, mask);
  memcpy(&value, words, sizeof(T));
  return value;
}

/// Merges the states of the lanes whose numbers differ only in the bits of
/// `kLaneBits`, and gives each the result. The whole warp takes part.
template <typename M, int kLaneBits>
DEVICE typename M::State mergeLanes(typename M::State state) {
#pragma unroll
  for (int bit = 1; bit < 32; bit *= 2)
    if (kLaneBits & bit)
      state = M::merge(state, exchangeLanes(state, bit));
  return state;
}

/// Merges the share of a slot's `count` partials that falls to one of `kLanes`
/// lanes. Loads go in batches, so that their latencies overlap.
template <typename M, int kLanes>
DEVICE typename M::State mergePartials(const typename M::State *partials,
                                       i64 slot, int count, int lane) {
  constexpr int kBatch = 16 / (sizeof(typename M::State) > 4 ? 4 : 2);
  constexpr int kStep = kMergesNeighbours<M> ? 1 : kLanes;
  int run = (count + kLanes - 1) / kLanes;
  int first = kMergesNeighbours<M> ? lane * run : lane;
  int end = kMergesNeighbours<M> ? min(first + run, count) : count;
  const typename M::State *own = partials + slot * count;
  typename M::State state = M::identity();
#pragma unroll 1
  for (int start = first; start < end; start += kBatch * kStep) {
    typename M::State batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      batch[i] = M::identity();
      if (start + i * kStep < end)
        batch[i] = own[start + i * kStep];
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      state = M::merge(state, batch[i]);
  }
  return state;
}

/// Finishes a slot. Each aligned group of `kLanes` lanes names one slot and
/// shares the work. With more than one, the whole warp takes part: a group with
/// nothing to read passes a `count` of 0.
template <typename M, int kLanes>
DEVICE auto combine(const typename M::State *partials, i64 slot, int count) {
  int first = threadIdx.x % kLanes;
  return M::finish(mergeLanes<M, kLanes - 1>(
      mergePartials<M, kLanes>(partials, slot, count, first)));
}

/// Merges the values of the lanes before this one. 0 must be an identity.
template <typename Merge>
DEVICE int scanEarlierLanes(int value, Merge merge) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    int earlier = __shfl_up_sync(0xffffffff, value, distance);
    value = merge(value, lane >= distance ? earlier : 0);
  }
  value = __shfl_up_sync(0xffffffff, value, 1);
  return lane > 0 ? value : 0;
}

/// Whether an index after `position` equals the one there, once `limit` is
/// added to the negative ones. `kLanes` neighbouring lanes share the search.
template <int kLanes, typename Index>
DEVICE bool repeatsLater(const Index *indices, i64 position, i64 count,
                         i64 limit) {
  auto get = [&](i64 at) { return indices[at] + (indices[at] < 0) * limit; };
  const i64 own = get(position);
  int found = 0;
#pragma unroll 4
  for (i64 at = position + 1 + threadIdx.x % kLanes; at < count; at += kLanes)
    found |= get(at) == own;
  return mergeLanes<Max<int>, kLanes - 1>(found);
}
