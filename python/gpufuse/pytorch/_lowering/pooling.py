"""Short pooling along a row, as pointwise work on strided slices of it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import torch

from .._builder import Builder, Value
from .._scalar import Scalar
from .._types import TensorType, UnsupportedError
from .pointwise import arithmetic
from .table import Role, lowers, static

#: Each element of a window is an operand of one op.
_LONGEST_WINDOW = 16

Pair = Sequence[int] | int


def _pair(value: Pair) -> tuple[int, int]:
    """(height, width), where one number stands for both."""
    values = [value] if isinstance(value, int) else value
    if len(values) > 2:
        raise UnsupportedError("it pools over several rows")
    return static(values[0]), static(values[-1])


def _take_window(
    b: Builder,
    result: TensorType,
    x: Value,
    kernel: Pair,
    stride: Pair,
    padding: Pair = 0,
    dilation: Pair = 1,
) -> list[Value]:
    """For each place in the window, that element of every window."""
    (height, width), step, gap = _pair(kernel), _pair(stride or kernel)[1], _pair(dilation)[1]
    if height != 1 or result.shape[:-1] != x.shape[:-1]:
        raise UnsupportedError("it pools over several rows")
    span = (static(result.shape[-1]) - 1) * step + 1
    if any(_pair(padding)) or (width - 1) * gap + span > static(x.shape[-1]):
        raise UnsupportedError("its windows reach past the ends of a row")
    if width > _LONGEST_WINDOW:
        raise UnsupportedError(f"its window is longer than {_LONGEST_WINDOW}")
    last = len(x.shape) - 1
    return [b.slice(x, last, range(i * gap, i * gap + span, step)) for i in range(width)]


@lowers(Role.COMPUTE, "max_pool2d_with_indices prims::_low_memory_max_pool_with_offsets")
def _max_pool(
    b: Builder,
    result: TensorType,
    x: Value,
    kernel_size: Pair,
    stride: Pair = (),
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
) -> list[Value | None]:
    window = _take_window(b, result, x, kernel_size, stride, padding, dilation)
    return [arithmetic(b, result, window, lambda *xs: functools.reduce(Scalar.maximum, xs)), None]


@lowers(Role.COMPUTE, "avg_pool2d")
def _average_pool(
    b: Builder,
    result: TensorType,
    x: Value,
    kernel_size: Pair,
    stride: Pair = (),
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    if not x.dtype.is_floating_point:
        raise UnsupportedError("it divides integers")
    window = _take_window(b, result, x, kernel_size, stride, padding)
    divisor = static(divisor_override or len(window))
    operands = [(part, torch.float32) for part in window]
    return b.pointwise(result, operands, lambda *xs: functools.reduce(operator.add, xs) / divisor)


@lowers(Role.COMPUTE, "_adaptive_avg_pool2d")
def _adaptive_average_pool(b: Builder, result: TensorType, x: Value, _: object) -> Value:
    width, rest = divmod(static(x.shape[-1]), static(result.shape[-1]))
    if rest:
        raise UnsupportedError("its windows differ in length")
    return _average_pool(b, result, x, (1, width))
