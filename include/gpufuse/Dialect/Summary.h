//===- Summary.h - From a kernel op to a plain struct -----------*- C++ -*-===//

#ifndef GPUFUSE_DIALECT_SUMMARY_H
#define GPUFUSE_DIALECT_SUMMARY_H

#include "gpufuse/Dialect/Ops.h"
#include "gpufuse/Target/KernelSummary.h"

#include <span>

namespace gpufuse {

/// Describes a verified kernel, given a value for each of its symbols. One with
/// no GEMM is described over its RowDomain, so its batch is 1. Partials are not
/// counted in the bytes, because their number depends on the configuration.
/// Its math is priced as it stands, so `settleMath` should come first.
KernelSummary summarize(KernelOp kernel, std::span<const int64_t> symbols);

/// Whether the smallest stride of `offset` is that of a digit of the row.
bool runsAlongRows(const IndexExpr &offset);

} // namespace gpufuse

#endif // GPUFUSE_DIALECT_SUMMARY_H
