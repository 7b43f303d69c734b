"""From the kit's archive to the docs' table and the model's constants. The times are made up."""

import json
import re
import shutil

import pytest

from benchmarks import gpu_results
from benchmarks.kit import archive
from benchmarks.kit.jobs import Results
from utils.harness.paths import ROOT
from utils.harness.programs import GemmProgram
from utils.harness.runtime import explain


@pytest.fixture
def root(tmp_path):
    for path in (gpu_results.PAGE, gpu_results.CONSTANTS):
        (tmp_path / path).parent.mkdir(parents=True)
        shutil.copyfile(ROOT / path, tmp_path / path)
    return tmp_path


def take_in(root, results, toy=False):
    (results.folder / "machine.json").write_text(json.dumps({"gpu": "Some H100", "toy": toy}))
    return gpu_results.main([str(archive.pack(results.folder)), "--root", str(root)])


def record(results, workload, time_us):
    for contender, ratio in (("gpufuse", 1), ("peer", 1.25)):
        figures = {"flops": 1e9, "time_us": time_us * ratio, "ratio": ratio}
        results.append("job", {"workload": workload, "contender": contender, **figures})


def test_a_later_archive_replaces_only_what_it_timed(root):
    first, second = Results(root / "first"), Results(root / "second")
    record(first, "kept", 10)
    record(first, "replaced", 10)
    record(second, "replaced", 20)
    assert take_in(root, first) == take_in(root, second) == 0
    lines = (root / gpu_results.PAGE).read_text().replace(" ", "").splitlines()
    assert "|`kept`|10|100|1.25|" in lines and "|`replaced`|20|50|1.25|" in lines


def test_a_rehearsal_is_no_measurement(root):
    assert take_in(root, Results(root / "toy"), toy=True) == 1
    assert not (root / gpu_results.MEASURED).exists()


def test_the_refit_learns_what_the_published_constants_miss(root):
    """On this card a cluster costs 20 us more than the model thinks."""
    results = Results(root / "results")
    (results.folder / "sweep").mkdir()
    for rows in range(4096, 4096 + 12 * 256, 256):
        source = results.folder / "sweep" / f"{rows}.mlir"
        source.write_text(GemmProgram((rows, 4096, 1024)).mlir())
        text = (
            "gpu,dtype,m,n,k,schedule,tile_m,tile_n,tile_k,stages,warps,staged,cluster_m,time_us\n"
        )
        for cluster in (1, 2):
            knobs = (
                f"tile_m=128,tile_n=256,stages=4,staged=1,raster=1,cluster_m={cluster},cluster_n=1"
            )
            (launch,) = explain(source, "--gpu=h100", "--config", knobs)["launches"]
            time_us = launch["modelled_us"] + 20 * (cluster - 1)
            text += f"h100,bf16,{rows},4096,1024,cooperative,128,256,64,4,8,1,{cluster},{time_us}\n"
        source.with_suffix(".csv").write_text(text)

    assert take_in(root, results) == 0
    constants = (root / gpu_results.CONSTANTS).read_text()
    assert "24 timings of 12 kernels" in constants
    published, refitted = map(float, re.findall(r"chooses (\S+)x the best", constants))
    assert published > 1.05 and refitted == 1 and '{"h100",' in constants
