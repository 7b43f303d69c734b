"""The compiler's own lowering of StableHLO, run in this process."""

import runpy
from collections.abc import Callable

from utils.harness.paths import ROOT

lower: Callable[[str], str] = runpy.run_path(str(ROOT / "lib/Import/lower_stablehlo.py"))["lower"]
