"""What benchmarks, calibration and the GPU kit share. Needs only the standard library."""
