"""The kit's stages and their jobs, the most valuable first."""

import importlib.util
import subprocess
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.kit import contenders
from benchmarks.kit.jobs import Job, Record, Skip, Stage
from benchmarks.kit.settings import Settings
from benchmarks.kit.workloads import WORKLOAD_LIST, Instance, instantiate
from benchmarks.support.families import FAMILIES, Family
from benchmarks.support.paths import CASES, GPUFUSE, cuda_tool
from benchmarks.support.programs import GemmProgram
from benchmarks.support.runtime import gpufuse

# Together they stay under 20 minutes.
BUDGETS_S = {"check": 200, "libraries": 170, "pytorch": 420, "sweep": 190, "tune": 190}

# As (m, n, k): decoding, prefill, and sizes that leave the last wave ragged.
SWEEP_SIZES = (
    (4096, 4096, 4096),
    (16, 4096, 4096),
    (256, 7168, 4096),
    (8192, 3072, 768),
    (1, 14336, 4096),
    (64, 4096, 14336),
    (1024, 1024, 1024),
    (12608, 1024, 4096),
)
TOY_SWEEP_SIZES = ((136, 144, 128), (16, 144, 512))
SWEEP_TRIALS = 64
TUNED_WORKLOADS = ("gpt3_up_gelu", "llama8b_layer_decode", "bert_base_ffn", "qwen_qk_norm_rope")
TUNE_TRIALS = 12
TOY_TRIALS = 2
SANITIZED_FAMILIES = ("cooperative", "pingpong", "multistage-gelu", "swapped-split-k")


def _run(*command: object) -> None:
    """A failure ends the job, and leaves the command's own message last in the log."""
    print("$", *command, flush=True)
    if status := subprocess.run(list(map(str, command)), check=False).returncode:
        raise SystemExit(1 if status > 0 else f"killed by signal {-status}")


def _check_file(settings: Settings, path: Path, *options: object) -> Sequence[Record]:
    _run(GPUFUSE, "run", path, "--check", *settings.device_options, *options)
    return ()


def _check_workload(settings: Settings, instance: Instance, label: str) -> Sequence[Record]:
    return _check_file(settings, settings.write_program("check", label, instance.mlir))


def _check_family(settings: Settings, family: Family) -> Sequence[Record]:
    programs = {"small": family.program} | ({} if settings.toy else {"large": family.enlarged()})
    for size, program in programs.items():
        path = settings.write_program("check", f"{family.name}-{size}", program.mlir())
        _check_file(settings, path, *family.options)
    return ()


def _sanitize(settings: Settings, family: Family, tool: str) -> Sequence[Record]:
    if settings.simulate:
        raise Skip("compute-sanitizer needs a GPU")
    try:
        sanitizer = cuda_tool("compute-sanitizer")
    except FileNotFoundError as error:
        raise Skip(error) from None
    path = settings.write_program("check", f"{family.name}-{tool}", family.program.mlir())
    command = [GPUFUSE, "run", path, *settings.device_options, *family.options]
    _run(sanitizer, "--tool", tool, "--error-exitcode", 1, *command)
    return ()


def _check_jobs(settings: Settings, capability: int) -> Iterator[Job]:
    families = [family for family in FAMILIES if family.runs_on(capability)]
    for family in families:
        yield Job(f"check/family/{family.name}", 60, partial(_check_family, settings, family))
    for case in sorted(CASES.glob("*.mlir")):
        sizes = ("--dim", "s0=77") if "tensor<?" in case.read_text() else ()
        work = partial(_check_file, settings, case, *sizes, "--fusion", "max")
        yield Job(f"check/case/{case.stem}", 60, work)
    for tool in ("memcheck", "racecheck", "synccheck"):
        for family in families:
            if family.name in SANITIZED_FAMILIES:
                work = partial(_sanitize, settings, family, tool)
                yield Job(f"check/{tool}/{family.name}", 60, work)
    for workload in WORKLOAD_LIST:
        work = partial(
            _check_workload, settings, instantiate(workload, settings.toy), workload.name
        )
        yield Job(f"check/workload/{workload.name}", 90, work)


def _library_jobs(settings: Settings, instance: Instance) -> Iterator[Job]:
    prefix = f"libraries/{instance.workload.name}"
    yield Job(f"{prefix}/gpufuse", 60, partial(contenders.time_gpufuse, settings, instance))
    yield Job(f"{prefix}/cublaslt", 60, partial(contenders.time_cublaslt, settings, instance))
    for kernel in instance.workload.cutlass:
        work = partial(contenders.time_cutlass, settings, instance, kernel)
        yield Job(f"{prefix}/cutlass-{kernel.schedule}", 60, work)


def _time_pytorch(settings: Settings, instance: Instance) -> Iterator[Record]:
    if importlib.util.find_spec("torch") is None:
        raise Skip("this Python has no PyTorch")
    from benchmarks.kit.pytorch import time_pytorch

    return time_pytorch(settings, instance)


def _sweep(settings: Settings, size: tuple[int, int, int], name: str) -> Sequence[Record]:
    source = settings.write_program("sweep", name, GemmProgram(size).mlir())
    _run(
        GPUFUSE,
        "tune",
        source,
        *settings.measuring_options,
        "--explore",
        "--record",
        source.with_suffix(".csv"),
        "--trials",
        TOY_TRIALS if settings.toy else SWEEP_TRIALS,
    )
    return ()


def _tune_and_profile(settings: Settings, instance: Instance) -> Iterator[Record]:
    source = settings.write_program("tune", instance.workload.name, instance.mlir)
    cache = ("--cache", source.with_name("tuned.sqlite"))
    options = (source, *settings.measuring_options, *cache)
    _run(GPUFUSE, "tune", *options, "--trials", TOY_TRIALS if settings.toy else TUNE_TRIALS)
    yield from contenders.time_gpufuse(settings, instance, "gpufuse tuned", cache)
    suffixes = {"--html": ".html", "--trace": ".trace.json", "--prometheus": ".prom"}
    files = [part for flag, end in suffixes.items() for part in (flag, source.with_suffix(end))]
    source.with_suffix(".profile.json").write_text(gpufuse("profile", *options, "--json", *files))


def list_stages(settings: Settings, capability: int) -> list[Stage]:
    instances = {work.name: instantiate(work, settings.toy) for work in WORKLOAD_LIST}
    sizes = {"x".join(map(str, s)): s for s in (TOY_SWEEP_SIZES if settings.toy else SWEEP_SIZES)}
    jobs = {
        "check": list(_check_jobs(settings, capability)),
        "libraries": [job for each in instances.values() for job in _library_jobs(settings, each)],
        "pytorch": [
            Job(f"pytorch/{name}", 180, partial(_time_pytorch, settings, instance))
            for name, instance in instances.items()
        ],
        "sweep": [
            Job(f"sweep/{name}", 90, partial(_sweep, settings, size, name))
            for name, size in sizes.items()
        ],
        "tune": [
            Job(f"tune/{name}", 120, partial(_tune_and_profile, settings, instances[name]))
            for name in TUNED_WORKLOADS
        ],
    }
    return [Stage(name, BUDGETS_S[name], jobs[name], parallel=name == "check") for name in jobs]
