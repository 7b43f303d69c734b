"""Matrix products."""

from __future__ import annotations

import operator

import torch

from .._builder import Builder, Operand, Value
from .._types import ONE, TensorType, UnsupportedError, product
from .pointwise import add, arithmetic
from .table import Role, lowers


def _matmul(b: Builder, lhs: Value, rhs: Value, dtype: torch.dtype) -> Value:
    if not lhs.dtype.is_floating_point:
        raise UnsupportedError(f"it multiplies matrices of {lhs.dtype}")
    if lhs.shape[-1] == ONE:
        raise UnsupportedError("an outer product is pointwise work")
    return b.matmul(lhs, rhs, dtype)


@lowers(Role.GEMM, "mm bmm mm.dtype bmm.dtype")
def _mm(b: Builder, result: TensorType, lhs: Value, rhs: Value, out_dtype: object = None) -> Value:
    return _matmul(b, lhs, rhs, result.dtype)


@lowers(Role.GEMM, "addmm baddbmm")
def _addmm(
    b: Builder,
    result: TensorType,
    bias: Value,
    lhs: Value,
    rhs: Value,
    *,
    beta: Operand = 1,
    alpha: Operand = 1,
) -> Value:
    if alpha == 0:
        raise UnsupportedError("with alpha = 0 it does not read its matrices")
    value = _matmul(b, lhs, rhs, result.dtype)
    if alpha != 1:
        value = arithmetic(b, result, [value, alpha], operator.mul)
    # With beta = 0 the bias is not read, so a NaN in it stays out.
    return value if beta == 0 else add(b, result, value, bias, beta)


@lowers(Role.GEMM, "_scaled_mm")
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
    b.fast_accum.append(use_fast_accum)
    value = _matmul(b, lhs, rhs, torch.float32)
    rows, columns = value.shape
    for scale, vector in ((scale_a, (rows, ONE)), (scale_b, (ONE, columns))):
        if product(scale.shape) != ONE and scale.shape != vector:
            raise UnsupportedError("it has a scale for each block")
        value = arithmetic(b, value.type, [value, scale], operator.mul)
    return b.convert(value if bias is None else add(b, value.type, value, bias), result)
