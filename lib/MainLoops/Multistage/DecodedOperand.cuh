//===- DecodedOperand.cuh - Packed in a stage, and widened in registers ---===//
//
// The stored words are copied as any matrix is. Each thread then reads those
// that hold its elements of a fragment, and runs the operand's region on them.
//
//===----------------------------------------------------------------------===//

/// a * b + c for both halves of each word, rounded once.
DEVICE u32 multiplyAddPairs(f16, u32 a, u32 b, u32 c) {
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}
DEVICE u32 multiplyAddPairs(bf16, u32 a, u32 b, u32 c) {
  asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}

/// (a & mask) ^ flip as one instruction, which the optimiser would take apart.
DEVICE u32 maskAndFlip(u32 a, u32 mask, u32 flip) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(a) : "r"(mask), "r"(flip));
  return a;
}

/// Stands for (an integer + `kAdded`) * `factor`, rounded to the 16-bit `T`.
/// The integer is the low `kBits` of `bits`, and `T` holds both that sum and
/// the factor. So two of them can be computed at once, in `T`.
///
/// If a pair's integers are just the two halves of what is stored, `kShift`
/// says where the first lies, and `bits` is not used. Otherwise it is -1.
template <typename T, int kBits, bool kIsSigned, int kAdded, bool kHasFactor,
          int kShift>
struct ShortCode {
  u32 bits;
  float factor;

  /// Both have the same factor.
  static DEVICE u32 widen(ShortCode low, ShortCode high, u32 stored) {
    u32 pair = kShift < 0 ? __byte_perm(low.bits, high.bits, 0x5410)
               : kBits == 8
                   ? __byte_perm(stored, 0, 0x4140)
                   : (stored >> kShift % 8u) + (stored << (12 + kShift));
    constexpr int kTop = 1 << (kBits - 1);
    if constexpr (2 * kTop <= kBase) {
      constexpr int kSign = kIsSigned ? kTop : 0;
      pair = maskAndFlip(pair, kBoth * (2 * kTop - 1),
                         repeat(kBase) | kBoth * kSign);
      pair = add(pair, kAdded - kBase - kSign);
    } else {
      // The top bit lands in the exponent of a second number, and doubles it.
      u32 top = maskAndFlip(pair, kBoth * kTop,
                            repeat(kIsSigned ? kBase : 2 * kBase));
      pair = maskAndFlip(pair, kBoth * (kTop - 1), repeat(kBase));
      pair = multiplyAddPairs(T{}, top, repeat(-1), pair);
      if constexpr (constexpr int kRest = kAdded + (kIsSigned ? 0 : kTop))
        pair = add(pair, kRest);
    }
    if constexpr (kHasFactor)
      return multiplyAddPairs(T{}, pair, pack<T>(low.factor, low.factor),
                              kBoth * 0x8000);
    return pair;
  }

private:
  static constexpr u32 kBoth = 0x10001;
  static constexpr int getFractionBits(f16) { return 10; }
  static constexpr int getFractionBits(bf16) { return 7; }
  static constexpr int kFraction = getFractionBits(T{});
  /// The last place of this number is 1, so bits can go straight into it.
  static constexpr int kBase = 1 << kFraction;

  /// A whole number in both halves. T must hold it, and it must not be 0.
  static constexpr u32 repeat(int value) {
    u32 magnitude = value < 0 ? -value : value, power = 0;
    while (magnitude >> (power + 1))
      ++power;
    u32 exponent = power + (1 << (14 - kFraction)) - 1;
    return kBoth * ((value < 0) << 15 | exponent << kFraction |
                    ((magnitude << kFraction >> power) - kBase));
  }
  static DEVICE u32 add(u32 pair, int value) {
    return multiplyAddPairs(T{}, pair, repeat(1), repeat(value));
  }
};

// A word of `T` from what a decoding gives for each of its elements, and the
// bits that they come from.

template <typename T, int kCount>
DEVICE u32 joinElements(const T (&elements)[kCount], T, u32) {
  Vector<T, kCount> word = {};
#pragma unroll
  for (int e = 0; e < kCount; ++e)
    word.set(e, elements[e]);
  return word.words[0];
}
template <typename T>
DEVICE u32 joinElements(const float (&elements)[2], T, u32) {
  return pack<T>(elements[0], elements[1]);
}
template <typename T>
DEVICE u32 joinElements(const float (&elements)[4], T, u32) {
  return pack<T>(elements[0], elements[1]) | pack<T>(elements[2], elements[3])
                                                 << 16;
}
template <typename T, auto... kForm>
DEVICE u32 joinElements(const ShortCode<T, kForm...> (&elements)[2], T,
                        u32 stored) {
  return ShortCode<T, kForm...>::widen(elements[0], elements[1], stored);
}

/// Multiplied as `T`. `kPerLine` lines and `kPerDepth` values of k share each
/// element of `Words`, which is a CopiedOperand. Its lines are those of `Table`
/// from `kFirst` on.
template <typename T, typename Words, int kPerLine, int kPerDepth, int kTileK,
          typename Table, int kFirst, bool kIsDepthRagged>
struct Decoding {
  /// `decode(word, line, k, get)` is an element, a float to be rounded to one,
  /// or a ShortCode. `get(parameter, T{})` reads the table.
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
        words[word] = loadWord(stage, first, 8 * side,
                               (32 * part + 16 * half) / sizeof(T), step);
      }
    }

  private:
    static constexpr int kElements = 4 / sizeof(T);

    /// The thread's elements of the 16 bytes from `start` on, in its one of the
    /// 8 lines from `first + side` on.
    DEVICE u32 loadWord(u32 stage, u32 first, u32 side, int start,
                        int step) const {
      u32 ownLine = getLane() / 4, ownK = getLane() % 4 * kElements;
      auto packed = stored.template read<(kElements - 1) / kPerDepth + 1>(
          stage, {first / kPerLine, 0}, {ownLine / kPerLine, ownK / kPerDepth},
          {side / kPerLine, u32(start / kPerDepth)});
      auto get = [&](int parameter, auto type) {
        return Table::template get<decltype(type)>(
            stage, parameter, start, kFirst + first, side + ownLine);
      };
      int line = firstLine + first + side + ownLine;
      int k = step * kTileK + start + ownK;
      decltype(decode(packed[0], 0, 0, get)) elements[kElements];
#pragma unroll
      for (int e = 0; e < kElements; ++e)
        elements[e] = decode(packed[e / kPerDepth], line, k + e, get);
      u32 word = joinElements(elements, T{}, packed.words[0]);
      // The zeros that pad a stage need not decode to zero.
      if (kIsDepthRagged && depth - k < kElements)
        word &= (1 << 8 * sizeof(T) * max(depth - k, 0)) - 1;
      return word;
    }
  };

  template <typename Decode>
  static DEVICE Operand<Decode> make(Words stored, int firstLine, int depth,
                                     Decode decode) {
    return {stored, firstLine, depth, decode};
  }
};
