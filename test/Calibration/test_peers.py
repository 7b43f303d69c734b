"""Kernels that others run on real GPUs must be right on the simulator, with no finding."""

import pytest
from peer_cases import CASES, run_case


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", CASES)
def test_peer_is_right(name, seed):
    assert run_case(name, seed), "the simulator recorded no synchronisation or copy"
