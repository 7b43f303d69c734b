//===- Emitter.h - From a plan to kernel ops --------------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_EMISSION_EMITTER_H
#define GPUFUSE_LIB_FUSION_EMISSION_EMITTER_H

#include "Graph/ShapeInference.h"
#include "Planning/GraphPlan.h"
#include "gpufuse/Fusion/Fusion.h"

namespace gpufuse::fusion {

/// Builds the plan's kernels in `scratch`, for pricing. They use values of the
/// function, which is otherwise unchanged.
void emitKernels(const GraphPlan &plan, const ShapeInference &shapes,
                 Block &scratch, Location location,
                 const FusionOptions &options);

/// Replaces the function's ops with the plan's kernels, with their notes.
void applyPlan(const GraphPlan &plan, const ShapeInference &shapes,
               func::FuncOp function, const FusionOptions &options);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_EMISSION_EMITTER_H
