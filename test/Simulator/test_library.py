"""CUDA's math library, compiled by nvcc, is as accurate here as on a GPU."""

import math
import subprocess
from pathlib import Path

import numpy as np
import pytest

from utils.harness.paths import cuda_tool

# In the order of library.cu.
FUNCTIONS = [
    np.exp,
    np.log1p,
    lambda x: np.sin(x * 2**30),
    np.tan,
    lambda x: x**-2.5,
    np.tanh,
    np.vectorize(math.erf),
    lambda x: np.arctan2(x, -1),
    lambda x: np.fmod(x * 1024, 3),
    np.cbrt,
    np.expm1,
    lambda x: (x * 2**40).astype(np.int64) // 1000003,
]
# The CUDA Programming Guide allows these functions up to 4 ulps. The simulator's
# approximate instructions err as far as they may, which the hardware's do not.
MAX_ULPS = 6


@pytest.fixture(scope="module")
def ptx(tmp_path_factory):
    output = tmp_path_factory.mktemp("library") / "library.ptx"
    source = Path(__file__).with_name("library.cu")
    subprocess.run([cuda_tool("nvcc"), "-ptx", "-arch=sm_80", source, "-o", output], check=True)
    return output.read_text()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_math_library(card, ptx, dtype):
    inputs = np.random.default_rng(0).uniform(0.01, 5, (256, len(FUNCTIONS))).astype(dtype)
    buffer = card.upload(inputs.tobytes())
    card.start(card.load(ptx, dtype), buffer, threads=256, blocks=len(FUNCTIONS))
    results = np.frombuffer(card.download(buffer, inputs.nbytes), dtype).reshape(inputs.shape)
    for column, function in enumerate(FUNCTIONS):
        expected = function(inputs[:, column].astype(np.float64)).astype(dtype)
        np.testing.assert_array_max_ulp(results[:, column], expected, MAX_ULPS)
