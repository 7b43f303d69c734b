"""What tests, benchmarks and the GPU kit share. Needs only the standard library."""
