"""What each ATen op means in linalg.

The graphs arrive with Inductor's decompositions applied, so norms, softmax and activations are
already pointwise ops and reductions. That is the form in which the compiler fuses them.
"""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch._prims  # Registers torch.ops.prims.

from ._builder import Builder, Operand, Value
from ._scalar import Number, Scalar, is_exact
from ._types import ONE, Size, TensorType, UnsupportedError, product

aten = torch.ops.aten
prims = torch.ops.prims

_HALF_TYPES = (torch.float16, torch.bfloat16)


class Role(enum.Enum):
    GEMM = enum.auto()
    #: A pointwise op or a reduction.
    COMPUTE = enum.auto()
    #: A view or a constant. Each region that reads it has its own copy.
    FREE = enum.auto()


@dataclass(frozen=True)
class Lowering:
    role: Role
    #: Takes a builder, the type of the (first) result, and the op's own arguments.
    build: Callable[..., Any]


LOWERINGS: dict[object, Lowering] = {}


def _lowers(role: Role, *ops: object) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(build: Callable[..., Any]) -> Callable[..., Any]:
        LOWERINGS.update(dict.fromkeys(ops, Lowering(role, build)))
        return build

    return register


# Pointwise ops


def _arithmetic(
    b: Builder, result: TensorType, operands: Sequence[Operand], compute: Callable[..., Scalar]
) -> Value:
    """PyTorch applies a number to a 16-bit tensor in f32.

    The compiler keeps explicit casts, and drops only the roundings that types imply. So the op is
    widened only where the narrow type would change a number.
    """
    dtype = result.dtype
    if dtype in _HALF_TYPES and not all(
        x.dtype == dtype if isinstance(x, Value) else isinstance(x, Number) and is_exact(x, dtype)
        for x in operands
    ):
        dtype = torch.float32
    return b.pointwise(result, [(operand, dtype) for operand in operands], compute)


def _lower_arithmetic(compute: Callable[..., Scalar], *ops: object) -> None:
    _lowers(Role.COMPUTE, *ops)(lambda b, result, *xs: _arithmetic(b, result, xs, compute))


def _sigmoid(x: Scalar) -> Scalar:
    return x.like(1) / ((-x).math("exp") + 1)


def _sign(x: Scalar) -> Scalar:
    return x.compare("gt", 0).to(x.dtype) - x.compare("lt", 0).to(x.dtype)


_MATH_FUNCTIONS = "ceil cos erf exp exp2 expm1 floor log log1p log2 rsqrt sin sqrt tanh trunc"
for _name in _MATH_FUNCTIONS.split():
    _lower_arithmetic(operator.methodcaller("math", _name), getattr(aten, _name).default)
_lower_arithmetic(operator.methodcaller("math", "roundeven"), aten.round.default)
_lower_arithmetic(operator.mul, aten.mul.Tensor, aten.mul.Scalar)
_lower_arithmetic(operator.truediv, aten.div.Tensor, aten.div.Scalar, aten.true_divide.Tensor)
_lower_arithmetic(operator.neg, aten.neg.default)
_lower_arithmetic(operator.abs, aten.abs.default)
_lower_arithmetic(operator.and_, aten.bitwise_and.Tensor, aten.logical_and.default)
_lower_arithmetic(operator.or_, aten.bitwise_or.Tensor, aten.logical_or.default)
_lower_arithmetic(operator.xor, aten.bitwise_xor.Tensor, aten.logical_xor.default)
_lower_arithmetic(operator.invert, aten.bitwise_not.default, aten.logical_not.default)
_lower_arithmetic(Scalar.maximum, aten.maximum.default, aten.clamp_min.default)
_lower_arithmetic(Scalar.minimum, aten.minimum.default, aten.clamp_max.default)
_lower_arithmetic(lambda x: x.maximum(0), aten.relu.default)
_lower_arithmetic(lambda x: x.like(1) / x, aten.reciprocal.default)
_lower_arithmetic(lambda x, y: x.math("powf", y), aten.pow.Tensor_Tensor, aten.pow.Scalar)
_lower_arithmetic(_sigmoid, aten.sigmoid.default)
_lower_arithmetic(_sign, aten.sign.default)


def _add_or_subtract(
    combine: Callable[[Scalar, Scalar], Scalar],
    b: Builder,
    result: TensorType,
    x: Operand,
    y: Operand,
    alpha: Number = 1,
) -> Value:
    if alpha == 1:
        return _arithmetic(b, result, [x, y], combine)
    return _arithmetic(b, result, [x, y, alpha], lambda x, y, alpha: combine(x, y * alpha))


_add = functools.partial(_add_or_subtract, operator.add)
_subtract = functools.partial(_add_or_subtract, operator.sub)
_lowers(Role.COMPUTE, aten.add.Tensor, aten.add.Scalar)(_add)
_lowers(Role.COMPUTE, aten.sub.Tensor, aten.sub.Scalar)(_subtract)


