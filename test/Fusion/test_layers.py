"""Whole layers from JAX to the simulator: launches, answers, traffic and roundings."""

import json
import subprocess

import jax
import ml_dtypes
import numpy as np
import pytest
from layers import LAYERS, bf16, rms_norm, rope_halves
from safetensors.numpy import load_file, save_file

from utils.harness.paths import GPUFUSE
from utils.harness.runtime import gpufuse
from utils.harness.stablehlo import lower


@pytest.fixture
def run(tmp_path):
    """Runs a function on the simulator, and returns its launches."""

    def run(function, arguments, *flags):
        model, report = tmp_path / "model.mlir", tmp_path / "report.json"
        model.write_text(lower(jax.jit(function).lower(*arguments).as_text()))
        command = [GPUFUSE, "run", model, "--device", "sim", "--report", report, *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        return json.loads(report.read_text())["launches"]

    return run


@pytest.mark.parametrize("name", LAYERS)
def test_is_right_in_the_fewest_launches(run, name):
    layer = LAYERS[name]
    launches = run(layer.function, layer.arguments, "--fusion", "max", "--check")
    assert len(launches) == layer.launches


def test_rope_fuses_under_a_symbolic_batch(tmp_path):
    def function(x, w, cos, sin):
        return rope_halves((x @ w).reshape(x.shape[0], 2, 64), cos[:, None], sin[:, None])

    (rows,) = jax.export.symbolic_shape("rows")
    shapes = (rows, 32), (32, 128), (rows, 32), (rows, 32)
    exported = jax.export.export(jax.jit(function))(
        *(jax.ShapeDtypeStruct(s, bf16) for s in shapes)
    )
    model = tmp_path / "model.mlir"
    model.write_text(lower(exported.mlir_module()))
    output = gpufuse("run", model, "--device=sim", "--dim=s0=19", "--fusion=max", "--check")
    assert "ran 1 launch " in output


def test_llama_moves_only_what_its_gemms_must(run):
    layer = LAYERS["llama"]
    launches = run(layer.function, layer.arguments)
    assert [launch["contractions"] for launch in launches] == [1, 2, 1, 3]
    rows, hidden, inner = 40, 256, 384
    weights = sum(weight.size for weight in layer.arguments[5:])
    operands = rows * (3 * hidden + inner)
    results = rows * (hidden + inner + hidden + 2 * hidden)
    residuals = 2 * rows * hidden
    moved = sum(
        launch["simulated"][traffic]["distinct_bytes"]
        for launch in launches
        for traffic in ("global_loads", "global_stores")
    )
    assert moved <= 1.1 * 2 * (weights + operands + results + residuals)


@pytest.mark.parametrize(
    "name", ["cross_entropy_one_hot", "cross_entropy_gather", "greedy_decoding"]
)
def test_the_logits_are_never_stored(run, name):
    layer = LAYERS[name]
    launches = run(layer.function, layer.arguments)
    written = sum(launch["simulated"]["global_stores"]["requested_bytes"] for launch in launches)
    assert written < layer.arguments[0].shape[0] * 5003 * 4 / 10


@pytest.fixture
def run_in_both_modes(run, tmp_path):
    """Returns the result under default and under strict numerics."""

    def run_in_both_modes(function, *arguments):
        arguments = [np.asarray(argument, ml_dtypes.bfloat16) for argument in arguments]
        inputs, outputs = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
        save_file({f"arg{i}": argument for i, argument in enumerate(arguments)}, inputs)
        for mode in ("default", "strict"):
            flags = "--inputs", inputs, "--outputs", outputs, "--numerics", mode, "--fusion", "max"
            run(function, arguments, *flags)
            yield load_file(outputs)["result0"].astype(np.float32)

    return run_in_both_modes


def test_strict_rounds_the_product(run_in_both_modes):
    # 256 + 1 is no bf16.
    default, strict = run_in_both_modes(lambda x, w: x @ w - 256, [[256, 1]], np.ones((2, 8)))
    assert (default == 1).all()
    assert (strict == 0).all()


def test_strict_rounds_between_ops(run_in_both_modes):
    default, strict = run_in_both_modes(lambda x, y: x + y - x, [256] * 8, [1] * 8)
    assert (default == 1).all()
    assert (strict == 0).all()


def test_both_modes_keep_explicit_casts(run_in_both_modes):
    def function(x, y):
        return (x.astype(np.float32) + y).astype(bf16) - x

    for result in run_in_both_modes(function, [256] * 8, [1] * 8):
        assert (result == 0).all()


def test_strict_keeps_the_scale_before_the_gemm(run_in_both_modes):
    def function(x, gamma, w):
        return rms_norm(x, gamma) @ w

    # The GEMM takes x[0] - x[1], which the rounding of the scaled row changes.
    x, w = np.zeros((1, 16)), np.zeros((16, 8))
    x[0, :3], w[0], w[1] = (101, 100, 37), 1, -1
    default, strict = run_in_both_modes(function, x, np.ones(16), w)
    scale = 1 / np.sqrt(np.mean(x**2) + 1e-5)
    rounded = (x * scale).astype(ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_allclose(default, scale, rtol=2**-8)
    assert (strict == rounded[0, 0] - rounded[0, 1]).all()
    assert not np.allclose(default, strict, rtol=2**-6)
