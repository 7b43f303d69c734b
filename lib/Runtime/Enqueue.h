//===- Enqueue.h - Putting a run on a stream --------------------*- C++ -*-===//

#ifndef GPUFUSE_LIB_RUNTIME_ENQUEUE_H
#define GPUFUSE_LIB_RUNTIME_ENQUEUE_H

#include "Binding.h"

namespace gpufuse {

/// Checks each launch's requirements. Then stages the arguments, zeroes the
/// counters, launches the kernels and copies the staged results back.
absl::Status enqueueRun(const Binding &binding);

} // namespace gpufuse

#endif // GPUFUSE_LIB_RUNTIME_ENQUEUE_H
