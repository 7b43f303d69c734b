"""Runs the benchmarks that need no GPU.

A benchmark is a module of this package with `def main(argv: list[str]) -> int`.
"""

import argparse
import ast
import importlib
import sys
from pathlib import Path


def find_benchmarks() -> dict[str, str]:
    """The name and summary of each, read with no import, since some import frameworks."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        summary = ast.get_docstring(ast.parse(path.read_text())) or path.stem
        found[path.stem] = summary.splitlines()[0]
    return found


def main() -> int:
    benchmarks = find_benchmarks()
    parser = argparse.ArgumentParser(prog="./dev bench", description="With no name, runs them all.")
    parser.add_argument("--list", action="store_true", help="say what each benchmark measures")
    parser.add_argument("name", nargs="?", choices=benchmarks)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for the named benchmark")
    options = parser.parse_args()
    failed = False
    for name in [options.name] if options.name else benchmarks:
        print(f"{name}: {benchmarks[name]}", flush=True)
        if not options.list:
            failed |= bool(importlib.import_module(f"benchmarks.{name}").main(options.arguments))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
