"""What a warm one-kernel call costs from C and Python, on a driver that does nothing."""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from utils.harness.paths import BUILD, ROOT

FOLDER = BUILD / "benchmarks" / "call"
ROWS = 2048
ROUNDS = 200
CALLS_A_ROUND = 2000
TARGET_US = 2
#: The benchmark fails beyond these.
LIMIT_US = {"C": 2, "Python": 10, "Module": 10}

Call = Callable[[], object]


def make_cuda_tensor(address: int, shape: tuple[int, ...]) -> Any:
    """A real CUDA tensor over made-up memory, which PyTorch allows with no driver."""
    import torch

    like = torch.empty(shape, dtype=torch.float16, device="meta")
    device = torch.device("cuda:0")
    storage = torch._C._construct_storage_from_data_pointer(address, device, like.nbytes)
    facts = {"nbytes": like.nbytes, "data_ptr": address, "size": shape, "stride": like.stride()}
    facts |= {"dtype": like.dtype, "device": device, "storage_offset": 0}
    return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(facts, storage)


def make_call(program: Any, specs: Sequence[Any]) -> Call:
    x, w, b, y = (
        make_cuda_tensor(i << 32, tuple(n or ROWS for n in spec.shape))
        for i, spec in enumerate(specs, 1)
    )
    return lambda: program(x, w, b, out=y, stream=0)


def list_calls(program: Any) -> dict[str, Call]:
    """The program, the same layer as a PyTorch function, and for scale an op of PyTorch's own."""
    import torch

    import gpufuse

    def dense(x: Any, w: Any, b: Any) -> Any:
        return torch.relu(x @ w + b)

    specs = [*program.arguments, *program.results]
    examples = [torch.empty([n or ROWS for n in spec.shape]).half() for spec in program.arguments]
    shapes = [{0: torch.export.Dim.DYNAMIC}, None, None]
    module = gpufuse.compile(dense, *examples, dynamic_shapes=shapes, arch="sm_90a", device="gpu")
    x, y = torch.ones(1), torch.ones(1)
    return {
        "Python": make_call(program, specs),
        "Module": make_call(module, specs),
        "torch.add": lambda: torch.add(x, x, out=y),
    }


def time_calls(calls: dict[str, Call]) -> dict[str, float]:
    """The calls take turns, so that a busy moment of the machine hits them alike."""
    timers = {name: timeit.Timer(call, timer=time.process_time) for name, call in calls.items()}
    best = dict.fromkeys(timers, math.inf)
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            best[name] = min(best[name], 1e6 * timer.timeit(CALLS_A_ROUND) / CALLS_A_ROUND)
    return best


def time_from_c(program: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "dense.gpf")
        program.save(file)
        return float(subprocess.check_output([FOLDER / "call-overhead", file, str(ROWS)]))


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    sys.path.insert(0, str(BUILD / "python"))
    import gpufuse

    program = gpufuse.compile(ROOT / "benchmarks/call/dense.mlir", arch="sm_90a", device="gpu")
    with mock.patch.dict(os.environ, GPUFUSE_DRIVER=str(FOLDER / "libnull-driver.so")):
        times = {"C": time_from_c(program), **time_calls(list_calls(program))}
    print(f"{program}, {ROWS} rows. Processor time of the best round (measured on CPU).")
    for name, us in times.items():
        target = f" (target {TARGET_US})" if name in LIMIT_US else ""
        print(f"{name:10}{us:6.2f} us a call{target}")
    return int(any(times[name] >= limit for name, limit in LIMIT_US.items()))
