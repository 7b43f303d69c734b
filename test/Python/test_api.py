"""gpufuse.compile, load, explain and tune, on arrays of several kinds."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpufuse
from utils.harness.dlpack import FLOAT32, UINT8, DeviceArray
from utils.harness.paths import BUILD, ROOT
from utils.harness.simulator import Simulator

DENSE = ROOT / "examples/c/dense.mlir"


def draw(rows):
    rng = np.random.default_rng(rows)
    return [rng.integers(-3, 4, s).astype(np.float32) for s in [(rows, 64), (64, 32), (32,)]]


def reference(x, w, b):
    return np.maximum(x @ w + b, 0)


@pytest.fixture(scope="module")
def dense():
    return gpufuse.compile(DENSE, arch="sm_90a", device="sim")


def test_signature(dense):
    assert dense.arguments[0] == gpufuse.TensorSpec("float32", (None, 64))
    assert repr(dense).endswith("(f32[s0, 64], f32[64, 32], f32[32]) -> (f32[s0, 32])>")
    assert dense.result_shapes(*draw(7)) == [(7, 32)]


@pytest.mark.parametrize("rows", [0, 1, 17, 129, 1025])
def test_one_program_serves_every_bucket(dense, rows):
    result = dense(*draw(rows))
    assert isinstance(result, np.ndarray)
    np.testing.assert_array_equal(result, reference(*draw(rows)), strict=True)


def test_strided_host_arrays(dense):
    x, w, b = draw(10)
    arguments = x[::-2], np.asfortranarray(w), np.broadcast_to(b[:1], 32)
    whole = np.full((5, 64), -1, np.float32)
    dense(*arguments, out=whole[:, 1::2])
    np.testing.assert_array_equal(whole[:, 1::2], reference(*arguments))
    assert (whole[:, ::2] == -1).all()


def test_device_arrays_stream_and_workspace(dense):
    card = Simulator()
    arrays = draw(6)
    x, w, b = (
        DeviceArray(card.upload(bytes(4 * skip) + a.tobytes()) + 4 * skip, a.shape, FLOAT32)
        for a, skip in zip(arrays, (1, 0, 0), strict=True)
    )
    y = DeviceArray(card.allocate(6 * 32 * 4), (6, 32), FLOAT32)
    size = dense.workspace_bytes(x, w, b, out=y)
    assert size >= arrays[0].nbytes
    workspace = DeviceArray(card.allocate(size), (size,), UINT8)

    replay = card.capture(lambda: dense(x, w, b, out=y, workspace=workspace, stream=card.stream))
    assert x.stream == card.stream
    replay()
    assert card.download(y.address, 6 * 32 * 4) == reference(*arrays).tobytes()

    dense(x, w, b, out=y)
    assert x.stream == 1
    with pytest.raises(TypeError, match="pass out="):
        dense(x, w, b)
    with pytest.raises(ValueError, match="tensors' device"):
        dense(x, w, b, out=y, workspace=np.empty(size, np.uint8))


def test_threads(dense):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: dense(*draw(rows)), range(8)))
    for rows, result in enumerate(results):
        np.testing.assert_array_equal(result, reference(*draw(rows)))


def test_bad_calls(dense):
    x, w, b = draw(3)
    with pytest.raises(gpufuse.Error, match=r"argument 1.*f32\[32, 64\]"):
        dense(x, w.T, b)
    with pytest.raises(gpufuse.Error, match=r"argument 0.*f64"):
        dense(x.astype(np.float64), w, b)
    with pytest.raises(gpufuse.Error, match="3 arguments"):
        dense(x, w)
    with pytest.raises(TypeError, match="expected a DLPack array, got list"):
        dense(x, w, list(b))
    with pytest.raises(ValueError, match="read-only"):
        dense(x, w, b, out=np.broadcast_to(b, (3, 32)))


def test_save_and_load(dense, tmp_path):
    dense.save(tmp_path / "dense.gpf")
    assert (tmp_path / "dense.gpf").read_bytes() == bytes(dense)
    loaded = gpufuse.load(tmp_path / "dense.gpf", device="sim")
    np.testing.assert_array_equal(loaded(*draw(2)), reference(*draw(2)))
    with pytest.raises(gpufuse.Error, match=r"damaged|truncated"):
        gpufuse.load(bytes(dense)[:-9])


def test_bad_sources_and_options():
    with pytest.raises(gpufuse.Error, match="<string>:1:18"):
        gpufuse.compile("func.func @f() { bad }")
    with pytest.raises(FileNotFoundError):
        gpufuse.compile("missing.mlir")
    with pytest.raises(TypeError, match="unknown option 'fussion'"):
        gpufuse.compile(DENSE, fussion="max")
    with pytest.raises(ValueError, match="device must be"):
        gpufuse.compile(DENSE, device="cuda")


def test_explain_plans_for_the_examples():
    def launches(*examples, **options):
        return gpufuse.explain(DENSE, *examples, json=True, **options)["launches"]

    assert [launch["contractions"] for launch in launches()] == [1]
    assert [launch["contractions"] for launch in launches(fusion="none")] == [1, 0]
    assert launches(*draw(3)) == launches(dim={"s0": 3}) != launches(dim={"s0": 100_000})
    assert launches()[0]["kernel"] in gpufuse.explain(DENSE.read_text())


def test_tune_fills_a_cache_and_leaves_the_examples_alone(tmp_path):
    examples = draw(5)
    cache = tmp_path / "tuned.db"
    program = gpufuse.tune(DENSE, *examples, cache=cache, device="sim")
    np.testing.assert_array_equal(program(*examples), reference(*draw(5)))

    again = gpufuse.compile(DENSE, *examples, cache=cache, fail_on_miss=True)
    assert bytes(again) == bytes(program)
    with pytest.warns(gpufuse.CompileWarning):
        gpufuse.explain(DENSE, *examples, cache=cache, numerics="strict")


def test_importing_loads_no_framework():
    script = "import gpufuse, sys; assert not {'numpy', 'torch', 'jax', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=BUILD / "python", check=True)


def test_overlapping_host_results_are_refused(dense):
    rows = np.lib.stride_tricks.as_strided(np.empty(32, np.float32), (5, 32), (0, 4))
    with pytest.raises(gpufuse.Error, match="result 0 has strides that make its elements overlap"):
        dense(*draw(5), out=rows)


def test_the_simulator_becomes_the_card_of_each_program(dense):
    ampere = gpufuse.compile(DENSE, arch="sm_80", device="sim")
    for program in (ampere, dense, ampere, dense):
        np.testing.assert_array_equal(program(*draw(3)), reference(*draw(3)))


def test_ctrl_c_ends_a_simulation_and_leaves_the_program_usable(dense):
    arguments, out = draw(1 << 20), np.full((1 << 20, 32), -1, np.float32)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            dense(*arguments, out=out)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert (out == -1).all(), "it ran to its end"
    np.testing.assert_array_equal(dense(*draw(3)), reference(*draw(3)))


def test_a_long_concatenation_is_joined_in_groups():
    part, whole = "tensor<1x8xf32>", "tensor<192x8xf32>"
    names = [f"%a{i}" for i in range(192)]
    source = f"""func.func @f({", ".join(f"{name}: {part}" for name in names)}) -> {whole} {{
      %r = tensor.concat dim(0) {", ".join(names)} : ({", ".join([part] * 192)}) -> {whole}
      return %r : {whole}
    }}"""
    assert len(gpufuse.explain(source, json=True)["launches"]) == 4
    parts = [np.full((1, 8), i, np.float32) for i in range(192)]
    np.testing.assert_array_equal(gpufuse.compile(source, device="sim")(*parts), np.vstack(parts))
