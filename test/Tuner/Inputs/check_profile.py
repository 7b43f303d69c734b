"""Checks that a profile's JSON, trace, page and metrics agree: check_profile.py SOURCE."""

import json
import math
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

source = sys.argv[1]
profile = json.loads(Path("p.json").read_text())
plans = [profile, profile["unfused"]]
for plan in plans:
    assert plan["source"] == source
    for row in [plan["total"], *plan["launches"]]:
        assert math.isclose(sum(row["parts_us"].values()), row["time_us"]), row
        assert math.isclose(row["flops_per_s"], 1e6 * row["flops"] / row["time_us"])
        for share in ("mfu", "mfu_at_clock", "tensor_activity", "sm_activity", "occupancy"):
            assert 0 <= row[share] <= 1, (share, row)
assert profile["total"]["flops"] == 2 * 100 * 72 * 64

slices = [e for e in json.loads(Path("p.trace").read_text())["traceEvents"] if e["ph"] == "X"]
assert [e["name"] for e in slices] == [r["kernel"] for plan in plans for r in plan["launches"]]

page = Path("p.html").read_text()
assert not re.search(r"<script|<link|src=|href=|nan|inf\b", page)
charts = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page, re.DOTALL)]
assert [chart.get("aria-label") for chart in charts] == ["Timeline", "Roofline"]
assert len(charts[1].findall("circle")) == 2

samples = [line for line in Path("p.prom").read_text().splitlines() if not line.startswith("#")]
series = dict(line.rsplit(" ", 1) for line in samples)
assert len(series) == len(samples)
labels = f'program="linear",gpu="h100",plan="fused",source="{source}"'
seconds = float(series[f"gpufuse_program_time_seconds{{{labels}}}"])
assert math.isclose(seconds, 1e-6 * profile["total"]["time_us"], rel_tol=1e-6)

for name in ("p.json", "p.trace", "p.html", "p.prom"):
    assert "measured" not in Path(name).read_text(), name
