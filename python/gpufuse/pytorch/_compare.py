"""Times a compiled region against PyTorch's own version of it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import size_hint
from torch.fx.node import map_arg

from ._op import region_op
from ._region import Region
from ._settings import Settings

_ROUNDS = 5
_SECONDS_A_ROUND = 0.005
_MAX_CALLS_A_ROUND = 100
#: Stands for a size that depends on data, and so has no example.
_UNKNOWN_SIZE = 1024


def _example_size(size: int | torch.SymInt) -> int:
    return int(size_hint(size, fallback=_UNKNOWN_SIZE))


def _make_input(fake: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    shape, strides = ([_example_size(n) for n in sizes] for sizes in (fake.shape, fake.stride()))
    length = 1 + sum(max(n - 1, 0) * stride for n, stride in zip(shape, strides, strict=True))
    data = torch.randn(length, generator=generator, device=generator.device)
    return data.to(fake.device, fake.dtype).as_strided(shape, strides)


def _interpret(region: Region, *inputs: torch.Tensor) -> list[torch.Tensor]:
    values: dict[Node, Any] = {p.node: x for p, x in zip(region.inputs, inputs, strict=True)}

    def evaluate(node: Node) -> Any:
        if isinstance(node.meta["val"], (int, torch.SymInt)):
            return _example_size(node.meta["val"])
        if node not in values:
            args, kwargs = map_arg((node.args, node.kwargs), evaluate)
            values[node] = node.target(*args, **kwargs)
        return values[node]

    for node in region.members:
        evaluate(node)
    return [values[port.node] for port in region.outputs]


def _time(function: Callable[[], object], device: torch.device, calls: int) -> float:
    """Seconds a call, back to back, so the host's work counts where the GPU cannot hide it."""
    synchronize = torch.get_device_module(device).synchronize
    synchronize(device)
    start = time.perf_counter()
    for _ in range(calls):
        function()
    synchronize(device)
    return (time.perf_counter() - start) / calls


def _race(functions: list[Callable[[], object]], device: torch.device) -> list[float]:
    for function in functions:
        function()
    slowest = max(_time(function, device, 1) for function in functions)
    calls = min(math.ceil(_SECONDS_A_ROUND / slowest), _MAX_CALLS_A_ROUND)
    # Taking turns spreads any change of clock over both.
    rounds = [[_time(function, device, calls) for function in functions] for _ in range(_ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def time_both(region: Region, key: str, settings: Settings) -> tuple[float, float]:
    """Seconds for our kernels and for PyTorch's, at the sizes of the first call."""
    device = region.device
    with unset_fake_temporarily(), torch._guards.tracing(None), torch.no_grad():
        # A generator of our own leaves the model's random numbers as they would have been.
        generator = torch.Generator(device)
        inputs = [_make_input(port.node.meta["val"], generator) for port in region.inputs]
        theirs = make_fx(lambda *inputs: _interpret(region, *inputs))(*inputs)
        if settings.inductor:
            options = {**settings.inductor_options, "triton.cudagraphs": False}
            theirs = torch._inductor.compile(theirs, inputs, options)

        arguments = [x.permute(port.order) for x, port in zip(inputs, region.inputs, strict=True)]
        arguments += [
            torch.empty(_example_size(node.meta["val"]), 0, dtype=torch.int8, device=device)
            for node in region.sizes
        ]
        our_time, their_time = _race(
            [lambda: region_op(key, arguments), lambda: theirs(*inputs)], device
        )
    return our_time, their_time
