//===- Passes.h - The passes of --gpufuse-import ----------------*- C++ -*-===//

#ifndef GPUFUSE_IMPORT_PASSES_H
#define GPUFUSE_IMPORT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace gpufuse {

#define GEN_PASS_DECL
#include "gpufuse/Import/Passes.h.inc"

} // namespace gpufuse

#endif // GPUFUSE_IMPORT_PASSES_H
