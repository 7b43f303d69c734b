"""Triton and CUTLASS kernels, compiled with no GPU and launched through the driver API."""
