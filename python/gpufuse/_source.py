"""What can be compiled: MLIR in memory or in a file, or a JAX function."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _native
from ._program import Program

SourceLike = str | bytes | os.PathLike[str] | Callable[..., Any]
#: DLPack's numbers for device memory and managed memory.
_DLPACK_CUDA = (2, 13)


@dataclass(frozen=True)
class Source:
    mlir: bytes
    name: str
    #: The example arguments' extents, as the `dim` option names them.
    dims: dict[str, int] = field(default_factory=dict)
    wrap: Callable[[_native.Program], Program] = Program


def find_ordinal(examples: tuple[Any, ...]) -> int:
    """The number of the first GPU that holds one of the arrays, or else 0."""
    places = (x.__dlpack_device__() for x in examples if hasattr(x, "__dlpack_device__"))
    return next((ordinal for kind, ordinal in places if kind in _DLPACK_CUDA), 0)


def read_source(source: SourceLike, examples: tuple[Any, ...]) -> Source:
    if callable(source):
        from ._jax import trace

        return trace(source, examples)
    shapes = _native.shapes(examples)
    dims = {f"arg{i}.{d}": n for i, shape in enumerate(shapes) for d, n in enumerate(shape)}
    if isinstance(source, bytes):
        return Source(source, "<bytes>", dims)
    # No function can be written without a brace.
    if isinstance(source, str) and ("{" in source or "\n" in source):
        return Source(source.encode(), "<string>", dims)
    return Source(Path(source).read_bytes(), os.fspath(source), dims)
