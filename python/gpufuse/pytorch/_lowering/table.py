"""The table of lowerings. It goes by name, so a release of PyTorch may lack any op."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from torch.fx import Node

from .._types import Size, UnsupportedError

Build = TypeVar("Build", bound=Callable[..., Any])
Arguments = tuple[Any, dict[str, Any]]


class Role(enum.Enum):
    GEMM = enum.auto()
    #: A pointwise op or a reduction.
    COMPUTE = enum.auto()
    #: A view or a constant. Each region that reads it has its own copy.
    FREE = enum.auto()


def _read_arguments(node: Node) -> Arguments:
    return node.args, node.kwargs


@dataclass(frozen=True)
class Lowering:
    role: Role
    #: Takes a builder, the type of the (first) result, and the op's arguments. For an op with
    #: several results it returns a list, with None for each that it cannot give.
    build: Callable[..., Any]
    #: Gives those arguments. An op that depends on strides finds them here.
    read: Callable[[Node], Arguments] = _read_arguments


_LOWERINGS: dict[str, Lowering] = {}


def lowers(
    role: Role, names: str, read: Callable[[Node], Arguments] = _read_arguments
) -> Callable[[Build], Build]:
    """`names` is a list such as "mm mm.dtype prims::fma"."""

    def register(build: Build) -> Build:
        for name in names.split():
            _LOWERINGS[name if "::" in name else f"aten::{name}"] = Lowering(role, build, read)
        return build

    return register


def find_lowering(node: Node) -> Lowering:
    if node.target is operator.getitem:
        return Lowering(Role.FREE, lambda b, result, values, index: values[index])
    lowering = (
        _LOWERINGS.get(node.target.name()) if hasattr(node.target, "overloadpacket") else None
    )
    if lowering is None:
        raise UnsupportedError(
            "it is not a GEMM, pointwise op, reduction or view that we translate"
        )
    return lowering


def static(value: object) -> int:
    if isinstance(value, Size) and value.is_static:
        return value.factor
    if not isinstance(value, int):
        raise UnsupportedError("it indexes by a dynamic size")
    return value
