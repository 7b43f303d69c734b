"""Tensor types whose extents may be dynamic, and how PyTorch's map to them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import sympy
import torch

from . import _private


class UnsupportedError(Exception):
    """An op or region that stays with PyTorch. The message says why."""


@dataclass(frozen=True)
class Size:
    """A constant times a product of symbols, such as 64 * s0 * s1.

    A factor that is not a plain symbol, such as s0 + 1, is a symbol of its own.
    """

    factor: int
    symbols: tuple[str, ...] = ()

    @staticmethod
    def of(value: int | torch.SymInt) -> Size:
        if isinstance(value, int):
            return Size(value)
        expr = _private.get_expression(value)
        size = Size(1)
        for term in sympy.Mul.make_args(sympy.factor(expr) if expr.is_Add else expr):
            base, power = term.as_base_exp()
            if term.is_Integer:
                size *= Size(int(term))
            elif power.is_Integer and power > 0:
                size *= Size(1, (str(base),) * int(power))
            else:
                return Size(1, (str(expr),))
        return size

    @property
    def is_static(self) -> bool:
        return not self.symbols

    def __mul__(self, other: Size) -> Size:
        return Size(self.factor * other.factor, tuple(sorted(self.symbols + other.symbols)))

    def divide(self, divisor: Size) -> Size | None:
        """The quotient, if it is whole for every value of the symbols."""
        ours, theirs = Counter(self.symbols), Counter(divisor.symbols)
        if divisor.factor == 0 or self.factor % divisor.factor or theirs - ours:
            return None
        return Size(self.factor // divisor.factor, tuple(sorted((ours - theirs).elements())))


ONE = Size(1)
Shape = tuple[Size, ...]


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes, start=ONE)


ELEMENT_NAMES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
    torch.float8_e8m0fnu: "f8E8M0FNU",
    # A pair is only moved, until a GEMM takes it apart.
    torch.float4_e2m1fn_x2: "i8",
    torch.bool: "i1",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}


@dataclass(frozen=True)
class TensorType:
    shape: Shape
    dtype: torch.dtype

    @staticmethod
    def of(tensor: torch.Tensor) -> TensorType:
        if tensor.dtype not in ELEMENT_NAMES:
            raise UnsupportedError(f"it uses {tensor.dtype}")
        if tensor.layout != torch.strided:
            raise UnsupportedError(f"it uses the layout {tensor.layout}")
        shape = tuple(Size.of(extent) for extent in tensor.shape)
        if Size(0) in shape:
            raise UnsupportedError("it uses a tensor with no elements")
        return TensorType(shape, tensor.dtype)

    def __str__(self) -> str:
        extents = [str(size.factor) if size.is_static else "?" for size in self.shape]
        return f"tensor<{'x'.join([*extents, ELEMENT_NAMES[self.dtype]])}>"


#: The types of the tensors that carry numbers known only at run time.
SYMBOLIC_DTYPES = {
    torch.SymInt: torch.int64,
    torch.SymFloat: torch.float32,
    torch.SymBool: torch.bool,
}


def memory_order(
    extents: Iterable[int | torch.SymInt], steps: Iterable[int | torch.SymInt]
) -> list[int] | None:
    """The permutation that makes a tensor of this shape and these strides contiguous, if any."""
    shape, strides = list(map(Size.of, extents)), list(map(Size.of, steps))
    # The stride of a unit dimension means nothing, so it keeps its place.
    places = [dim for dim, size in enumerate(shape) if size != ONE]
    order = list(range(len(shape)))
    remaining, expected = set(places), ONE
    for place in reversed(places):
        dim = next((dim for dim in remaining if strides[dim] == expected), None)
        if dim is None:
            return None
        order[place] = dim
        remaining.remove(dim)
        expected *= shape[dim]
    return order


def invert(permutation: list[int]) -> list[int]:
    return sorted(range(len(permutation)), key=permutation.__getitem__)
