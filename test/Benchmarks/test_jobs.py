"""The kit's runner must survive whatever a job does, and lose nothing that was finished."""

import sys
import time
from pathlib import Path

import pytest

from benchmarks.kit.jobs import Job, Results, Runner, Stage
from benchmarks.kit.report import count_problems, write_report

CHILD = """
import os, subprocess, sys, time
from pathlib import Path
from benchmarks.kit.jobs import Job, Results, Skip, run_here

folder, name = Path(sys.argv[1]), sys.argv[2]

def work():
    yield {"started": True}
    if name == "crash":
        os.abort()
    if name == "wrong":
        raise ValueError("the cause")
    if name == "absent":
        raise Skip("no such library")
    if name == "hang":
        grandchild = subprocess.Popen(["sleep", "60"])
        yield {"grandchild": grandchild.pid}
        time.sleep(60)

sys.exit(run_here(Job(name, 0, work), Results(folder)))
"""


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path)


def run(results, limits, deadline_s=120, retry=False):
    jobs = [Job(name, limit, list) for name, limit in limits.items()]
    command = [sys.executable, "-c", CHILD, str(results.folder)]
    Runner(command, results, retry, time.monotonic() + deadline_s).run_stage(Stage(jobs))
    return {name: outcome["status"] for name, outcome in results.outcomes().items()}


def starts(results):
    return [record["job"] for record in results if "started" in record]


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def test_a_bad_job_costs_only_itself(results):
    statuses = run(results, {"crash": 60, "wrong": 60, "absent": 60, "fine": 60})
    assert statuses == {"crash": "failed", "wrong": "failed", "absent": "skipped", "fine": "ok"}
    assert results.outcomes()["wrong"]["reason"] == "ValueError: the cause"
    assert results.outcomes()["absent"]["reason"] == "no such library"
    assert starts(results) == ["crash", "wrong", "absent", "fine"]
    assert count_problems(results) == 2


def test_a_hang_is_ended_with_all_that_it_started(results):
    assert run(results, {"hang": 3}) == {"hang": "timeout"}
    (pid,) = (record["grandchild"] for record in results if "grandchild" in record)
    time.sleep(0.2)
    assert not is_running(pid)


def test_a_second_run_takes_up_what_the_deadline_cut_off(results):
    assert run(results, {"hang": 60, "fine": 60}, deadline_s=0.5) == {"hang": "unfinished"}
    assert count_problems(results) == 0
    assert run(results, {"fine": 60, "hang": 0.5}) == {"fine": "ok", "hang": "timeout"}


def test_only_retry_repeats_a_failure(results):
    for retry in (False, False, True):
        run(results, {"wrong": 60, "fine": 60}, retry=retry)
    assert starts(results) == ["wrong", "fine", "wrong"]


def test_a_torn_record_spoils_no_other(results):
    results.append("first", {"status": "ok"})
    with (results.folder / "results.jsonl").open("a") as file:
        file.write('\n{"job": "torn", "sta')
    results.append("second", {"status": "ok"})
    assert list(results.outcomes()) == ["first", "second"]


def test_the_report_gives_ratios_and_flags_a_different_answer(results):
    def timing(contender, time_us, **more):
        times = {"time_us": time_us, "low_us": time_us, "high_us": time_us, "ratio": time_us / 100}
        results.append(
            "job", {"workload": "w", "contender": contender, "flops": 5e10, **times, **more}
        )

    timing("gpufuse", 100, samples=[[3, 4]], peak_tflops=1000)
    timing("near", 125, samples=[[3, 4.01]])
    timing("far", 50, samples=[[4, 3]])
    timing("broken", 50, samples=[[3, float("nan")]])
    timing("bare", 80)
    text = write_report(results, {"simulate": False, "toy": False, "gpu": "a card"}, ["s/left"])
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    assert ["s", "0", "0", "0", "0", "1"] in rows
    assert ["near", "125.0", "125.0 to 125.0", "1.250", "400", "40.0%", "same"] in rows
    assert [row[-1] for row in rows[-3:]] == ["DIFFERS by 0.28", "DIFFERS by inf", "GEMMs only"]
    assert count_problems(results) == 2
