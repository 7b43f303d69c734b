"""The tuner's search with and without counters, on synthetic devices."""

import subprocess

from utils.harness.paths import BUILD


def main(argv: list[str]) -> int:
    return subprocess.run([BUILD / "bin" / "gpufuse-counter-gain", *argv], check=False).returncode
