"""The cost model against what an H100 measured: the sweeps in benchmarks/measured."""

import re
import subprocess

from utils.harness.paths import BUILD, ROOT


def test_the_model_predicts_and_chooses_well():
    sweeps = sorted((ROOT / "benchmarks/measured/nvidia-h100-80gb-hbm3").glob("*.csv"))
    report = subprocess.check_output([BUILD / "bin/gpufuse-fit-sweeps", *sweeps], text=True)
    assert "of 15 kernels" in report
    (figures,) = re.findall(r"held out: off by (\S+)% at the median, and chooses (\S+)x", report)
    error, loss = map(float, figures)
    assert error < 7 and loss < 1.1
