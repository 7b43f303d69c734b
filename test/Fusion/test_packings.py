"""Random packings, layouts, sizes and configurations of a quantised operand."""

import os
import random

import jax.numpy as jnp
import pytest
from layers import bf16, f16, f32
from test_quantised import Runner, codes, i16, i32, normal, reseed, scales, u8, widen  # noqa: F401

FIRST = int(os.environ.get("GPUFUSE_TEST_SEED", "0")) * 10000
COUNT = int(os.environ.get("GPUFUSE_TEST_CONFIGS", "40"))
KNOBS = {
    "tile_m": [16, 32, 64, 128],
    "tile_n": [32, 64, 96, 128, 160, 256],
    "tile_k": [16, 32, 64, 128],
    "split_k": [1, 2, 3],
    "stages": [2, 3, 5],
}


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_packing(seed, tmp_path):
    draw = random.Random(seed)
    word, bits = draw.choice([(u8, 8), (u8, 4), (u8, 2), (i16, 8), (i16, 4), (i32, 8), (i32, 4)])
    count = jnp.iinfo(word).bits // bits
    dtype, group = draw.choice([bf16, f16, f32]), draw.choice([16, 32, 48, 128])
    rows, shape = (
        draw.choice([1, 16, 33, 130]),
        [8 * draw.randint(2, 30), group * draw.randint(1, 4)],
    )
    axis, is_transposed, is_left = (draw.randrange(2) for _ in range(3))

    def function(x, q, s):
        q = jnp.expand_dims(q.T if is_transposed else q, axis + 1)
        shifts = jnp.arange(0, bits * count, bits, word).reshape(-1, *[1] * (1 - axis))
        whole = (q >> shifts & (1 << bits) - 1).reshape(shape)
        weight = widen(whole.astype(dtype) - (1 << bits - 1), s, dtype)
        return weight @ x.T if is_left else x @ weight.T

    q = codes(*(n // count if i == axis else n for i, n in enumerate(shape)), dtype=word)
    s = scales(shape[0] // draw.choice([1, 2, 8]), shape[1] // group, dtype=dtype)
    arguments = normal(rows, shape[1], dtype=dtype), q.T if is_transposed else q, s
    arch = f"--arch={draw.choice(['sm_80', 'sm_89', 'sm_90a'])}"
    knobs = [f"{name}={draw.choice(KNOBS[name])}" for name in draw.sample(sorted(KNOBS), 3)]
    # Knobs are dropped until the rest are legal.
    for kept in reversed(range(len(knobs) + 1)):
        try:
            config = [f"--config={','.join(knobs[:kept])}"] * bool(kept)
            assert Runner(tmp_path)(function, arguments, arch, *config) == [1]
            return
        except RuntimeError as error:
            if not kept or "no configuration with" not in str(error):
                raise
