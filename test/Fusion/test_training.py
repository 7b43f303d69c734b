"""Training steps from JAX's autograd to the simulator: launches, answers and workspace."""

import json
import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import nn
from layers import bf16, f16, f32, layer_norm, rms_norm
from safetensors.numpy import load_file, save_file

from utils.harness.paths import CASES, GPUFUSE
from utils.harness.runtime import explain, gpufuse
from utils.harness.stablehlo import lower

ROWS, WIDE, INNER = 24, 2304, 48


def draw(*shape, dtype=bf16, scale=None, mean=0.0):
    rng = np.random.default_rng(sum(shape) + draw.calls)
    draw.calls += 1
    return jnp.asarray(mean + rng.normal(size=shape) * (scale or shape[0] ** -0.5), dtype)


@pytest.fixture
def write(tmp_path):
    """Lowers a function, and returns the start of a command line for it."""
    draw.calls = 0

    def write(function, *arguments):
        model, inputs = tmp_path / "model.mlir", tmp_path / "inputs.safetensors"
        lowered = jax.jit(function, keep_unused=True).lower(*arguments)
        model.write_text(lower(lowered.as_text()))
        save_file({f"arg{i}": np.asarray(x) for i, x in enumerate(arguments)}, inputs)
        return model, f"--inputs={inputs}"

    return write


@pytest.fixture
def run(write, tmp_path):
    """Checks a function against the float64 reference. Gives the GEMMs of each launch."""

    def run(function, *arguments, flags=()):
        report = tmp_path / "report.json"
        flags = ["--device=sim", "--fusion=max", "--check", f"--report={report}", *flags]
        gpufuse("run", *write(function, *arguments), *flags)
        return [launch["contractions"] for launch in json.loads(report.read_text())["launches"]]

    return run


def step(function):
    """Takes the result's gradient first, and returns the result and all gradients."""

    def run(seed, *arguments):
        result, pull_back = jax.vjp(function, *arguments)
        return result, *pull_back(seed)

    return run


@pytest.mark.parametrize("arch", ["sm_90a", "sm_80"])
@pytest.mark.parametrize(("name", "launches"), [("llama_step", 15), ("cross_entropy_step", 5)])
def test_cases(name, launches, arch):
    options = [CASES / f"training/{name}.mlir", f"--arch={arch}", "--fusion=max"]
    assert len(explain(*options)["launches"]) <= launches
    assert "match the float64 reference" in gpufuse("run", *options, "--device=sim", "--check")


SUMS = {
    "lora": (lambda x, w, t, b, r: r + x @ w + 2 * (t @ b), [2]),
    "difference": (lambda x, w, t, b, r: 0.5 * (x @ w) - (r + t @ b) / 4, [2]),
    "transposed": (lambda x, w, t, b, r: x @ w + (b.T @ t.T).T, [2]),
    "term-used-twice": (lambda x, w, t, b, r: (lambda y: y + t @ b + nn.relu(y))(x @ w), [1, 1]),
    "term-returned": (lambda x, w, t, b, r: (lambda y: (y + t @ b, y))(x @ w), [1, 1]),
}


@pytest.mark.parametrize("dtype", [bf16, f16, f32])
@pytest.mark.parametrize("name", SUMS)
def test_sums_of_gemms(run, name, dtype):
    function, launches = SUMS[name]
    shapes = (40, 72), (72, 56), (40, 16), (16, 56), (40, 56)
    assert run(function, *(draw(*shape, dtype=dtype) for shape in shapes)) == launches


def test_strict_numerics_round_each_gemm_of_a_sum(run):
    arguments = [draw(*shape) for shape in ((40, 72), (72, 56), (40, 16), (16, 56), (40, 56))]
    assert run(SUMS["lora"][0], *arguments, flags=["--numerics=strict"]) == [1, 1]


def test_gemms_share_their_right_operand(run):
    def function(a, b, c, x):
        return a.T @ x, b.T @ x, (c.T @ x).astype(f32)

    assert run(function, draw(72, 136), draw(72, 24), draw(72, 40), draw(72, 56)) == [3]


def test_a_constant_factor_leaves_the_operand(run):
    assert run(lambda x, w: (2 * x) @ (w / 8), draw(40, 72), draw(72, 56)) == [1]


def test_casts_of_weights_share_a_launch(run):
    def function(x, a, b, c):
        return nn.relu(nn.relu(x @ a.astype(bf16)) @ b.astype(bf16)) @ c.astype(bf16)

    weights = [draw(*shape, dtype=f32) for shape in ((72, 56), (56, 136), (136, 24))]
    assert run(function, draw(40, 72), *weights) == [0, 1, 1, 1]


def normed_mlp(norm, activation=nn.gelu):
    def function(x, gamma, beta, up, bias, down):
        return activation(norm(x, gamma, beta) @ up + bias) @ down

    return step(function)


def draw_mlp(dtype=bf16, x=None, bias=None):
    x = draw(ROWS, WIDE, dtype=dtype, scale=1) if x is None else x
    gamma, beta = (draw(WIDE, dtype=dtype, scale=0.2, mean=mean) for mean in (1, 0))
    bias = draw(INNER, dtype=dtype, scale=1) if bias is None else bias
    up, down = draw(WIDE, INNER, dtype=dtype), draw(INNER, 32, dtype=dtype)
    return draw(ROWS, 32, dtype=dtype, scale=1), x, gamma, beta, up, bias, down


