"""Tuning on a local Ray instance, with two pretend GPUs."""

import fcntl
import itertools
import json
import os
import signal
import subprocess
import tempfile

import pytest

import gpufuse
from gpufuse import cluster
from utils.harness.paths import BUILD, GPUFUSE, ROOT

PROBLEMS = [(m, n, 1024) for m in (256, 1024, 4096) for n in (512, 2048)]


@pytest.fixture(scope="module", autouse=True)
def local_ray():
    """Listens on loopback only, and contacts nothing else."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("PYTHONPATH", str(BUILD / "python"))
        import ray

        # Even with the dashboard and usage statistics off, this server asks the clouds' metadata
        # services where it is running. Tasks do not need it.
        patch.setattr(
            "ray._private.node.Node.start_api_server",
            lambda node, **_: setattr(node, "_webui_url", ""),
        )
        ray.init(
            address="local",
            num_cpus=3,
            num_gpus=2,
            include_dashboard=False,
            object_store_memory=100 << 20,
            _temp_dir=folder,
        )
        yield
        ray.shutdown()


@pytest.fixture
def sweep(tmp_path):
    """Synthetic times. The best tile is 128 x 128, at m * n / 16384 microseconds."""
    lines = ["gpu,dtype,m,n,k,tile_m,tile_n,tile_k,stages,warps,time_us"]
    for (m, n, k), tile_m, tile_n in itertools.product(PROBLEMS, (64, 128), (64, 128)):
        lines.append(f"H100,bf16,{m},{n},{k},{tile_m},{tile_n},64,3,4,{m * n / tile_m / tile_n}")
    path = tmp_path / "sweep.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


def export(cache):
    return json.loads(subprocess.check_output([GPUFUSE, "cache", "export", cache]))["entries"]


def test_a_killed_worker_loses_nothing(sweep, tmp_path, monkeypatch):
    work = cluster._work

    def work_or_die(job, *arguments):
        with open(tmp_path / f"gpu{os.environ['CUDA_VISIBLE_DEVICES']}", "w") as gpu:
            try:
                fcntl.flock(gpu, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                (tmp_path / "shared").touch()
            results = work(job, *arguments)
        if "1/4" in job.name and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return results

    monkeypatch.setattr(cluster, "_work", work_or_die)
    reports = cluster.tune(cluster.replay(sweep, shards=4), tmp_path / "all.db", trials=4)

    assert (tmp_path / "killed").exists()
    assert not (tmp_path / "shared").exists()
    found = [(p["m"], p["n"], p["time_us"]) for report in reports for p in report["problems"]]
    assert sorted(found) == [(m, n, m * n / 16384) for m, n, _ in PROBLEMS]
    assert len(export(tmp_path / "all.db")) == len(PROBLEMS)


def test_a_bad_job_costs_only_itself(tmp_path):
    dense, cache = ROOT / "examples/c/dense.mlir", tmp_path / "all.db"
    jobs = [cluster.job("func.func @f() { bad }", device="sim")]
    jobs += [cluster.job(dense, dim={"s0": rows}, device="sim") for rows in (8, 4096)]
    with pytest.raises(gpufuse.Error, match=r"1 of the jobs failed:\n<string>.*'bad'"):
        cluster.tune(jobs, cache, retries=1)
    for rows in (8, 4096):
        gpufuse.explain(dense, dim={"s0": rows}, cache=cache, fail_on_miss=True)

    entries = export(cache)
    cluster.tune(jobs[1:], cache)
    assert export(cache) == entries
