"""GEMMs whose operands or results are poorly aligned, lie the slow way, or are hard to sum."""

import numpy as np
import pytest
from kernel_harness import run

from utils.harness.families import F32, FP8
from utils.harness.programs import GemmProgram

AWKWARD = {
    "odd-depth": GemmProgram((70, 72, 333)),
    "odd-sides": GemmProgram((141, 301, 136), layouts="crr"),
    "batched": GemmProgram((40, 37, 77), layouts="rrr", batch=3),
    "fp8-across": GemmProgram((80, 96, 272), FP8, "rrr"),
    "fp8-odd": GemmProgram((75, 301, 403), ("e4m3",) * 3, "crr"),
}


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", AWKWARD)
def test_in_place_and_copied(name, arch):
    program = AWKWARD[name]
    m, _, k = program.size
    decision = f"operand layout of M {m * max(program.batch, 1)} and K {k}"
    in_place = "--config=tile_m=64,tile_n=128", f"--choice={decision}=in place"
    (alone,) = run(program.mlir(), None, "--arch", arch, *in_place).launches
    assert "multistage" in alone["config"]
    *copies, gemm = run(
        program.mlir(), None, "--arch", arch, f"--choice={decision}=copied"
    ).launches
    assert copies
    assert ("multistage" in gemm["config"]) == (arch == "sm_80")


@pytest.mark.parametrize("tile_n", [96, 128])
@pytest.mark.parametrize("columns", [301, 302])
def test_rows_of_an_odd_pitch_leave_in_vectors(columns, tile_n):
    program = GemmProgram((136, columns, 64)).mlir()
    (gemm,) = run(program, None, "--arch=sm_90a", f"--config=swap=0,tile_n={tile_n}").launches
    counts = gemm["simulated"]
    assert counts["global_stores"]["requested_bytes"] == 136 * columns * 2
    # With one element for each lane, an instruction would store 32.
    assert 136 * columns / counts["instructions"]["global_memory"] > 40


@pytest.mark.parametrize("arch", ["sm_89", "sm_90a"])
def test_fast_accumulation_is_less_exact_and_checked_so(arch):
    program = GemmProgram((64, 64, 4096), ("e4m3", "e4m3", "f32")).mlir()
    options = ("--arch", arch, "--config=split_k=1")
    promoted, fast = (
        run(program, None, *options, *flag).results[0] for flag in ([], ["--fast-accum"])
    )
    assert 0 < np.abs(fast - promoted).max() < 0.02 * np.abs(promoted).max()


def test_the_largest_f32_times_one_stays_finite():
    largest = np.finfo(np.float32).max
    a = np.diag(np.float32([largest, -largest, np.nextafter(largest, 0), 3e38] * 4))
    program = GemmProgram((16, 16, 16), F32).mlir()
    (result,) = run(program, [a, np.eye(16, dtype=np.float32), np.zeros(16, np.float32)]).results
    np.testing.assert_allclose(result, a, rtol=2**-21)
