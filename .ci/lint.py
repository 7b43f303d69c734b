"""Runs the linters on the checkout, skipping what is known to be clean.

A clean result is remembered under a digest of all that decides it: the tool's
version, its configuration, the file, and the project headers that the file
includes. No digest holds the checkout's path, so checkouts share results.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PYTHON_TOOLS = Path(sys.executable).parent
CXX_SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h"}
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@dataclass(frozen=True)
class Check:
    """One run of one tool. `inputs` and `flags` decide its result."""

    command: Sequence[str | Path]
    inputs: Sequence[Path]
    flags: str = ""

    def digest(self) -> str:
        state = hashlib.sha256(tool_version(self.command[0]) + self.flags.encode())
        for path in self.inputs:
            state.update(f"\0{path.relative_to(ROOT)}\0".encode())
            state.update(hashlib.sha256(path.read_bytes()).digest())
        return state.hexdigest()


@functools.cache
def tool_version(tool: str | Path) -> bytes:
    text = subprocess.run([tool, "--version"], capture_output=True, check=True).stdout
    return Path(tool).name.encode() + b" ".join(re.findall(rb"\d+\.\d+[.\d]*", text))


def project_files() -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return sorted({ROOT / name for name in names if (ROOT / name).is_file()})


def included_files(source: Path, folders: Sequence[Path]) -> list[Path]:
    """The source and every file of the checkout that it may include."""
    found, pending = {source}, [source]
    while pending:
        path = pending.pop()
        for name in INCLUDE.findall(path.read_bytes()):
            for folder in (path.parent, *folders):
                header = Path(os.path.normpath(folder / name.decode()))
                if header not in found and header.is_relative_to(ROOT) and header.is_file():
                    found.add(header)
                    pending.append(header)
    return sorted(found)


def tidy_checks(files: Iterable[Path]) -> Iterator[Check]:
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    for source in files:
        if command := commands.get(source):
            folders = [Path(name) for name in re.findall(r" (?:-I|-isystem )(\S+)", command)]
            configs = [p / ".clang-tidy" for p in source.parents if p.is_relative_to(ROOT)]
            yield Check(
                ["clang-tidy-22", "--quiet", "-p", BUILD, source],
                [*filter(Path.exists, configs), *included_files(source, folders)],
                command.replace(str(ROOT), ""),
            )


def mypy_checks(files: Sequence[Path], cache: Path) -> Iterator[Check]:
    """One run for each top-level folder. Tests need not be typed."""

    def is_typed(path: Path) -> bool:
        parts = path.relative_to(ROOT).parts
        return path.suffix in {".py", ".pyi"} and not {"test", "tests"} & set(parts)

    def top_folder(path: Path) -> str:
        return path.relative_to(ROOT).parts[0]

    typed = list(filter(is_typed, project_files()))
    for folder in sorted({top_folder(path) for path in files if is_typed(path)}):
        # A stub stands in for the module beside it.
        sources = [p for p in typed if top_folder(p) == folder]
        sources = [p for p in sources if p.suffix == ".pyi" or p.with_suffix(".pyi") not in typed]
        importable = [p for p in typed if top_folder(p) in (folder, "python", "utils")]
        yield Check(
            [PYTHON_TOOLS / "mypy", "--cache-dir", cache / "mypy" / folder, *sources],
            [ROOT / "mypy.ini", ROOT / "requirements/test.txt", *importable],
            folder,
        )


def is_shell_script(path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(rb"#!.*\b(ba)?sh\b", file.readline(80)) is not None


def all_checks(files: Sequence[Path], cache: Path) -> Iterator[Check]:
    for path in files:
        if path.suffix in CXX_SUFFIXES:
            command = ["clang-format-22", "--dry-run", "--Werror", str(path)]
            yield Check(command, [ROOT / ".clang-format", path])
        elif path.suffix in {".py", ".pyi"}:
            for mode in (["check"], ["format", "--diff"]):
                command = [str(PYTHON_TOOLS / "ruff"), *mode, "--quiet", "--no-cache", str(path)]
                yield Check(command, [ROOT / "ruff.toml", path], mode[0])
        elif is_shell_script(path):
            yield Check(["shellcheck", path], [path])
    yield from mypy_checks(files, cache)
    yield from tidy_checks(files)


def run(check: Check, stamp: Path) -> bool:
    result = subprocess.run(check.command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout + result.stderr, flush=True)
        return False
    # An edit made while the tool ran was not checked.
    if check.digest() == stamp.name:
        stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where clean results are kept")
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders (default: all)")
    options = parser.parse_args()

    paths = [path.resolve() for path in options.paths] or [ROOT]
    for path in paths:
        if not (path.exists() and path.is_relative_to(ROOT)):
            parser.error(f"{path} is not in the checkout")
    files = [file for file in project_files() if any(map(file.is_relative_to, paths))]

    stamps = options.cache / "clean"
    stamps.mkdir(parents=True, exist_ok=True)
    checks = [(check, stamps / check.digest()) for check in all_checks(files, options.cache)]
    pending = [(check, stamp) for check, stamp in checks if not stamp.exists()]
    jobs = int(os.environ.get("GPUFUSE_LINT_JOBS", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        failures = list(pool.map(lambda job: run(*job), pending)).count(False)
    print(f"lint: {len(checks)} checks, {len(checks) - len(pending)} unchanged, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
