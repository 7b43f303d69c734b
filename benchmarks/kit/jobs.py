"""Runs jobs in child processes, within time limits, and keeps their results as they come."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]
# Each holds a context on the GPU, and a full-size check takes gigabytes of the host's memory.
MOST_WORKERS = 12
# How long a child that is stuck in the driver is waited for, after it was killed.
GRACE_S = 2


class Skip(Exception):
    """A job cannot run here, through no fault of gpufuse's."""


@dataclass(frozen=True)
class Job:
    """`work` runs in a child process. What it yields is kept even if it then fails."""

    name: str
    limit_s: float
    work: Callable[[], Iterable[Record]]


@dataclass(frozen=True)
class Stage:
    jobs: Sequence[Job]
    # Only jobs that take no timings may share the GPU.
    parallel: bool = False
    is_headline: bool = False


class Results:
    """A folder with results.jsonl, to which parent and children append, and a log for each job.

    A record with a `status` ends an attempt at its job. The others are what jobs yielded.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / "results.jsonl"
        (folder / "logs").mkdir(parents=True, exist_ok=True)
        self._path.touch()

    def append(self, job: str, record: Record) -> None:
        # The leading newline ends a record that a kill cut short.
        with self._path.open("ab", buffering=0) as file:
            file.write(b"\n" + json.dumps({"job": job, **record}).encode())

    def __iter__(self) -> Iterator[Record]:
        for line in self._path.read_text().splitlines():
            with suppress(json.JSONDecodeError):
                yield json.loads(line)

    def outcomes(self) -> dict[str, Record]:
        """How the latest attempt at each job ended."""
        return {record["job"]: record for record in self if "status" in record}

    def log(self, job: str) -> Path:
        return self.folder / "logs" / f"{job.replace('/', '.')}.log"


# The exit status by which a child says that it skipped its job, as Automake has it.
SKIPPED = 77


def run_here(job: Job, results: Results) -> int:
    """The child's side."""
    try:
        for record in job.work():
            results.append(job.name, record)
    except Skip as reason:
        print(reason, file=sys.stderr)
        return SKIPPED
    return 0


class Runner:
    """The parent's side. `command`, followed by a job's name, runs that job.

    No child runs past `deadline`, which is a value of `time.monotonic`.
    """

    def __init__(
        self,
        command: Sequence[str],
        results: Results,
        retry: bool = False,
        deadline: float = math.inf,
    ) -> None:
        self._command, self._results, self._deadline = command, results, deadline
        self._finished = {"ok", "skipped"} if retry else {"ok", "skipped", "failed", "timeout"}
        self._children: set[subprocess.Popen[bytes]] = set()
        self._interrupted = False

    def run_stage(self, stage: Stage) -> None:
        """Runs the unfinished jobs in order. Those that the deadline cuts off stay so."""
        outcomes = self._results.outcomes()
        done = {name for name, outcome in outcomes.items() if outcome["status"] in self._finished}
        pending = [job for job in stage.jobs if job.name not in done]
        workers = min(len(os.sched_getaffinity(0)), MOST_WORKERS) if stage.parallel else 1
        with ThreadPoolExecutor(workers) as pool:
            try:
                list(pool.map(self._run_job, pending))
            except KeyboardInterrupt:
                self._interrupted = True
                for child in list(self._children):
                    _kill(child)
                raise

    def _run_job(self, job: Job) -> None:
        start = time.monotonic()
        limit_s = min(job.limit_s, self._deadline - start)
        if limit_s <= 0 or self._interrupted:
            return
        status = self._run_child(job, limit_s)
        if self._interrupted or (status == "timeout" and limit_s < job.limit_s):
            status = "unfinished"
        outcome = {"status": status, "seconds": round(time.monotonic() - start, 1)}
        if status in ("failed", "skipped"):
            lines = self._results.log(job.name).read_text(errors="replace").strip().splitlines()
            outcome["reason"] = lines[-1][:300] if lines else "the process died"
        self._results.append(job.name, outcome)
        line = f"{status:10} {outcome['seconds']:6} s  {job.name}  {outcome.get('reason', '')}"
        print(line.rstrip(), file=sys.stderr)

    def _run_child(self, job: Job, limit_s: float) -> str:
        with self._results.log(job.name).open("wb") as log:
            child = subprocess.Popen(
                [*self._command, job.name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._children.add(child)
        try:
            return {0: "ok", SKIPPED: "skipped"}.get(child.wait(limit_s), "failed")
        except subprocess.TimeoutExpired:
            return "timeout"
        finally:
            _kill(child)
            self._children.discard(child)


def _kill(child: "subprocess.Popen[bytes]") -> None:
    """Ends the child and all that it started, so that nothing lingers on the GPU."""
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    # A process that is stuck in the driver may never end.
    with suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_S)
