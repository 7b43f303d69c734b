//===- Expansions.h - Functions that an exporter spelled out ----*- C++ -*-===//

#ifndef GPUFUSE_CODEGEN_EXPANSIONS_H
#define GPUFUSE_CODEGEN_EXPANSIONS_H

#include "mlir/IR/Value.h"

namespace gpufuse {

/// `x`, if `value` is exactly what StableHLO's lowering makes of an f32
/// erfc(x): three polynomials from Cephes and the selects between them.
/// Otherwise null.
mlir::Value matchExpandedErfc(mlir::Value value);

} // namespace gpufuse

#endif // GPUFUSE_CODEGEN_EXPANSIONS_H