NORMS = {"rms": lambda x, gamma, beta: rms_norm(x, gamma), "layer": layer_norm}


@pytest.mark.parametrize("dtype", [bf16, f32])
@pytest.mark.parametrize("norm", NORMS)
def test_a_gemm_finishes_the_gradient_of_a_wide_norm(write, norm, dtype):
    model, inputs = write(normed_mlp(NORMS[norm]), *draw_mlp(dtype))
    flags = ["--fusion=max", "--choice", f"row term of {ROWS}x{WIDE}=before the GEMM"]
    assert "warning" not in gpufuse("run", model, inputs, "--device=sim", "--check", *flags)
    launches = explain(model, *flags)["launches"]
    last = max(i for i, k in enumerate(launches) if (k["rows"], k["columns"]) == (ROWS, [WIDE]))
    assert launches[last]["contractions"] == 1


@pytest.mark.parametrize("scale", [1e-20, 1e-3, 1e15])
def test_the_row_term_holds_at_any_scale(run, scale):
    x = draw(ROWS, WIDE, scale=scale).at[3].set(0)
    bias = draw(INNER, scale=1).at[::5].set(-100)
    # GELU's own gradient is ill-conditioned this far out, and would leave nothing to judge.
    function = normed_mlp(NORMS["rms"], nn.leaky_relu)
    assert 0 < len(run(function, *draw_mlp(x=x, bias=bias))) < 10


def test_f16_keeps_its_row_term(write):
    model, _ = write(normed_mlp(NORMS["rms"]), *draw_mlp(f16))
    assert "row term" not in gpufuse("explain", model)


def test_an_activation_saves_only_its_input(write):
    mlp = step(lambda x, up, down: nn.silu(x @ up) @ down)
    model, _ = write(mlp, draw(40, 32), draw(40, 32), draw(32, 136), draw(136, 32))
    assert explain(model, "--fusion=max")["launches"][0]["bytes_written"] == 2 * 2 * 40 * 136


def test_one_pass_sums_groups_and_columns(run):
    def function(heads, scale, w):
        keys = heads.reshape(200, 2, 4, 32).sum(2).reshape(200, 64) * scale
        return keys @ w, keys.astype(f32).sum(0)

    assert run(function, draw(200, 256), draw(200, 64), draw(64, 40)) == [0, 0, 1]


def test_no_kernel_finishes_its_own_partials(run):
    def function(x):
        return x * x.max(0), jnp.exp(x - x.max(1, keepdims=True))

    assert run(function, draw(70, 8, scale=1)) == [0, 0]


def language_loss(smoothing):
    def function(x, w, labels):
        logs = nn.log_softmax((x @ w.T).astype(f32))
        picked = jnp.sum(nn.one_hot(labels, len(w)) * logs, -1)
        return -jnp.mean((1 - smoothing) * picked + smoothing * logs.mean(-1))

    return function


def draw_head():
    return draw(600, 32, scale=1), draw(2600, 32, scale=0.2), jnp.arange(600) * 4


@pytest.mark.parametrize("offset", [0, -1e9, 1e30])
def test_a_smoothed_loss_stores_no_logits(write, offset):
    def function(x, w, shift):
        return nn.log_softmax((x @ w.T).astype(f32) + shift).mean(-1)

    model, inputs = write(function, *draw_head()[:2], jnp.zeros((600, 1)).at[::2].set(offset))
    assert explain(model)["launches"][0]["bytes_written"] == 0
    output = model.with_name("outputs.safetensors")
    gpufuse("run", model, inputs, "--device=sim", f"--outputs={output}")
    draw.calls = 0
    expected = jax.jit(function)(*draw_head()[:2], jnp.zeros((600, 1)).at[::2].set(offset))
    np.testing.assert_allclose(load_file(output)["result0"], expected, rtol=5e-3)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_a_loss_works_in_pieces(write, smoothing, tmp_path):
    model, inputs = write(jax.value_and_grad(language_loss(smoothing), (0, 1)), *draw_head())
    assert explain(model)["workspace_bytes"] > 4 << 20
    assert explain(model, "--max-workspace=1MiB")["workspace_bytes"] <= 1 << 20
    gpufuse("run", model, inputs, "--device=sim", "--check", "--max-workspace=1MiB")

    fused = tmp_path / "fused.mlir"
    pipeline = "--gpufuse-pipeline=arch=sm_90a max-workspace=1MiB"
    subprocess.run([GPUFUSE.with_name("gpufuse-opt"), model, pipeline, "-o", fused], check=True)
    assert "gpufuse.join" in fused.read_text()
    gpufuse("run", fused, inputs, "--device=sim", "--check")


def test_an_mlp_works_in_pieces(run):
    arguments = draw(520, 32, scale=1), draw(32, 1030), draw(1030, 24)
    flags = ["--max-workspace=600K"]
    assert len(run(lambda x, up, down: nn.gelu(x @ up) @ down, *arguments, flags=flags)) > 2


def test_too_little_workspace_names_the_least(write):
    model, _ = write(jax.value_and_grad(language_loss(0), (0, 1)), *draw_head())

    def refuse(limit):
        command = [GPUFUSE, "explain", model, f"--max-workspace={limit}"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 1
        return result.stderr

    least = int(re.search(r"the least that would do is (\d+)", refuse(0))[1])
    assert explain(model, f"--max-workspace={least}")["workspace_bytes"] == least
    assert f"is {least}" in refuse(least - 1)
    assert "not a whole number of bytes" in refuse("1.5GB")
