//===- Prepare.h - Bringing a kernel's ops into emittable form --*- C++ -*-===//

#ifndef GPUFUSE_CODEGEN_PREPARE_H
#define GPUFUSE_CODEGEN_PREPARE_H

#include "gpufuse/Dialect/Ops.h"

namespace gpufuse {

/// Splits scalar ops with two results, and turns small constant powers into
/// products. Afterwards `emitScalarOp`
/// takes every scalar op, or this has failed with a diagnostic.
mlir::LogicalResult prepareKernel(KernelOp copy);

/// Leaves loads and every other `gpufuse` op in place, used or not.
void eraseDeadScalarOps(KernelOp copy);

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_PREPARE_H
