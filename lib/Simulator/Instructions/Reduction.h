//===- Reduction.h - The operators of atomics and reductions ----*- C++ -*-===//

#ifndef GPUFUSE_SIMULATOR_INSTRUCTIONS_REDUCTION_H
#define GPUFUSE_SIMULATOR_INSTRUCTIONS_REDUCTION_H

#include "Decode/Decoder.h"

namespace gpufuse::sim {

struct Reduction {
  enum Operator : uint8_t { Add, Min, Max, And, Or, Xor, Inc, Dec, Exchange };

  /// Takes the operator but not the type.
  static Reduction take(Decoder &d);
  /// Both values are zero-extended.
  uint64_t operator()(uint64_t old, uint64_t value) const;
  /// Reduces `bytes` of elements into memory.
  void apply(uint8_t *target, const uint8_t *values, uint64_t bytes) const;

  Operator op = Exchange;
  Type type;
};

} // namespace gpufuse::sim

#endif // GPUFUSE_SIMULATOR_INSTRUCTIONS_REDUCTION_H
