"""Kernels that others run on real GPUs must be right on the simulator, with no finding."""

import pytest
from peer_cases import CASES, UNFENCED_GEMMS, run_case, run_triton_gemm

from utils.harness.binding import CallError


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", CASES)
def test_peer_is_right(name, seed):
    assert run_case(name, seed), "the simulator recorded no synchronisation or copy"


@pytest.mark.parametrize("name", UNFENCED_GEMMS)
def test_the_isa_is_stricter_than_the_hardware(name):
    """GPUs forgive this missing fence, but the ISA asks for it, and so does the simulator."""
    with pytest.raises(CallError, match=r"missing proxy fence: .* wgmma.* by cp\.async"):
        run_triton_gemm(UNFENCED_GEMMS[name], seed=0)
    run_triton_gemm(UNFENCED_GEMMS[name], seed=0, race_checks=False)
