"""Generated code changes only together with kGeneratorVersion."""

import hashlib
import json
import re
from pathlib import Path

from utils.harness.families import FAMILIES
from utils.harness.paths import CASES, ROOT
from utils.harness.runtime import gpufuse

DIGESTS = Path(__file__).with_name("generators.json")
ROWS = "schedule=rows,tile_m=4,tile_n=256,warps=4,split_k=1"
TILE = "schedule=cooperative,tile_m=128,tile_n=128,tile_k=64,stages=3,warps=8,raster=1,split_k=1"
#: Their kernels cover the epilogue's ops, and those with no GEMM.
LAYERS = ("bias_gelu", "qk_norm_rope", "gelu_backward_bias_grad", "no_gemm", "cross_entropy")


def strip(source):
    """Without its comments, its layout and the hash in its name."""
    return re.sub(r"//.*|gpufuse_\w+|\s+", "", source)


def test_the_version_names_the_code(tmp_path):
    jobs = [
        (CASES / f"{name}.mlir", "--arch=sm_90a", "--config", TILE, "--config", ROWS)
        for name in LAYERS
    ]
    for family in FAMILIES:
        source = tmp_path / f"{family.name}.mlir"
        source.write_text(family.program.mlir())
        jobs.append((source, "--arch", family.arch, *family.options))
    for job in jobs:
        gpufuse("compile", *job, "--fusion=max", "-o", tmp_path / "a.gpf", "--save-temps", tmp_path)
    files = [*tmp_path.glob("*.cu"), *(ROOT / "lib").rglob("*.cuh")]
    code = "\n".join(sorted(strip(file.read_text()) for file in files))
    digest = hashlib.sha256(code.encode()).hexdigest()[:16]

    header = (ROOT / "include/gpufuse/TuningCache/Entry.h").read_text()
    (version,) = re.findall(r'kGeneratorVersion = "(\d+)"', header)
    assert json.loads(DIGESTS.read_text()).get(version) == digest, (
        f"Generated code has changed. If version {version} is released, raise kGeneratorVersion. "
        f'Then give the version the digest "{digest}" in {DIGESTS.name}.'
    )
