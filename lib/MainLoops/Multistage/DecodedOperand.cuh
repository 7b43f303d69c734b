//===- DecodedOperand.cuh - Packed in a stage, and widened in registers ---===//
//
// The stored words are copied as any matrix is. Each thread then reads those
// that hold its elements of a fragment, and runs the operand's region on them.
//
//===----------------------------------------------------------------------===//

/// Multiplied as `T`. `kPerLine` lines and `kPerDepth` values of k share each
/// element of `Words`, which is a CopiedOperand. Its lines are those of `Table`
/// from `kFirst` on.
template <typename T, typename Words, int kPerLine, int kPerDepth, int kTileK,
          typename Table, int kFirst, bool kIsDepthRagged>
struct Decoding {
  /// `decode(word, line, k, get)` is an element, or a float to be rounded to
  /// one. `get(parameter, T{})` reads the table.
  template <typename Decode>
  struct Operand {
    Words stored;
    /// The tile's first line, and the operand's depth.
    int firstLine, depth;
    Decode decode;

    /// As CopiedOperand's.
    template <bool kIsLhs>
    DEVICE void load(u32 (&words)[4], u32 stage, u32 first, int part,
                     int step) const {
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        int side = kIsLhs ? word % 2 : word / 2,
            half = kIsLhs ? word / 2 : word % 2;
        words[word] = loadWord(stage, first, 8 * side + getLane() / 4,
                               (32 * part + 16 * half) / sizeof(T), step);
      }
    }

  private:
    static constexpr int kElements = 4 / sizeof(T);

    /// The thread's elements of the 16 bytes from `start` on, in one line.
    DEVICE u32 loadWord(u32 stage, u32 first, u32 within, int start,
                        int step) const {
      u32 k = start + getLane() % 4 * kElements;
      auto packed = stored.template read<(kElements - 1) / kPerDepth + 1>(
          stage, (first + within) / kPerLine, k / kPerDepth);
      auto get = [&](int parameter, auto type) {
        return Table::template get<decltype(type)>(stage, parameter, start,
                                                   kFirst + first, within);
      };
      using Element = decltype(decode(packed[0], 0, 0, get));
      Element elements[kElements];
#pragma unroll
      for (int e = 0; e < kElements; ++e) {
        int at = step * kTileK + k + e;
        elements[e] =
            decode(packed[e / kPerDepth], firstLine + first + within, at, get);
        // The zeros that pad a stage need not decode to zero.
        if (kIsDepthRagged && at >= depth)
          elements[e] = {};
      }
      Vector<T, kElements> result = {};
#pragma unroll
      for (int e = 0; e < kElements; ++e) {
        if constexpr (sizeof(Element) == sizeof(T))
          result.set(e, elements[e]);
        else if (e % 2 == 0)
          result.setRounded(e, elements[e], elements[e + 1]);
      }
      return result.words[0];
    }
  };

  template <typename Decode>
  static DEVICE Operand<Decode> make(Words stored, int firstLine, int depth,
                                     Decode decode) {
    return {stored, firstLine, depth, decode};
  }
};
