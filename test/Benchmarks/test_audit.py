"""A sample of `./dev bench audit`, and what the machine code of the main loops must look like."""

import dataclasses
import functools

import pytest

from benchmarks import audit
from utils.harness.programs import GemmProgram

PROGRAMS = audit.list_programs()


@functools.cache
def audit_of(name):
    return audit.audit_program(name, *PROGRAMS[name])


@pytest.mark.parametrize(
    "name",
    [
        "llama8b_layer_decode sm_90a",
        "qwen_qk_norm_rope sm_90a",
        "fp8_up_gelu sm_90a",
        "square_4096_relu sm_80",
        "pingpong",
        "norm-in-cluster",
        "column-sums",
        "odd-out",
        "multistage-f32",
    ],
)
def test_the_model_agrees_with_the_machine_code(name):
    assert [fault for each in audit_of(name) for fault in each.faults] == []


def test_the_audit_can_fail():
    (right,) = audit_of("multistage-f32")
    demand = right.launch["demand"] | {"epilogue_instructions": [right.epilogue_instructions / 2]}
    launch = right.launch | {"modelled_us": right.launch["modelled_us"] / 2, "demand": demand}
    assert len(list(dataclasses.replace(right, launch=launch).faults)) == 2


def test_a_residual_is_loaded_ahead():
    program = GemmProgram((4096, 4096, 4096), residual=True).mlir()
    options = ["--arch=sm_90a", "--config=schedule=cooperative,tile_m=128,tile_n=256,stages=4"]
    (kernel,) = audit.audit_program("residual", program, options)
    assert kernel.load_rounds <= 3
