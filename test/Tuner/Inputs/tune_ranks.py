"""Tunes a program from two processes at once: tune_ranks.py PROGRAM."""

import json
import subprocess
import sys

command = ["gpufuse", "tune", sys.argv[1], "--rehearse", "--trials=3", "--cache=shared.db"]
ranks = [
    subprocess.Popen(
        [*command, f"--ordinal={rank}", "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    for rank in range(2)
]
reports, logs = zip(*(rank.communicate() for rank in ranks), strict=True)
assert [rank.returncode for rank in ranks] == [0, 0], logs

first, second = ([result["choice"] for result in json.loads(r)["plans"]] for r in reports)
assert first and first == second, (first, second)
# The fused GEMM, and the two kernels of the unfused plan.
assert sum(log.count(", trial 1/3") for log in logs) == 3, logs
