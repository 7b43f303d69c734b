"""Sweeps shapes, layouts and types for a modelled time far above the roofline.

The roofline is the longer of the tensor cores' time and DRAM's, at the datasheet's rates, and a
launch. Every figure is modelled.
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from utils.harness.programs import GemmProgram
from utils.harness.runtime import explain
from utils.harness.table import format_table

LAUNCH_US = 4
BYTES = {"bf16": 2, "e4m3": 1, "f32": 4}
SIZES = (
    (16, 4096, 4096),
    (256, 4096, 4096),
    (4096, 4096, 4096),
    (16384, 128, 1024),
    (128, 128, 65536),
    (16, 50257, 768),
    (4096, 50257, 768),
    (16, 768, 50257),
    (4096, 768, 50257),
    (4095, 4095, 4095),
)


def list_programs() -> Iterator[GemmProgram]:
    for size, element, layouts in itertools.product(SIZES, BYTES, ("rcr", "rrr", "crr")):
        yield GemmProgram(size, (element, element, element.replace("e4m3", "bf16")), layouts)


def measure(program: GemmProgram, gpu: str) -> tuple[float, list[str]]:
    """The modelled time over the roofline, and a row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "gemm.mlir")
        source.write_text(program.mlir())
        plan = explain(source, "--gpu", gpu)
    (m, n, k), (element, _, result) = program.size, program.types
    # An f32 product takes three of TF32, each at half the rate. Ampere widens fp8.
    rate = {"f32": 1 / 6, "e4m3": 1 if plan["arch"] in ("sm_80", "sm_86") else 2}.get(element, 1)
    tensor_us = 2 * m * n * k / (plan["peak_tflops"] * rate * 1e6)
    memory_us = ((m + n) * k * BYTES[element] + m * n * BYTES[result]) / (plan["dram_gbps"] * 1e3)
    ratio = plan["modelled_us"] / (max(tensor_us, memory_us) + LAUNCH_US)
    schedules = [each["config"].split(",")[0].split("=")[1] for each in plan["launches"]]
    cells = [f"{m}x{n}x{k}", element, program.layouts, f"{plan['modelled_us']:.0f}", f"{ratio:.2f}"]
    return ratio, [*cells, ", ".join(schedules)]


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench cliffs", description=__doc__)
    parser.add_argument("--gpu", default="h100")
    parser.add_argument("--above", type=float, default=2, help="list the ratios above this")
    options = parser.parse_args(argv)
    results = sorted((measure(program, options.gpu) for program in list_programs()), reverse=True)
    header = ["M x N x K", "Type", "Layouts", "Modelled us", "Over the roofline", "Launches"]
    print(format_table(header, [row for ratio, row in results if ratio > options.above]))
    print(f"{len(results)} GEMMs, with a median ratio of {results[len(results) // 2][0]:.2f}")
    return 0
