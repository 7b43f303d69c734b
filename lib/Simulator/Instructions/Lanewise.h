//===- Lanewise.h - Instructions that are a function of scalars -*- C++ -*-===//
//
//   emitLanewise(d, kInteger, [](uint32_t a, uint32_t b) { return a + b; });
//
// takes a result and two sources, of the types in the function's signature. The
// function is applied to all 32 lanes so that the loop vectorises: it must be
// defined on any input, including the garbage of inactive lanes.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_SIMULATOR_INSTRUCTIONS_LANEWISE_H
#define GPUFUSE_SIMULATOR_INSTRUCTIONS_LANEWISE_H

#include "Instructions/Instructions.h"

#include <utility>

namespace gpufuse::sim {

template <typename T>
constexpr Type getTypeOf() {
  if constexpr (std::is_same_v<T, bool>)
    return kPredicate;
  else if constexpr (std::is_floating_point_v<T>)
    return {Type::Float, 8 * sizeof(T),
            sizeof(T) == 4 ? FloatFormat::F32 : FloatFormat::F64};
  else
    return {std::is_signed_v<T> ? Type::Signed : Type::Unsigned, 8 * sizeof(T)};
}

template <typename T>
T getLane(const Row *reg, unsigned lane) {
  if constexpr (std::is_same_v<T, bool>)
    return reg[0][lane] & 1;
  else if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(uint64_t(reg[1][lane]) << 32 | reg[0][lane]);
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<T>(reg[0][lane]);
  else
    return T(reg[0][lane]);
}

template <typename T>
void setLane(Row *reg, unsigned lane, T value) {
  if constexpr (sizeof(T) == 8) {
    reg[0][lane] = uint32_t(std::bit_cast<uint64_t>(value));
    reg[1][lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (sizeof(T) == 4) {
    reg[0][lane] = std::bit_cast<uint32_t>(value);
  } else {
    reg[0][lane] = uint32_t(value);
  }
}

/// A value whose width is known only at run time, zero-extended.
inline uint64_t getBits(const Row *reg, unsigned lane, unsigned bits) {
  return bits > 32 ? getLane<uint64_t>(reg, lane)
                   : reg[0][lane] & ~0u >> (32 - bits);
}
inline void setBits(Row *reg, unsigned lane, unsigned bits, uint64_t value) {
  bits > 32 ? setLane(reg, lane, value) : setLane(reg, lane, uint32_t(value));
}
inline int64_t signExtend(uint64_t value, unsigned bits) {
  return int64_t(value << (64 - bits)) >> (64 - bits);
}

/// Writes `compute(lane)` to the given lanes of a register.
template <typename Compute>
void writeLanes(Warp &warp, Reg result, LaneMask lanes, Compute compute) {
  using R = decltype(compute(0u));
  Row value[sizeof(R) > 4 ? 2 : 1];
#pragma GCC unroll 1
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    setLane<R>(value, lane, compute(lane));
  for (unsigned row = 0; row < std::size(value); ++row)
    warp.write(result + row, value[row], lanes);
}

template <typename Function, typename = decltype(&Function::operator())>
struct Lanewise;

/// The closure that applies a function to registers.
template <typename Function, typename R, typename... Args>
struct Lanewise<Function, R (Function::*)(Args...) const> {
  static Lanewise decode(Decoder &d, Function function) {
    return {
        function, d.result(getTypeOf<R>()), {d.source(getTypeOf<Args>())...}};
  }

  void operator()(Warp &warp, LaneMask lanes) const {
    apply(warp, lanes, std::index_sequence_for<Args...>());
  }

  template <size_t... I>
  void apply(Warp &warp, LaneMask lanes, std::index_sequence<I...>) const {
    const Row *rows[] = {warp.row(sources[I])...};
    writeLanes(warp, result, lanes, [&, copy = function](unsigned lane) {
      return copy(getLane<Args>(rows[I], lane)...);
    });
  }

  Function function;
  Reg result;
  std::array<Reg, sizeof...(Args)> sources;
};

template <typename Function>
void emitLanewise(Decoder &d, InstructionClass kind, Function function) {
  d.emit(kind, Lanewise<Function>::decode(d, function));
}

/// Calls `define(T())` with the C++ type of a 16-, 32- or 64-bit integer.
template <typename Define>
void withInteger(Decoder &d, Type type, Define define) {
  d.require(type.isInteger() && type.bits >= 16, "unexpected type");
  if (type.bits == 16)
    type.isSigned() ? define(int16_t()) : define(uint16_t());
  else if (type.bits == 32)
    type.isSigned() ? define(int32_t()) : define(uint32_t());
  else
    type.isSigned() ? define(int64_t()) : define(uint64_t());
}

/// Calls `define(T())` with the unsigned type of the same width.
template <typename Define>
void withBits(Decoder &d, Type type, Define define) {
  d.require(type.bits >= 16, "unexpected type");
  type.bits == 16   ? define(uint16_t())
  : type.bits == 32 ? define(uint32_t())
                    : define(uint64_t());
}

/// Calls `define(float())` or `define(double())`.
template <typename Define>
void withNativeFloat(Decoder &d, Type type, Define define) {
  d.require(type.is(FloatFormat::F32) || type.is(FloatFormat::F64),
            "unexpected type");
  type.bits == 32 ? define(float()) : define(double());
}

} // namespace gpufuse::sim

#endif // GPUFUSE_SIMULATOR_INSTRUCTIONS_LANEWISE_H
