"""Making new arrays of the kind that the caller passed."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Protocol


class Array(Protocol):
    """Any array that supports DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


#: From DLPack's (code, bits) to the name that NumPy, JAX and PyTorch all use.
DTYPE_NAMES = {
    **{(0, bits): f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    (4, 16): "bfloat16",
    (6, 8): "bool",
    (10, 8): "float8_e4m3fn",
    (12, 8): "float8_e5m2",
    (14, 8): "float8_e8m0fnu",
    (17, 4): "float4_e2m1fn",
}

#: Takes an array and a shape, and returns a new array on the same device.
Allocator = Callable[[Any, tuple[int, ...]], Any]


def find_allocator(like: Any, dtype_name: str) -> Allocator:
    torch = sys.modules.get("torch")
    is_torch = torch is not None and isinstance(like, torch.Tensor)
    if dtype_name in ("int4", "float4_e2m1fn"):
        in_pairs = is_torch and dtype_name != "int4"
        make = find_allocator(like, "float4_e2m1fn_x2" if in_pairs else "uint8")
        return lambda like, shape: make(like, (*shape[:-1], shape[-1] // 2))
    namespace: Any
    if is_torch:
        namespace = torch
    elif hasattr(like, "__array_namespace__"):
        namespace = like.__array_namespace__()
    else:
        namespace = sys.modules.get(type(like).__module__.partition(".")[0])
    dtype = getattr(namespace, dtype_name, None)
    if dtype is None or not hasattr(namespace, "empty"):
        raise TypeError(f"cannot make a {dtype_name} {type(like).__name__} for a result: pass out=")
    if is_torch:
        return lambda like, shape: like.new_empty(shape, dtype=dtype)
    if hasattr(like, "__array_namespace__"):
        return lambda like, shape: namespace.empty(shape, dtype=dtype, device=like.device)
    return lambda like, shape: namespace.empty(shape, dtype=dtype)
