"""Installs the package from a wheel and from a git URL, and runs its example from each."""

import argparse
import tempfile
from pathlib import Path

from utils.harness.paths import ROOT
from utils.harness.wheels import MAX_WHEEL_BYTES, build_wheel, check, install


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wheel = build_wheel(folder)
        size = wheel.stat().st_size
        print(f"{wheel.name}: {size / 1e6:.1f} MB (limit {MAX_WHEEL_BYTES / 1e6:.0f})", flush=True)
        for kind, requirement in (("wheel", str(wheel)), ("git", f"git+{ROOT.as_uri()}")):
            check(install(requirement, folder / kind))
            print(f"The examples run after an install from {kind}.", flush=True)
    return int(size >= MAX_WHEEL_BYTES)
