"""Holds our flagship kernel to its targets. Unlike times, counts are exact enough to test."""

from benchmarks import kernels


def test_bias_and_gelu_beside_cutlass(monkeypatch):
    monkeypatch.setattr(kernels, "COMPILE_REPEATS", 1)
    figures = kernels.compare(kernels.PROBLEMS["cooperative"])
    ours, theirs = figures["gpufuse"], figures["CUTLASS"]
    assert ours["  of which tensor-core"] == theirs["  of which tensor-core"]
    assert ours["SASS in the K loop"] <= theirs["SASS in the K loop"]
    assert ours["Epilogue SASS an output"] <= 0.7 * theirs["Epilogue SASS an output"]
    assert ours["Spill loads and stores"] == ours["  of which bank conflicts"] == 0
