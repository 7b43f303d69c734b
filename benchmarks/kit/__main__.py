"""Checks gpufuse's answers on this machine's GPU, and times it against the libraries.

Results are written as they come, and packed into FOLDER.tar.gz at the end. To finish what a
deadline or an interrupt left undone, run the same command again, or elsewhere with --resume.
"""

import argparse
import dataclasses
import fnmatch
import json
import math
import os
import platform
import signal
import sys
import time
from ctypes import c_int
from pathlib import Path

from benchmarks.kit import archive
from benchmarks.kit.jobs import GRACE_S, Record, Results, Runner, Stage, run_here
from benchmarks.kit.report import count_problems, write_report
from benchmarks.kit.settings import Settings
from benchmarks.kit.stages import list_stages
from utils.harness.binding import CallError
from utils.harness.driver import CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
from utils.harness.paths import find_cuda_library

# What it takes to end the last child, and to write the report and the archive.
WIND_DOWN_S = GRACE_S + 1


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="JOB",
        help="'headline', a kind of job, or a pattern such as 'libraries/gpt3*' (default: all)",
    )
    parser.add_argument(
        "--out", type=Path, default="results", metavar="FOLDER", help="default: %(default)s"
    )
    parser.add_argument(
        "--deadline", type=float, default=math.inf, metavar="SECONDS", help="end within this time"
    )
    parser.add_argument("--resume", type=Path, metavar="ARCHIVE", help="start from these results")
    parser.add_argument("--list", action="store_true", help="name the jobs, and run none")
    parser.add_argument("--retry", action="store_true", help="repeat jobs that failed or timed out")
    parser.add_argument("--toy", action="store_true", help="use tiny sizes")
    parser.add_argument(
        "--simulate",
        action="store_true",
        help="use the simulator and PyTorch's CPU back end, at tiny sizes",
    )
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.deadline > WIND_DOWN_S:
        parser.error(f"--deadline must be more than {WIND_DOWN_S} seconds")
    return options


def describe_machine(settings: Settings) -> Record:
    try:
        driver = settings.open_driver()
    except (OSError, CallError) as error:
        sys.exit(f"error: no usable GPU ({error}). --simulate tries the kit without one.")
    version = driver.create("cuDriverGetVersion", kind=c_int)
    if version < 13000:
        sys.exit(f"error: the driver supports CUDA {version // 1000}. CUDA 13 needs driver 580.")
    machine = {
        "gpu": driver.name,
        "capability": driver.capability,
        "sms": driver.sm_count,
        "l2_bytes": driver.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
        "driver_cuda": version,
        "python": platform.python_version(),
        "toy": settings.toy,
        "simulate": settings.simulate,
    }
    # The jobs get the GPU to themselves.
    driver.close()
    return machine


def resume(settings: Settings, path: Path) -> None:
    if (settings.folder / "results.jsonl").exists():
        sys.exit(f"error: {settings.folder} holds results already. Give another --out.")
    try:
        archive.unpack(path, settings.folder)
    except ValueError as error:
        sys.exit(f"error: {error}")


def claim_folder(settings: Settings, machine: Record) -> None:
    """Refuses to mix results of different cards or sizes."""
    path = settings.path("machine.json")
    if path.exists():
        earlier = json.loads(path.read_text())
        if any(earlier[key] != machine[key] for key in ("gpu", "toy", "simulate")):
            sys.exit(f"error: {settings.folder} holds a different kind of run. Give another --out.")
    path.write_text(json.dumps(machine, indent=1))


def share_cuda_libraries() -> None:
    """The tools know where toolkits are, but not where this Python keeps its packages."""
    nvrtc = find_cuda_library("libnvrtc.so.13")
    if nvrtc is not None:
        os.environ["CUDA_HOME"] = str(nvrtc.parent.parent)


def select(stages: list[Stage], patterns: list[str]) -> list[Stage]:
    names = [job.name for stage in stages for job in stage.jobs]
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        matches = fnmatch.filter(names, pattern) + fnmatch.filter(names, f"{pattern}/*")
        if pattern == "headline":
            matches = [job.name for stage in stages if stage.is_headline for job in stage.jobs]
        if not matches:
            sys.exit(f"error: no job matches '{pattern}'. --list names them.")
        chosen.update(matches)
    return [
        dataclasses.replace(stage, jobs=[job for job in stage.jobs if job.name in chosen])
        for stage in stages
    ]


def run_child(settings: Settings, name: str) -> int:
    capability = json.loads(settings.path("machine.json").read_text())["capability"]
    jobs = {job.name: job for stage in list_stages(settings, capability) for job in stage.jobs}
    return run_here(jobs[name], Results(settings.folder))


def main() -> int:
    start, options = time.monotonic(), parse_options()
    settings = Settings(options.out.resolve(), options.toy or options.simulate, options.simulate)
    if options.child:
        return run_child(settings, options.child)
    machine = describe_machine(settings)
    stages = select(list_stages(settings, machine["capability"]), options.patterns)
    names = [job.name for stage in stages for job in stage.jobs]
    if options.list:
        print(*names, sep="\n")
        return 0

    if options.resume:
        resume(settings, options.resume)
    claim_folder(settings, machine)
    share_cuda_libraries()
    flags = [f"--{flag}" for flag in ("toy", "simulate") if getattr(options, flag)]
    child = [
        sys.executable,
        "-m",
        "benchmarks.kit",
        "--out",
        str(settings.folder),
        *flags,
        "--child",
    ]
    results = Results(settings.folder)
    runner = Runner(child, results, options.retry, start + options.deadline - WIND_DOWN_S)
    # Children have their own process groups, so only we can end them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        for stage in stages:
            runner.run_stage(stage)
            write_report(results, machine, names)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        return 1
    finally:
        print(write_report(results, machine, names))
        print(f"The results are in {archive.pack(settings.folder)}.", file=sys.stderr)
    return 1 if count_problems(results) else 0


if __name__ == "__main__":
    sys.exit(main())