@_lowers(Role.COMPUTE, aten.pow.Tensor_Scalar)
def _power(b: Builder, result: TensorType, x: Value, exponent: Number) -> Value:
    if exponent in (1, 2, 3, 4):
        return _arithmetic(
            b, result, [x], lambda x: functools.reduce(operator.mul, [x] * int(exponent))
        )
    if exponent in (0.5, -0.5):
        return _arithmetic(b, result, [x], lambda x: x.math("sqrt" if exponent > 0 else "rsqrt"))
    return _arithmetic(b, result, [x, exponent], lambda x, y: x.math("powf", y))


def _compare(relation: str, b: Builder, result: TensorType, x: Value, y: Operand) -> Value:
    def stand_in(operand: Operand) -> Any:
        if isinstance(operand, Value):
            return torch.empty([1] * len(operand.shape), dtype=operand.dtype, device="meta")
        return 0 if isinstance(operand, Size) else operand

    dtype = torch.result_type(stand_in(x), stand_in(y))
    return b.pointwise(result, [(x, dtype), (y, dtype)], lambda x, y: x.compare(relation, y))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _overloads = getattr(aten, _name)
    _lowers(Role.COMPUTE, _overloads.Tensor, _overloads.Scalar)(functools.partial(_compare, _name))


@_lowers(Role.COMPUTE, aten.isnan.default)
def _is_nan(b: Builder, result: TensorType, x: Value) -> Value:
    return _compare("ne", b, result, x, x)


@_lowers(Role.COMPUTE, aten.where.self)
def _where(b: Builder, result: TensorType, mask: Value, x: Value, y: Value) -> Value:
    operands = [(mask, torch.bool), (x, result.dtype), (y, result.dtype)]
    return b.pointwise(result, operands, Scalar.select)


@_lowers(
    Role.COMPUTE, prims.convert_element_type.default, aten._to_copy.default, aten.clone.default
)
@_lowers(Role.FREE, aten.expand.default, aten.alias.default, aten.detach.default)
@_lowers(Role.FREE, aten.scalar_tensor.default)
def _convert(b: Builder, result: TensorType, x: Operand, *_: object, **__: object) -> Value:
    return b.convert(x, result)


@_lowers(Role.FREE, aten.full.default)
def _full(b: Builder, result: TensorType, _: object, value: Operand, **__: object) -> Value:
    return b.convert(value, result)


@_lowers(Role.FREE, prims.iota.default)
def _iota(
    b: Builder, result: TensorType, _: object, *, start: object, step: object, **__: object
) -> Value:
    return b.iota(result, _static(start), _static(step))


# GEMMs


def _matmul(b: Builder, lhs: Value, rhs: Value, dtype: torch.dtype) -> Value:
    if not lhs.dtype.is_floating_point:
        raise UnsupportedError(f"it multiplies matrices of {lhs.dtype}")
    if lhs.shape[-1] == ONE:
        raise UnsupportedError("an outer product is pointwise work")
    return b.matmul(lhs, rhs, dtype)


@_lowers(Role.GEMM, aten.mm.default, aten.bmm.default, aten.mm.dtype, aten.bmm.dtype)
def _mm(b: Builder, result: TensorType, lhs: Value, rhs: Value, out_dtype: object = None) -> Value:
    return _matmul(b, lhs, rhs, result.dtype)


@_lowers(Role.GEMM, aten.addmm.default, aten.baddbmm.default)
def _addmm(
    b: Builder,
    result: TensorType,
    bias: Value,
    lhs: Value,
    rhs: Value,
    *,
    beta: Number = 1,
    alpha: Number = 1,
) -> Value:
    value = _matmul(b, lhs, rhs, result.dtype)
    if alpha != 1:
        value = _arithmetic(b, result, [value, alpha], operator.mul)
    # With beta = 0 the bias is not read, so a NaN in it stays out.
    return value if beta == 0 else _add(b, result, value, bias, beta)


@_lowers(Role.GEMM, aten._scaled_mm.default)
def _scaled_mm(
    b: Builder,
    result: TensorType,
    lhs: Value,
    rhs: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None = None,
    scale_result: Value | None = None,
    out_dtype: object = None,
    use_fast_accum: bool = False,
) -> Value:
    if scale_result is not None or result.dtype.itemsize == 1:
        raise UnsupportedError("it saturates its result to fp8")
    value = _matmul(b, lhs, rhs, torch.float32)
    rows, columns = value.shape
    for scale, vector in ((scale_a, (rows, ONE)), (scale_b, (ONE, columns))):
        if product(scale.shape) != ONE and scale.shape != vector:
            raise UnsupportedError("it has a scale for each block")
        value = _arithmetic(b, value.type, [value, scale], operator.mul)
    return b.convert(value if bias is None else _add(b, value.type, value, bias), result)


# Reductions


def _reduced_dims(x: Value, dims: Sequence[int] | None) -> list[int]:
    if not x.dtype.is_floating_point or not x.shape:
        raise UnsupportedError("it reduces a scalar or integers")
    return sorted(dim % len(x.shape) for dim in dims or range(len(x.shape)))


def _reduce(
    identity: float,
    combine: Callable[[Scalar, Scalar], Scalar],
    b: Builder,
    result: TensorType,
    x: Value,
    dim: Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: object = None,
) -> Value:
    x = b.convert(x, TensorType(x.shape, result.dtype))
    return b.reshape(b.reduce(x, _reduced_dims(x, dim), identity, combine), result.shape)


