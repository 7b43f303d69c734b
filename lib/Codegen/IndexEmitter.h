//===- IndexEmitter.h - Index expressions as C++ ----------------*- C++ -*-===//
//
// Symbols are the kernel's `i64` parameters s0, s1, ... A coordinate is any
// integer expression, such as "row0 + 8 * i". It is never negative, and has
// type `int` or `i64`.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_CODEGEN_INDEXEMITTER_H
#define GPUFUSE_CODEGEN_INDEXEMITTER_H

#include "gpufuse/Dialect/IndexExpr.h"

#include <string>

namespace gpufuse {

using Coordinates = PerAxis<std::string>;

/// For example "64", or "s0 * 64", which is an `i64`.
std::string emitSize(const Size &size);

/// Whether `size` is sure to be below 2^30, so that an `int` coordinate can
/// overhang it by a tile.
bool fitsInInt(const Size &size);

/// Whether every value of `expr`, and every sum of its terms, fits an `int`.
bool fitsInInt(const IndexExpr &expr);

/// The value of `expr` at a point: an `int` if it fits one, else an `i64`. The
/// result is a sum, so it needs parentheses before it is multiplied. It is
/// meaningless, but safe to compute, at a point outside the domain.
std::string emitIndex(const IndexExpr &expr, const Coordinates &point);

/// Puts parentheses around anything but a name, number, call or subscript.
std::string parenthesize(std::string expression);

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_INDEXEMITTER_H
