"""Random PyTorch and JAX programs on hostile data, judged by the framework in float64."""