for _identity, _combine, _ops in (
    (0.0, operator.add, (aten.sum.default, aten.sum.dim_IntList)),
    (-math.inf, Scalar.maximum, (aten.max.default, aten.amax.default)),
    (math.inf, Scalar.minimum, (aten.min.default, aten.amin.default)),
):
    _lowers(Role.COMPUTE, *_ops)(functools.partial(_reduce, _identity, _combine))


def _average(b: Builder, x: Value, dims: list[int], correction: Number = 0) -> Value:
    total = b.reduce(b.convert(x, TensorType(x.shape, torch.float32)), dims, 0.0, operator.add)
    count = product(x.shape[dim] for dim in dims)
    if correction == 0:
        return _arithmetic(b, total.type, [total, count], operator.truediv)
    return _arithmetic(b, total.type, [total, count], lambda t, n: t / (n - correction).maximum(0))


def _finish_statistic(b: Builder, value: Value, result: TensorType) -> Value:
    return b.convert(b.reshape(value, result.shape), result)


@_lowers(Role.COMPUTE, aten.mean.default, aten.mean.dim)
def _mean(
    b: Builder,
    result: TensorType,
    x: Value,
    dim: Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: object = None,
) -> Value:
    return _finish_statistic(b, _average(b, x, _reduced_dims(x, dim)), result)


# The work belongs to the getitem nodes that pick the results apart.
@_lowers(Role.FREE, aten.var_mean.correction)
def _variance_and_mean(
    b: Builder,
    result: TensorType,
    x: Value,
    dim: Sequence[int] | None = None,
    *,
    correction: Number | None = None,
    keepdim: bool = False,
) -> list[Value]:
    dims = _reduced_dims(x, dim)
    x = b.convert(x, TensorType(x.shape, torch.float32))
    mean = _average(b, x, dims)
    squares = _arithmetic(b, x.type, [_subtract(b, x.type, x, mean)], lambda d: d * d)
    variance = _average(b, squares, dims, 1 if correction is None else correction)
    return [_finish_statistic(b, value, result) for value in (variance, mean)]


@_lowers(Role.COMPUTE, aten.var.correction)
def _variance(*args: Any, **kwargs: Any) -> Any:
    return _variance_and_mean(*args, **kwargs)[0]


# Layout


def _static(value: object) -> int:
    if isinstance(value, Size) and value.is_static:
        return value.factor
    if not isinstance(value, int):
        raise UnsupportedError("it indexes by a dynamic size")
    return value


def _indices(extent: Size, start: object, end: object, step: object) -> range:
    bounds = (None if bound is None else _static(bound) for bound in (start, end, step))
    return range(_static(extent))[slice(*bounds)]


@_lowers(Role.FREE, aten.view.default, aten.reshape.default, aten._unsafe_view.default)
@_lowers(Role.FREE, aten.unsqueeze.default)
@_lowers(Role.FREE, aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims)
def _reshape(b: Builder, result: TensorType, x: Value, *_: object) -> Value:
    return b.reshape(x, result.shape)


@_lowers(Role.FREE, aten.permute.default)
def _permute(b: Builder, result: TensorType, x: Value, dims: Sequence[int]) -> Value:
    return b.permute(x, [dim % len(dims) for dim in dims])


@_lowers(Role.FREE, aten.slice.Tensor)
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


@_lowers(Role.FREE, aten.select.int)
def _select(b: Builder, result: TensorType, x: Value, dim: int, index: object) -> Value:
    start = _static(index) % _static(x.shape[dim])
    return b.reshape(b.slice(x, dim % len(x.shape), range(start, start + 1)), result.shape)


@_lowers(Role.FREE, aten.split.Tensor, aten.split_with_sizes.default)
def _split(b: Builder, result: TensorType, x: Value, sizes: object, dim: int = 0) -> list[Value]:
    rest = range(_static(x.shape[dim]))
    if not isinstance(sizes, Sequence):
        sizes = [sizes] * len(rest[:: _static(sizes)])
    parts = []
    for size in map(_static, sizes):
        parts.append(b.slice(x, dim % len(x.shape), rest[:size]))
        rest = rest[size:]
    return parts


@_lowers(Role.FREE, operator.getitem)
def _pick(b: Builder, result: TensorType, values: Sequence[Value], index: int) -> Value:
    return values[index]


def _last_dim(result: TensorType, dim: int) -> int:
    if dim not in (-1, len(result.shape) - 1) or not result.shape[-1].is_static:
        raise UnsupportedError("it joins whole rows, which is only a copy")
    return len(result.shape) - 1


@_lowers(Role.COMPUTE, aten.cat.default)
def _concatenate(b: Builder, result: TensorType, parts: Sequence[Value], dim: int = 0) -> Value:
    parts = [b.convert(part, TensorType(part.shape, result.dtype)) for part in parts]
    return b.concatenate(parts, _last_dim(result, dim), result)


@_lowers(Role.COMPUTE, aten.slice_scatter.default)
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
