//===- Shared.cuh - Shared memory, and the warps that share it ------------===//
//
// A place in shared memory is a byte offset into the block's one buffer.
//
//===----------------------------------------------------------------------===//

extern __shared__ __align__(1024) u8 sharedMemory[];

template <typename T>
DEVICE T &shared(u32 offset) {
  return *reinterpret_cast<T *>(sharedMemory + offset);
}

/// `kSize` bytes that the host's map of shared memory sets aside. Code that
/// uses a region says how much it needs, so the two cannot disagree.
template <u32 kSize>
struct SharedRegion {
  u32 offset;
};

template <u32 kNeeded, u32 kSize>
DEVICE u32 take(SharedRegion<kSize> region) {
  static_assert(kNeeded <= kSize, "a region of shared memory is too small");
  return region.offset;
}

/// From `kBegin` to `kEnd`, or to the region's end.
template <u32 kBegin, u32 kEnd = 0, u32 kSize>
DEVICE auto slice(SharedRegion<kSize> region) {
  constexpr u32 kLast = kEnd ? kEnd : kSize;
  static_assert(kBegin <= kLast);
  return SharedRegion<kLast - kBegin>{take<kLast>(region) + kBegin};
}

/// One of `kParts` parts that lie side by side.
template <u32 kParts, u32 kPartSize, u32 kSize>
DEVICE SharedRegion<kPartSize> getPart(SharedRegion<kSize> region, int part) {
  return {take<kParts * kPartSize>(region) + kPartSize * part};
}

/// What instructions take for `offset`.
DEVICE u32 sharedAddress(u32 offset) {
  return u32(__cvta_generic_to_shared(sharedMemory)) + offset;
}

DEVICE int getLane() { return threadIdx.x % 32; }

/// Returns a value that all lanes have. The shuffle shows the assembler that
/// they agree, so that what follows from it can live in uniform registers. It
/// also stops the assembler from computing the value afresh inside a loop.
DEVICE u32 makeUniform(u32 value) { return __shfl_sync(0xffffffff, value, 0); }

DEVICE int getWarp() { return makeUniform(threadIdx.x / 32); }

/// Waits for `kThreads` threads at one of the block's 16 barriers.
template <int kThreads>
DEVICE void syncThreads(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

/// Permutes the 16-byte chunks of lines `kLineBytes` long, as TMA and wgmma do,
/// so that the same chunk of eight lines covers all 32 banks. With lines of 128
/// bytes, chunk c of line l moves to chunk c ^ (l % 8).
template <int kLineBytes>
DEVICE u32 swizzle(u32 offset) {
  if constexpr (kLineBytes == 256)
    return offset ^ (offset >> 4 & 112);
  return offset ^ (offset >> 3 & (kLineBytes - 16));
}

/// Loads four 8x8 matrices of 16-bit elements. Lane l names line l % 8 of
/// matrix l / 8, and receives elements 2 * (l % 4) and the next of line l / 4
/// of each, or of its transpose.
template <bool kTranspose = false>
DEVICE void loadMatrices(u32 (&words)[4], u32 offset) {
  if constexpr (kTranspose)
    asm volatile(
        "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
        : "r"(sharedAddress(offset))
        : "memory");
  else
    asm volatile(
        "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
        : "r"(sharedAddress(offset))
        : "memory");
}

/// The reverse, from sm_90 on.
template <bool kTranspose>
DEVICE void storeMatrices(u32 offset, u32 a, u32 b, u32 c, u32 d) {
  if constexpr (kTranspose)
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
        :
        : "r"(sharedAddress(offset)), "r"(a), "r"(b), "r"(c), "r"(d)
        : "memory");
  else
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
        :
        : "r"(sharedAddress(offset)), "r"(a), "r"(b), "r"(c), "r"(d)
        : "memory");
}

/// The longest line, up to 128 bytes, that divides `bytes`.
constexpr __device__ int getLineBytes(int bytes) {
  return bytes % 128 == 0 ? 128 : bytes & -bytes;
}
