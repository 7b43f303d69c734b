"""Draws a program, as Python that either framework can run, and its inputs."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

#: Each is the first GEMM.
STARTS = (
    "x @ w",
    "x @ w",
    "x @ w",
    "x @ w + 2 * ((x @ w[:, :8]) @ w[:8])",
    "(narrow(wide(x) / xp.sqrt(xp.mean(wide(x) ** 2, **row) + 1e-6)) * w[:, 0]) @ w + bias",
    "narrow(standardize(wide(x)) * wide(w[:, 0]) + wide(w[:, 1])) @ w",
)
#: Each makes a matrix from `y` and from an earlier one, `z`. `xp` is torch or jax.numpy, and
#: `Framework` gives the other functions.
STEPS = (
    "y + bias",
    "y * bias",
    "y + z",
    "y * xp.tanh(z)",
    "y * 0.3",
    "y * 1000",
    "y + 300",
    "gelu(y)",
    "xp.where(y > 0, y, 0.1 * y)",
    "xp.log1p(xp.abs(y))",
    "xp.clip(y, -1, 1.5)",
    "xp.nan_to_num(y)",
    "xp.where(xp.isfinite(y), y, 0)",
    "y + mask",
    "xp.where(mask < 0, lowest, y)",
    "y - xp.amax(y, **row)",
    "y - xp.mean(y, axis=0, keepdims=True)",
    "softmax(y)",
    "softmax(y * 0.3 + mask)",
    "narrow(softmax(wide(y)))",
    "log_softmax(y + mask)",
    "narrow(log_softmax(wide(y) * 50))",
    "xp.exp((y - xp.amax(y, **row)) * 0.3)",
    "xp.exp(y) / xp.sum(xp.exp(y), **row)",
    "narrow(wide(y) / xp.sqrt(xp.mean(wide(y) ** 2, **row) + 1e-6)) * bias",
    "narrow(standardize(wide(y)))",
    "y / (xp.sum(xp.abs(y), **row) + 1)",
    "xp.where(y == xp.amax(y, **row), y, 0)",
    "xp.concatenate([-y[:, half:], y[:, :half]], axis=1)",
)
#: Each makes a result from `y`.
ENDS = (
    "y",
    "y @ v",
    "y @ v",
    "xp.sum(wide(y), axis=1)",
    "xp.sum(wide(y), axis=0)",
    "xp.amax(y, axis=1)",
    "xp.amax(xp.abs(wide(y)), axis=1)",
    "xp.amax(y, axis=0)",
    "xp.argmax(y, axis=1)",
    "xp.any(wide(y) == xp.amax(wide(y), **row), axis=1)",
    "xp.isfinite(y)",
    "xp.sum(softmax(wide(y)), axis=1)",
    "pick(log_softmax(wide(y)), labels)",
    "pick(log_softmax(wide(y + mask)), labels)",
    "xp.mean(log_softmax(wide(y + mask)), axis=1)",
    "xp.sum(log_softmax(wide(y)) * (labels == columns(y)), axis=1)",
    "xp.mean((wide(y) - xp.amax(wide(y), **row)) ** 2, axis=1)",
    "xp.mean((wide(y) - xp.mean(wide(y), **row)) ** 2, axis=1)",
)
#: The last is more than a cluster of tiles spans.
WIDTHS = (8, 24, 40, 136, 520, 2304, 2304)
DIFFERENTIATED = ("x", "w", "v", "bias")


@dataclass(frozen=True)
class Program:
    #: Defines `f(x, w, v, bias, mask, labels)`, which returns a tuple.
    source: str
    dtype: str
    data: str
    has_gradients: bool
    inputs: dict[str, Array]

    def __str__(self) -> str:
        shapes = ", ".join(f"{name} {x.shape}" for name, x in self.inputs.items())
        gradients = ", with gradients" if self.has_gradients else ""
        return f"# {self.dtype}, {self.data} data{gradients}: {shapes}\n{self.source}"


def _write(choices: random.Random, width: int) -> str:
    lines = [f"half = {width // 2}", f"z = y = {choices.choice(STARTS)}"]
    results: list[str] = []
    steps = choices.randint(0, 3)
    for step in range(steps + 1):
        if step == steps or choices.random() < 0.3:
            results.append(f"result{len(results)}")
            lines.append(f"{results[-1]} = {choices.choice(ENDS)}")
        if step < steps:
            lines.append(f"z, y = y, {choices.choice(STEPS)}")
    lines.append(f"return {', '.join(results)},")
    return "\n    ".join(["def f(x, w, v, bias, mask, labels):", *lines])


def generate(seed: int) -> Program:
    choices, numbers = random.Random(seed), np.random.default_rng(seed)
    dtype = choices.choice(("bfloat16", "bfloat16", "float16", "float32"))
    rows, depth, width = (
        choices.choice((3, 12, 70)),
        choices.choice((16, 48, 272)),
        choices.choice(WIDTHS),
    )
    kinds: dict[str, Callable[[Array], Array]] = {
        "normal": lambda x: x,
        "tied": np.sign,
        "offset": lambda x: x / 4 + 3,
        "large": lambda x: x * 150,
        "tiny": lambda x: x / 1000,
    }
    data = choices.choice(list(kinds))
    x, w = (kinds[data](numbers.normal(size=shape)) for shape in ((rows, depth), (depth, width)))

    # The first row is padding.
    lowest = -65504 if dtype == "float16" else choices.choice((-1e9, -3.38e38))
    mask = np.where(numbers.random((rows, width)) < 0.3, choices.choice((lowest, -np.inf)), 0)
    mask[:, 0], mask[0] = 0, lowest
    inputs = {
        "x": x,
        "w": w / 4,
        "v": numbers.normal(size=(width, 16)) / 4,
        "bias": numbers.normal(size=width),
        "mask": mask,
        "labels": numbers.integers(width, size=(rows, 1)),
    }
    return Program(_write(choices, width), dtype, data, choices.random() < 0.5, inputs)
