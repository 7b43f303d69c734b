//===- Grid.cuh - Order between kernels, and between blocks ---------------===//

/// With programmatic dependent launch a kernel may start early. Each thread
/// calls this before it touches global memory.
DEVICE void waitForEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start, once every block has called this or exited.
DEVICE void allowNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Counts one arrival, and returns whether it was the last of `expected`. That
/// thread then sees whatever happened before any of the arrivals. The counter
/// starts at zero and wraps back to it.
DEVICE bool arriveLast(u32 *counter, u32 expected) {
  u32 earlier;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(earlier)
               : "l"(__cvta_generic_to_global(counter)), "r"(expected - 1)
               : "memory");
  return earlier == expected - 1;
}
