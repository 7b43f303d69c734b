"""The simulator's own speed and memory, and how many deleted barriers it notices.

The times are this CPU's, for the whole of `gpufuse run` on a compiled program.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from utils.harness.mutants import Program, subjects
from utils.harness.paths import GPUFUSE
from utils.harness.programs import GemmProgram
from utils.harness.runtime import gpufuse
from utils.harness.table import format_table
from utils.harness.tensors import parse_signature

# For the 1024 x 1024 x 1024 GEMM with checks on.
TARGET_SECONDS = 10
TARGET_EXTRA_MB = 500


def measure(size: int, arch: str, checks: bool) -> tuple[float, float, float]:
    """Wall-clock seconds, CPU seconds, and peak megabytes beyond the tensors."""
    mlir = GemmProgram((size,) * 3, activation="gelu").mlir()
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "in.mlir"), Path(folder, "out.gpf")
        source.write_text(mlir)
        gpufuse("compile", source, "-o", binary, "--arch", arch)
        start = time.perf_counter()
        process = subprocess.Popen(
            [GPUFUSE, "run", binary, "--device", "sim"],
            stdout=subprocess.DEVNULL,
            env={**os.environ, "GPUFUSE_SIM_CHECKS": str(int(checks))},
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    tensors = sum(kind.size for side in parse_signature(mlir) for kind in side)
    return seconds, usage.ru_utime + usage.ru_stime, (usage.ru_maxrss * 1024 - tensors) / 1e6


def report_speed(size: int) -> bool:
    rows, met = [], True
    for arch in ("sm_90a", "sm_80"):
        for checks in (True, False):
            seconds, cpu, extra = measure(size, arch, checks)
            rate = 2 * size**3 / cpu / 1e9
            figures = f"{seconds:.1f}", f"{cpu:.1f}", f"{rate:.1f}", f"{extra:.0f}"
            rows.append((arch, "on" if checks else "off", *figures))
            met &= extra <= TARGET_EXTRA_MB and (size != 1024 or seconds <= TARGET_SECONDS)
    print(f"bf16 {size} x {size} x {size} with a bias and GELU")
    header = "Target", "Race checks", "Wall s", "CPU s", "GFLOP/s", "MB beyond the tensors"
    print(format_table(header, rows))
    return met


def report_mutants() -> None:
    outcomes = [
        (mutant.site, program.is_caught(mutant))
        for program in map(Program, subjects())
        for mutant in program.mutants
    ]
    copies = Counter(site for site, _ in outcomes)
    caught = Counter(site for site, is_caught in outcomes if is_caught)
    print(f"{caught.total()} of {copies.total()} deletions are caught,")
    print(f"among them at least one at {len(caught)} of the {len(copies)} sites in the source.")
    for site, count in copies.items():
        if caught[site] < count:
            print(f"  {caught[site]} of {count}{', explained' if site.explained else ''}: {site}")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench simulator", description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="M, N and K")
    parser.add_argument("--mutants", action="store_true", help="delete every barrier in turn")
    options = parser.parse_args(argv)
    if options.mutants:
        report_mutants()
        return 0
    return 0 if report_speed(options.size) else 1
