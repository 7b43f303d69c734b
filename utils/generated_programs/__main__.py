"""Checks generated programs against the reference, and shrinks those that fail."""

import argparse
import shlex
import sys
import tempfile
import time
from pathlib import Path

from .generator import generate
from .graph import Graph
from .printer import print_graph
from .runner import EVERY_MODE, ROTATION, Failure, Mode, check
from .shrink import shrink


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m utils.generated_programs", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many programs")
    parser.add_argument("--seconds", type=float, help="start no program after this long")
    parser.add_argument(
        "--every-mode",
        action="store_true",
        help="run each program under each fusion mode and main loop, and not under one in turn",
    )
    parser.add_argument(
        "--tool",
        type=shlex.split,
        default="build/bin/gpufuse run --check --device sim",
        help="the command that checks a program (default: %(default)s)",
    )
    parser.add_argument("--shrink", type=int, default=60, help="runs to spend on each failure")
    parser.add_argument(
        "--failures", type=Path, default=Path("build/failures"), help="where they are kept"
    )
    parser.add_argument("--print", action="store_true", help="print the programs and run nothing")
    return parser.parse_args()


def report(
    graph: Graph, mode: Mode, failure: Failure, options: argparse.Namespace, scratch: Path
) -> None:
    """Shrinks the graph, keeps it under the name of `scratch`, and prints how to run it."""

    def fails(candidate: Graph) -> bool:
        again = check(candidate, mode, options.tool, scratch)
        return again is not None and again.kind() == failure.kind()

    graph = shrink(graph, fails, options.shrink)
    options.failures.mkdir(parents=True, exist_ok=True)
    kept = check(graph, mode, options.tool, options.failures / scratch.name) or failure
    print(f"FAILED with status {kept.status}: {shlex.join(kept.command)}")
    print(kept.output[:2000], flush=True)


def main() -> int:
    options = parse_arguments()
    seeds = range(options.first, options.first + options.count)
    if options.print:
        print("// -----\n".join(print_graph(generate(seed)) for seed in seeds), end="")
        return 0

    start = time.monotonic()
    programs = runs = failures = unjudged = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            if options.seconds and time.monotonic() - start > options.seconds:
                break
            graph = generate(seed)
            programs += 1
            for mode in EVERY_MODE if options.every_mode else [ROTATION[seed % len(ROTATION)]]:
                runs += 1
                scratch = Path(folder, f"seed{seed}")
                failure = check(graph, mode, options.tool, scratch)
                if failure and failure.is_inconclusive:
                    unjudged += 1
                elif failure:
                    failures += 1
                    report(graph, mode, failure, options, scratch)
                    break
    print(f"{programs} programs from seed {options.first}, {runs} runs, {failures} failed")
    print(f"{unjudged} runs were inconclusive")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
