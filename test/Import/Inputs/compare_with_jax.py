"""Exports functions from JAX, runs each with `gpufuse run` and compares the results with JAX's."""

import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import load_file, save_file

random = np.random.default_rng(0)


def draw(*shape):
    return random.standard_normal(shape, dtype=np.float32)


def compare(function, arguments, source):
    Path("export.mlir").write_bytes(source)
    save_file({f"arg{i}": value for i, value in enumerate(arguments)}, "in")
    command = "gpufuse run export.mlir --device sim --check --inputs in --outputs out"
    subprocess.run(command.split(), check=True)
    results = load_file("out")
    for i, expected in enumerate(jax.tree.leaves(jax.jit(function)(*arguments))):
        np.testing.assert_allclose(results[f"result{i}"], expected, rtol=1e-5, atol=1e-5)


def move(x, rows, updates, pixels):
    return (
        x.at[rows[:3]].set(updates[:3]),
        x.at[rows].add(updates),
        x.at[rows, rows].max(updates[:, 0]),
        jax.lax.dynamic_update_slice(x, updates, (rows[0], 0)),
        jnp.pad(x[rows], ((1, 2), (0, 3))),
        pixels / 255.0,
    )


def classify(x, weight):
    logits = jax.nn.gelu(x.reshape(-1, 16) @ weight, approximate=False)
    return jax.nn.softmax(logits.reshape(x.shape[0], -1, 2, 10))


# Text, with a repeated row, a column out of bounds and unsigned bytes.
rows = np.array([3, 0, 11, 3], np.int32)
arguments = (draw(12, 9), rows, draw(4, 9), np.array([7, 200], np.uint8))
compare(move, arguments, jax.jit(move).lower(*arguments).as_text().encode())

# A portable artifact with a symbolic batch.
x, weight = draw(3, 5, 16), draw(16, 20)
symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 5, 16"), x.dtype)
artifact = jax.export.export(jax.jit(classify))(symbolic, weight).mlir_module_serialized
compare(classify, (x, weight), artifact)
