"""Reductions and statistics."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._builder import Builder, Operand, Value
from .._scalar import Scalar
from .._types import TensorType, UnsupportedError, product
from .pointwise import arithmetic, subtract
from .table import Role, lowers

Dims = Sequence[int] | int | None


def _reduced_dims(x: Value, dims: Dims, takes_integers: bool = False) -> list[int]:
    if not (x.dtype.is_floating_point or takes_integers) or not x.shape:
        raise UnsupportedError("it reduces a scalar or integers")
    dims = [dims] if isinstance(dims, int) else dims
    return sorted(dim % len(x.shape) for dim in dims or range(len(x.shape)))


def _reduce(
    identity: float,
    combine: Callable[[Scalar, Scalar], Scalar],
    b: Builder,
    result: TensorType,
    x: Value,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: object = None,
) -> Value:
    x = b.convert(x, TensorType(x.shape, result.dtype))
    dims = _reduced_dims(x, dim, combine is operator.add and x.dtype in (torch.int32, torch.int64))
    return b.reshape(b.reduce(x, dims, identity, combine), result.shape)


_sum = functools.partial(_reduce, 0.0, operator.add)
_maximum = functools.partial(_reduce, -math.inf, Scalar.maximum)
_minimum = functools.partial(_reduce, math.inf, Scalar.minimum)
lowers(Role.COMPUTE, "sum sum.dim_IntList")(_sum)
lowers(Role.COMPUTE, "max amax")(_maximum)
lowers(Role.COMPUTE, "min amin")(_minimum)
lowers(Role.COMPUTE, "prod prod.dim_int")(functools.partial(_reduce, 1.0, operator.mul))


def _find_extreme(
    relation: str,
    b: Builder,
    result: TensorType,
    x: Value,
    dim: int | None = None,
    keepdim: bool = False,
) -> list[Value]:
    """The value and its first place. The first NaN beats every number."""
    if dim is None:
        x, dim = b.reshape(x, (product(x.shape),)), 0
    (dim,) = _reduced_dims(x, dim)

    def beats(x: Scalar, best: Scalar) -> Scalar:
        return x.compare(relation, best) | (x.compare("ne", x) & best.compare("eq", best))

    found = b.search(x, dim, -math.inf if relation == "gt" else math.inf, beats)
    return [b.reshape(value, result.shape) for value in found]


def _find_place(*args: Any, **kwargs: Any) -> Value:
    return _find_extreme(*args, **kwargs)[1]


for _name, _relation in (("max", "gt"), ("min", "lt")):
    lowers(Role.COMPUTE, f"{_name}.dim")(functools.partial(_find_extreme, _relation))
    lowers(Role.COMPUTE, f"arg{_name}")(functools.partial(_find_place, _relation))


@lowers(Role.COMPUTE, "any any.dim any.dims")
def _any(
    b: Builder, result: TensorType, x: Value, dim: Dims = None, keepdim: bool = False
) -> Value:
    if dim == []:
        raise UnsupportedError("it reduces no dimension")
    truth = b.convert(x, TensorType(x.shape, torch.bool))
    return b.convert(_maximum(b, TensorType(result.shape, torch.float32), truth, dim), result)


def _average(b: Builder, x: Value, dims: list[int], correction: Operand = 0) -> Value:
    total = b.reduce(b.convert(x, TensorType(x.shape, torch.float32)), dims, 0.0, operator.add)
    count = product(x.shape[dim] for dim in dims)
    if correction == 0:
        return arithmetic(b, total.type, [total, count], operator.truediv)
    return arithmetic(
        b, total.type, [total, count, correction], lambda t, n, c: t / (n - c).maximum(0)
    )


def _finish_statistic(b: Builder, value: Value, result: TensorType) -> Value:
    return b.convert(b.reshape(value, result.shape), result)


@lowers(Role.COMPUTE, "mean mean.dim")
def _mean(
    b: Builder,
    result: TensorType,
    x: Value,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: object = None,
) -> Value:
    return _finish_statistic(b, _average(b, x, _reduced_dims(x, dim)), result)


@lowers(Role.COMPUTE, "var_mean.correction")
def _variance_and_mean(
    b: Builder,
    result: TensorType,
    x: Value,
    dim: Dims = None,
    *,
    correction: Operand | None = None,
    keepdim: bool = False,
) -> list[Value]:
    dims = _reduced_dims(x, dim)
    x = b.convert(x, TensorType(x.shape, torch.float32))
    mean = _average(b, x, dims)
    squares = arithmetic(b, x.type, [subtract(b, x.type, x, mean)], lambda d: d * d)
    variance = _average(b, squares, dims, 1 if correction is None else correction)
    return [_finish_statistic(b, value, result) for value in (variance, mean)]


@lowers(Role.COMPUTE, "var.correction")
def _variance(*args: Any, **kwargs: Any) -> Any:
    return _variance_and_mean(*args, **kwargs)[0]
