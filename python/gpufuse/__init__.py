"""Fuses elementwise ops and norms into the epilogues of GEMMs on NVIDIA GPUs.

For PyTorch, see `gpufuse.pytorch`. For tuning on many GPUs, see `gpufuse.cluster`.
"""

from ._arrays import Array
from ._compile import CompileWarning, compile, explain, tune
from ._native import Error
from ._native import version as __version__
from ._options import Options
from ._program import Program, TensorSpec, load

__all__ = [
    "Array",
    "CompileWarning",
    "Error",
    "Options",
    "Program",
    "TensorSpec",
    "__version__",
    "compile",
    "explain",
    "load",
    "tune",
]
