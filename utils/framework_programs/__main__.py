"""Checks generated PyTorch and JAX programs on the simulator, against the framework in float64."""

import argparse
import functools
import sys
import time
from collections.abc import Callable

from .frameworks import Framework, Jax, PyTorch
from .generator import Program, generate
from .judge import find_faults

FRAMEWORKS: dict[str, Callable[[Program, str], Framework]] = {
    "pytorch": PyTorch,
    "inductor": functools.partial(PyTorch, inductor=True),
    "jax": Jax,
}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m utils.framework_programs", description=__doc__)
    parser.add_argument("framework", choices=FRAMEWORKS, help="pytorch runs the rest eagerly")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many programs")
    parser.add_argument("--seconds", type=float, help="start no program after this long")
    options = parser.parse_args(argv)

    start, programs, failures = time.monotonic(), 0, 0
    for seed in range(options.first, options.first + options.count):
        if options.seconds and time.monotonic() - start > options.seconds:
            break
        program = generate(seed)
        try:
            faults = list(find_faults(program, FRAMEWORKS[options.framework]))
        except RuntimeError as error:
            faults = [str(error)]
        programs += 1
        if faults:
            failures += 1
            print(f"FAILED: seed {seed}", program, *faults, sep="\n", flush=True)
    print(f"{programs} programs from seed {options.first}, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
