"""Builds the package, installs it outside the checkout, and runs its examples there."""

import os
import re
import subprocess
import sys
from pathlib import Path

from utils.harness.paths import ROOT, SITE_PACKAGES

MAX_WHEEL_BYTES = 40_000_000
UV = Path(sys.executable).with_name("uv")
#: What a manylinux system has.
SYSTEM_LIBRARY = re.compile(r"(linux-vdso|ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so)")


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Runs with no hint of where the checkout is."""
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "GPUFUSE_BUILD_DIR", "VIRTUAL_ENV")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    environment.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
    done = subprocess.run(command, cwd=cwd, env=environment, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout


def find_outside_libraries(tree: Path) -> set[str]:
    """What the binaries under `tree` load from elsewhere, beyond the C and C++ libraries."""
    binaries = [*tree.glob("bin/*"), *tree.glob("lib/*.so"), *tree.glob("*.so")]
    lines = {line.strip() for binary in binaries for line in run("ldd", binary).splitlines()}
    return {line for line in lines if str(tree) not in line and not SYSTEM_LIBRARY.search(line)}


def build_wheel(folder: Path) -> Path:
    """Builds in build-wheel/, which shares the compiler cache of build/."""
    run(UV, "build", "--wheel", "--no-build-isolation", "-p", sys.executable, "-o", folder, ROOT)
    return next(folder.glob("*.whl"))


def install(requirement: str | Path, folder: Path) -> Path:
    """Makes an environment with the package, NumPy and NVIDIA's NVRTC package."""
    environment = folder / "venv"
    run(UV, "venv", "-p", sys.executable, environment)
    run(UV, "pip", "install", "--no-cache", "-p", environment, requirement)
    packages = next(environment.glob("lib/*/site-packages"))
    for name in ("numpy", "numpy.libs", "nvidia"):
        (packages / name).symlink_to(SITE_PACKAGES / name)
    return environment


def check(environment: Path) -> None:
    package = next(environment.glob("lib/*/site-packages/gpufuse"))
    if outside := find_outside_libraries(package):
        raise RuntimeError(f"the package needs {outside}")
    readme = (ROOT / "README.md").read_text()
    examples = [(ROOT / "examples/python/quickstart.py").read_text()]
    examples += [e for e in re.findall(r"```python\n(.*?)```", readme, re.S) if "torch" not in e]
    for example in examples:
        run(environment / "bin/python", "-c", example, cwd=environment)
    dense = ROOT / "examples/c/dense.mlir"
    run(environment / "bin/gpufuse", "run", dense, "--dim=s0=3", "--check", cwd=environment)
    run(environment / "bin/gpufuse-opt", dense, "--gpufuse-pipeline", cwd=environment)
