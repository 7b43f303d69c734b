"""A compiled program."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _native
from ._arrays import DTYPE_NAMES, Allocator, Array, find_allocator

#: What runs a program. "auto" is a GPU if there is one, else the simulator.
Device = Literal["auto", "gpu", "sim"]


def get_driver(device: Device) -> _native.Driver:
    if device not in _native.Driver.__members__:
        raise ValueError(f"device must be 'auto', 'gpu' or 'sim', not {device!r}")
    return _native.Driver[device]


@dataclass(frozen=True)
class TensorSpec:
    """The type of an argument or a result. A dynamic extent is None."""

    dtype: str
    shape: tuple[int | None, ...]
    _text: str = field(default="", repr=False, compare=False)
    #: What the source calls it, or empty.
    name: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._text or repr(self)


def _to_spec(code: int, bits: int, shape: tuple[int, ...], text: str, name: str) -> TensorSpec:
    extents = tuple(n if n >= 0 else None for n in shape)
    return TensorSpec(DTYPE_NAMES[code, bits], extents, text, name)


def _to_tuple(out: Array | Sequence[Array]) -> tuple[Any, ...]:
    return tuple(out) if isinstance(out, (tuple, list)) else (out,)


@functools.cache
def _import_tensors() -> Any:
    from . import _tensors

    return _tensors


class Program:
    """Kernels for one function, from `compile`, `tune` or `load`. It is thread-safe."""

    def __init__(self, native: _native.Program) -> None:
        self._native = native
        arguments, results = native.signature()
        self.arguments = tuple(_to_spec(*spec) for spec in arguments)
        self.results = tuple(_to_spec(*spec) for spec in results)
        self._allocators: dict[type, list[Allocator]] = {}
        self._warm = _native.WarmCalls(native, held={}, watched=(), updated=[], rebuild=None)

    def __repr__(self) -> str:
        arguments, results = (", ".join(map(str, side)) for side in (self.arguments, self.results))
        return f"<gpufuse.Program ({arguments}) -> ({results})>"

    def __call__(
        self,
        *arguments: Array,
        out: Array | Sequence[Array] | None = None,
        workspace: Array | None = None,
        stream: int | None = None,
    ) -> Any:
        """Runs the program. Returns its result, or a tuple if it has several.

        Arrays on a GPU are used in place. Arrays on the host are copied there and back.

        Args:
            out: Where the results go. By default, new arrays like the first argument.
            workspace: A vector of at least `workspace_bytes` bytes. By default the program keeps
                one for each stream.
            stream: A `cudaStream_t`. By default, the framework's current stream. If it cannot
                tell which that is, the call uses the default stream and waits for it.
        """
        if (returned := self._warm.run(arguments, out, workspace, stream)) is not NotImplemented:
            return returned
        results = self._allocate(arguments) if out is None else _to_tuple(out)
        if "torch" in sys.modules:
            _import_tensors().run(self._native, arguments, results, workspace, stream)
            self._warm.remember(arguments, out, workspace, stream, results)
        else:
            self._native.run(arguments, results, workspace, stream)
        return results[0] if len(results) == 1 else results

    def _allocate(self, arguments: tuple[Array, ...]) -> tuple[Any, ...]:
        shapes = self._native.result_shapes(arguments)
        if not arguments:
            raise TypeError("a program with no arguments needs out=")
        like = arguments[0]
        allocators = self._allocators.get(type(like))
        if allocators is None:
            allocators = [find_allocator(like, spec.dtype) for spec in self.results]
            self._allocators[type(like)] = allocators
        return tuple([make(like, shape) for make, shape in zip(allocators, shapes, strict=True)])

    @functools.cached_property
    def in_place(self) -> tuple[tuple[int, int], ...]:
        """The (result, argument) pairs for which `out` may hold that argument at no cost.

        The call then writes only the elements that change.
        """
        pairs = itertools.product(range(len(self.results)), range(len(self.arguments)))
        return tuple(pair for pair in pairs if self._native.updates_in_place(*pair))

    def result_shapes(self, *arguments: Array) -> list[tuple[int, ...]]:
        """Checks the arguments, and returns the shapes that the results have for them."""
        return self._native.result_shapes(arguments)

    def workspace_bytes(self, *arguments: Array, out: Array | Sequence[Array] = ()) -> int:
        """The workspace that a call needs. Strided and misaligned arrays need more."""
        return self._native.workspace_bytes(arguments, _to_tuple(out))

    def prepare(self, device: int = 0) -> None:
        """Loads the kernels on a GPU, so that even the first call can be captured in a graph."""
        self._native.prepare(device)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .gpf file, which `load` and the C runtime read."""
        self._native.save(os.fsencode(path))

    def __bytes__(self) -> bytes:
        return self._native.serialize()


def load(source: str | os.PathLike[str] | bytes, *, device: Device = "auto") -> Program:
    """Loads a program from a .gpf file, or from the bytes of one."""
    if isinstance(source, bytes):
        return Program(_native.deserialize(source, get_driver(device)))
    return Program(_native.load(os.fsencode(source), get_driver(device)))
