"""Views, slices and concatenations."""

from __future__ import annotations

from collections.abc import Sequence

from torch.fx import Node

from .._builder import Builder, Operand, Value
from .._types import ONE, Size, TensorType, UnsupportedError, invert, memory_order
from .pointwise import arithmetic
from .table import Arguments, Role, lowers, static


def _indices(extent: Size, start: object, end: object, step: object) -> range:
    bounds = (None if bound is None else static(bound) for bound in (start, end, step))
    return range(static(extent))[slice(*bounds)]


@lowers(Role.FREE, "view reshape _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims")
def _reshape(b: Builder, result: TensorType, x: Value, *_: object) -> Value:
    return b.reshape(x, result.shape)


@lowers(Role.FREE, "permute")
def _permute(b: Builder, result: TensorType, x: Value, dims: Sequence[int]) -> Value:
    return b.permute(x, [dim % len(dims) for dim in dims])


@lowers(Role.FREE, "slice.Tensor")
def _slice(
    b: Builder,
    result: TensorType,
    x: Value,
    dim: int = 0,
    start: object = None,
    end: object = None,
    step: object = 1,
) -> Value:
    if result == x.type:
        return x
    return b.slice(x, dim % len(x.shape), _indices(x.shape[dim], start, end, step))


@lowers(Role.FREE, "select.int")
def _select(b: Builder, result: TensorType, x: Value, dim: int, index: object) -> Value:
    start = static(index) % static(x.shape[dim])
    return b.reshape(b.slice(x, dim % len(x.shape), range(start, start + 1)), result.shape)


@lowers(Role.FREE, "split.Tensor split_with_sizes")
def _split(b: Builder, result: TensorType, x: Value, sizes: object, dim: int = 0) -> list[Value]:
    rest = range(static(x.shape[dim]))
    if not isinstance(sizes, Sequence):
        sizes = [sizes] * len(rest[:: static(sizes)])
    parts = []
    for size in map(static, sizes):
        parts.append(b.slice(x, dim % len(x.shape), rest[:size]))
        rest = rest[size:]
    return parts


@lowers(Role.FREE, "unbind.int")
def _unbind(b: Builder, result: TensorType, x: Value, dim: int = 0) -> list[Value]:
    return [_select(b, result, x, dim, index) for index in range(static(x.shape[dim]))]


def _read_strides(node: Node) -> Arguments:
    """Finds the orders in memory of the source, and of the result without its repeats."""
    source, result = node.args[0].meta["val"], node.meta["val"]
    kept = [dim for dim, stride in enumerate(result.stride()) if Size.of(stride) != Size(0)]
    shape, strides = ([sizes[dim] for dim in kept] for sizes in (result.shape, result.stride()))
    orders = memory_order(source.shape, source.stride()), memory_order(shape, strides)
    if None in orders or Size.of(source.storage_offset()) != Size.of(result.storage_offset()):
        raise UnsupportedError("it views memory in a way that no reshape does")
    return (node.args[0], *orders, kept), {}


@lowers(Role.FREE, "as_strided", _read_strides)
def _as_strided(
    b: Builder, result: TensorType, x: Value, before: list[int], after: list[int], kept: list[int]
) -> Value:
    stored = b.reshape(b.permute(x, before), tuple(result.shape[kept[dim]] for dim in after))
    shape = tuple(size if dim in kept else ONE for dim, size in enumerate(result.shape))
    return b.convert(b.reshape(b.permute(stored, invert(after)), shape), result)


@lowers(Role.COMPUTE, "glu")
def _gated_linear_unit(b: Builder, result: TensorType, x: Value, dim: int = -1) -> Value:
    halves = _split(b, result, x, result.shape[dim], dim)
    return arithmetic(b, result, halves, lambda x, gate: x / ((-gate).math("exp") + 1))


def _last_dim(result: TensorType, dim: int) -> int:
    if dim not in (-1, len(result.shape) - 1) or not result.shape[-1].is_static:
        raise UnsupportedError("it joins whole rows, which is only a copy")
    return len(result.shape) - 1


@lowers(Role.COMPUTE, "cat")
def _concatenate(b: Builder, result: TensorType, parts: Sequence[Value], dim: int = 0) -> Value:
    parts = [b.convert(part, TensorType(part.shape, result.dtype)) for part in parts]
    return b.concatenate(parts, _last_dim(result, dim), result)


@lowers(Role.COMPUTE, "slice_scatter")
def _slice_scatter(
    b: Builder,
    result: TensorType,
    whole: Value,
    part: Value,
    dim: int = 0,
    start: object = None,
    end: object = None,
    step: object = 1,
) -> Value:
    dim = _last_dim(result, dim)
    part = b.convert(part, TensorType(part.shape, result.dtype))
    return b.insert(part, whole, dim, _indices(result.shape[dim], start, end, step))


@lowers(Role.COMPUTE, "select_scatter")
def _select_scatter(
    b: Builder, result: TensorType, whole: Value, part: Value, dim: int, index: object
) -> Value:
    start = static(index) % static(result.shape[_last_dim(result, dim)])
    return _slice_scatter(
        b, result, whole, b.reshape(part, (*part.shape, ONE)), dim, start, start + 1
    )


@lowers(Role.COMPUTE, "constant_pad_nd")
def _pad(
    b: Builder, result: TensorType, x: Value, widths: Sequence[object], value: Operand = 0
) -> Value:
    left, right, *others = (static(width) for width in (*widths, 0, 0))
    if any(others) or min(left, right) < 0:
        raise UnsupportedError("it pads whole rows or crops, which is only a copy")

    def fill(width: int) -> list[Value]:
        shape = (*result.shape[:-1], Size(width))
        return [b.convert(value, TensorType(shape, result.dtype))] if width else []

    return _concatenate(b, result, [*fill(left), x, *fill(right)], -1)
