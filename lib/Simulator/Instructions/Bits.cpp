//===- Bits.cpp - Logic, shifts and bit fields ----------------------------===//

#include "Instructions/Lanewise.h"

#include <algorithm>
#include <functional>

namespace gpufuse::sim {

constexpr auto kInteger = InstructionClass::Integer;

/// The lowest `count` bits, for any count.
static uint64_t getLowMask(unsigned count) {
  return count >= 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1;
}

template <typename Combine>
static void decodeLogic(Decoder &d) {
  auto define = [&]<typename T>(T) {
    emitLanewise(d, kInteger, [](T a, T b) { return T(Combine()(a, b)); });
  };
  Type type = d.takeType();
  type.kind == Type::Predicate ? define(bool()) : withBits(d, type, define);
}

static void decodeNot(Decoder &d) {
  Type type = d.takeType();
  if (type.kind == Type::Predicate)
    return emitLanewise(d, kInteger, [](bool a) { return !a; });
  bool isLogical = d.getName() == "cnot";
  withBits(d, type, [&]<typename T>(T) {
    emitLanewise(d, kInteger, [=](T a) { return isLogical ? T(!a) : T(~a); });
  });
}

static void decodeLookupTable(Decoder &d) {
  d.expect({"b32"});
  emitLanewise(d, kInteger,
               [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
                 uint32_t result = 0;
                 for (unsigned row = 0; row < 8; ++row)
                   result |= -(table >> row & 1) & (row & 4 ? a : ~a) &
                             (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
                 return result;
               });
}

static void decodeShiftLeft(Decoder &d) {
  withBits(d, d.takeType(), [&]<typename T>(T) {
    emitLanewise(d, kInteger, [](T a, uint32_t count) {
      return count < 8 * sizeof(T) ? T(a << count) : T(0);
    });
  });
}

static void decodeShiftRight(Decoder &d) {
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    emitLanewise(d, kInteger, [](T a, uint32_t count) {
      constexpr uint32_t kLast = 8 * sizeof(T) - 1;
      return std::is_signed_v<T> || count <= kLast
                 ? T(a >> std::min(count, kLast))
                 : T(0);
    });
  });
}

static void decodeFunnelShift(Decoder &d) {
  int direction = d.takeOneOf({"l", "r"}),
      mode = d.takeOneOf({"wrap", "clamp"});
  d.require(direction >= 0 && mode >= 0 && d.take("b32"));
  emitLanewise(d, kInteger, [=](uint32_t low, uint32_t high, uint32_t count) {
    count = mode == 0 ? count % 32 : std::min(count, 32u);
    return uint32_t((uint64_t(high) << 32 | low) >>
                    (direction == 0 ? 32 - count : count));
  });
}

static void decodeCount(Decoder &d) {
  bool countsZeros = d.getName() == "clz";
  withBits(d, d.takeType(), [&]<typename T>(T) {
    emitLanewise(d, kInteger, [=](T a) {
      return uint32_t(countsZeros ? std::countl_zero(a) : std::popcount(a));
    });
  });
}

static void decodeFindBit(Decoder &d) {
  Type type = d.takeType();
  bool wantsShift = d.take("shiftamt");
  withBits(d, type, [&]<typename T>(T) {
    emitLanewise(d, kInteger, [=](T a) -> uint32_t {
      if (type.isSigned() && std::make_signed_t<T>(a) < 0)
        a = ~a;
      return a == 0       ? ~0u
             : wantsShift ? std::countl_zero(a)
                          : std::bit_width(a) - 1;
    });
  });
}

static void decodeReverse(Decoder &d) {
  withBits(d, d.takeType(), [&]<typename T>(T) {
    emitLanewise(d, kInteger, [](T a) {
      T reversed = 0;
      for (unsigned bit = 0; bit < 8 * sizeof(T); ++bit)
        reversed = T(reversed << 1 | (a >> bit & 1));
      return reversed;
    });
  });
}

static void decodeExtract(Decoder &d) {
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    emitLanewise(d, kInteger, [](T a, uint32_t position, uint32_t length) {
      constexpr uint32_t kBits = 8 * sizeof(T);
      position &= 0xFF;
      length &= 0xFF;
      if (length == 0 || (position >= kBits && !std::is_signed_v<T>))
        return T(0);
      // Move the field's top bit to the top, and shift it back down.
      position = std::min(position, kBits - 1);
      uint32_t above = kBits - std::min(position + length, kBits);
      return T(T(std::make_unsigned_t<T>(a) << above) >> (above + position));
    });
  });
}

static void decodeInsert(Decoder &d) {
  withBits(d, d.takeType(), [&]<typename T>(T) {
    emitLanewise(d, kInteger,
                 [](T field, T into, uint32_t position, uint32_t length) {
                   position &= 0xFF;
                   if (position >= 8 * sizeof(T))
                     return into;
                   T mask = T(getLowMask(length & 0xFF) << position);
                   return T((into & ~mask) | (field << position & mask));
                 });
  });
}

static void decodeMask(Decoder &d) {
  int mode = d.takeOneOf({"wrap", "clamp"});
  d.require(mode >= 0 && d.take("b32"));
  emitLanewise(d, kInteger, [=](uint32_t position, uint32_t length) {
    auto limit = [&](uint32_t x) {
      return mode == 0 ? x % 32 : std::min(x, 32u);
    };
    return uint32_t(getLowMask(limit(length)) << limit(position));
  });
}

static void decodeExtend(Decoder &d) {
  int mode = d.takeOneOf({"wrap", "clamp"});
  Type type = d.takeType();
  d.require(mode >= 0 && type.bits == 32);
  emitLanewise(d, kInteger, [=](uint32_t a, uint32_t width) {
    width = mode == 0 ? width % 32 : std::min(width, 32u);
    return uint32_t(type.isSigned() && width != 0 ? signExtend(a, width)
                                                  : a & getLowMask(width));
  });
}

static void decodePermute(Decoder &d) {
  // For each mode, the selectors that the two low bits of the operand stand
  // for.
  static constexpr uint16_t kSelectors[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  d.expect({"b32"});
  int mode = d.takeOneOf({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  emitLanewise(d, InstructionClass::Move,
               [=](uint32_t a, uint32_t b, uint32_t selectors) {
                 if (mode >= 0)
                   selectors = kSelectors[mode][selectors % 4];
                 uint32_t result = 0;
                 for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
                   uint32_t byte =
                       (selectors & 4 ? b : a) >> 8 * (selectors & 3) & 0xFF;
                   result |= (selectors & 8 ? byte / 128 * 0xFF : byte)
                             << 8 * i;
                 }
                 return result;
               });
}

void addBitInstructions(InstructionTable &table) {
  table["and"] = decodeLogic<std::bit_and<>>;
  table["or"] = decodeLogic<std::bit_or<>>;
  table["xor"] = decodeLogic<std::bit_xor<>>;
  table["not"] = table["cnot"] = decodeNot;
  table["lop3"] = decodeLookupTable;
  table["shl"] = decodeShiftLeft;
  table["shr"] = decodeShiftRight;
  table["shf"] = decodeFunnelShift;
  table["popc"] = table["clz"] = decodeCount;
  table["bfind"] = decodeFindBit;
  table["brev"] = decodeReverse;
  table["bfe"] = decodeExtract;
  table["bfi"] = decodeInsert;
  table["bmsk"] = decodeMask;
  table["szext"] = decodeExtend;
  table["prmt"] = decodePermute;
}

} // namespace gpufuse::sim
