"""Where the checkout, its build tree and the outside tools are."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUFUSE_BUILD_DIR", ROOT / "build"))
GPUFUSE = BUILD / "bin" / "gpufuse"
SIMULATOR = BUILD / "lib" / "libgpufuse-sim.so"
CASES = ROOT / "benchmarks" / "cases"
WORKLOADS = ROOT / "benchmarks" / "workloads"
INSTRUMENTS = ROOT / "tuner" / "Measurement" / "Instruments.ptx"
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))


def cache_folder(name: str) -> Path:
    """A folder that outlives the checkout, beside the environment that `./dev` makes."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(base, "gpufuse-dev", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cuda_roots() -> list[Path]:
    """Toolkits, then NVIDIA's PyPI packages."""
    named = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    packages = [Path(folder, "nvidia", "cu13") for folder in sys.path]
    roots: list[str | Path] = [*filter(None, named), "/usr/local/cuda", *packages]
    return [Path(root) for root in roots if Path(root).is_dir()]


def find_cuda_file(*names: str) -> Path | None:
    """The first of these paths, relative to a CUDA root, that exists."""
    paths = (root / name for root in cuda_roots() for name in names)
    return next(filter(Path.exists, paths), None)


def find_cuda_library(name: str) -> Path | None:
    return find_cuda_file(f"lib64/{name}", f"lib/{name}")


def cuda_tool(name: str) -> Path:
    tool = find_cuda_file(f"bin/{name}") or shutil.which(name)
    if tool is None:
        raise FileNotFoundError(f"{name} is not in CUDA_HOME, this Python's packages or PATH")
    return Path(tool)
