"""Benchmarks, the peers that they compare with, and the kit that runs them on a GPU."""
