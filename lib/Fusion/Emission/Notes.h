//===- Notes.h - What `explain` says about each op --------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_FUSION_EMISSION_NOTES_H
#define GPUFUSE_LIB_FUSION_EMISSION_NOTES_H

#include "Planning/Outputs.h"

namespace gpufuse::fusion {

/// The nodes that a kernel computes, in the order of their ops in the source.
SmallVector<NodeId> getMembers(const GraphPlan &plan, const Outputs &outputs,
                               KernelId kernel);

/// A note for each of the members' ops, and one for each refusal.
ArrayAttr getNotes(const GraphPlan &plan, KernelId kernel,
                   ArrayRef<NodeId> members);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_EMISSION_NOTES_H
