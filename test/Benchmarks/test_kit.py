"""Packs the kit, unpacks it elsewhere, and runs every stage with no GPU."""

import json
import os
import re
import subprocess
import sys
import tarfile

import pytest

from benchmarks.kit.jobs import Results
from benchmarks.kit.stages import BUDGETS_S
from benchmarks.peers.cutlass import PINGPONG_GELU_TANH
from benchmarks.support.families import FAMILIES
from benchmarks.support.paths import cache_folder
from benchmarks.support.runtime import explain

# Each kind of job, once. Other tests cover the remaining families and workloads.
JOBS = [
    "check/family/cooperative",
    "check/case/dynamic_rows",
    "check/memcheck/cooperative",
    "check/workload/llama8b_swiglu",
    "libraries/gpt3_up_gelu",
    "sweep/16x*",
    "tune/gpt3_up_gelu",
]


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("far away")
    archive = folder / "kit.tar.gz"
    # Calibration builds this CUTLASS kernel too. The others differ only in template arguments.
    options = ["-o", archive, "--cutlass", PINGPONG_GELU_TANH.name]
    subprocess.run([sys.executable, "-m", "benchmarks.kit.pack", *options], check=True)
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder / "gpufuse-kit"


def run(kit, *arguments, python=None):
    """Unless given another Python, the kit gets one with only the standard library."""
    if python is None:
        bare = kit.parent / "bare"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
        python = bare / "bin" / "python"
    kept = ("PATH", "HOME", "XDG_CACHE_HOME", "CUDA_HOME", "GPUFUSE_CACHE_DIR")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    environment |= {"PYTHON": str(python), "TORCHINDUCTOR_CACHE_DIR": str(cache_folder("inductor"))}
    command = [kit / "run", *arguments]
    return subprocess.run(command, cwd=kit.parent, env=environment, capture_output=True, text=True)


def test_budgets_keep_their_promise():
    assert max(BUDGETS_S.values()) < 8 * 60 and sum(BUDGETS_S.values()) < 20 * 60


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_family_is_legal_at_the_size_that_only_a_gpu_runs(family, tmp_path):
    source = tmp_path / "large.mlir"
    source.write_text(family.enlarged().mlir())
    launches = explain(source, "--gpu", "h100", *family.options)["launches"]
    assert any(family.config.split(",")[0] in launch["config"] for launch in launches)


def test_binaries_need_only_the_kit_and_the_c_library(kit):
    for binary in (
        kit / "build/bin/gpufuse",
        *kit.glob("build/lib/*.so"),
        *kit.glob("cutlass/*/*.so"),
    ):
        listing = subprocess.check_output(["ldd", binary], text=True)
        for name, path in re.findall(r"(\S+) => (.*?)(?: \(0x\w+\))?$", listing, re.MULTILINE):
            is_basic = re.match(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so", name)
            assert is_basic or path.startswith(str(kit)), f"{binary} needs {path}"


def test_the_tool_does_not_ask_for_glibc_2_36(kit):
    assert b"GLIBC_2.36" not in (kit / "build/bin/gpufuse").read_bytes()


def test_every_stage_runs(kit):
    first = run(kit, "--simulate", *JOBS)
    assert first.returncode == 0, first.stderr
    second = run(kit, "--simulate", *JOBS, "pytorch/gpt3_up_gelu", python=sys.executable)
    assert second.returncode == 0, second.stderr
    assert re.findall(r" s  (\S+)", second.stderr) == ["pytorch/gpt3_up_gelu"], "it did not resume"

    folder = kit.parent / "results"
    outcomes = Results(folder).outcomes()
    passed = {job.split("/")[0] for job, outcome in outcomes.items() if outcome["status"] == "ok"}
    assert passed == set(BUDGETS_S)
    assert {job for job, outcome in outcomes.items() if outcome["status"] != "ok"} == {
        "check/memcheck/cooperative",
        "libraries/gpt3_up_gelu/cublaslt",
        "libraries/gpt3_up_gelu/cutlass-cooperative",
    }
    report = (folder / "report.md").read_text()
    assert "No GPU ran this" in report
    for contender in ("CUTLASS pingpong", "PyTorch eager", "torch.compile", "gpufuse tuned"):
        assert re.search(rf"^\| {contender} .*\| same +\|$", report, re.MULTILINE), report
    (sweep,) = folder.glob("sweep/*.csv")
    replay = [kit / "build/bin/gpufuse", "tune", "--replay", sweep, "--trials", "2", "--json"]
    assert json.loads(subprocess.check_output(replay))["problems"][0]["m"] == 16
    assert json.loads((folder / "tune/gpt3_up_gelu.profile.json").read_text())
    assert (folder / "tune/gpt3_up_gelu.html").stat().st_size > 0


def test_a_missing_pytorch_is_a_skip(kit):
    result = run(kit, "--simulate", "--out", "no-torch", "pytorch/gpt3*")
    assert result.returncode == 0 and "this Python has no PyTorch" in result.stdout


def test_a_mistyped_job_is_refused(kit):
    result = run(kit, "--simulate", "librarys")
    assert result.returncode == 1 and "no job matches 'librarys'" in result.stderr
