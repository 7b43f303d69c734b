"""Runs a program in PyTorch or JAX: by the framework itself, or through gpufuse."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .generator import DIFFERENTIATED, Array, Program

Function = Callable[..., Any]


class Framework:
    """An instance computes in one type. Its public methods are what programs may call."""

    xp: Any

    def __init__(self, program: Program, dtype: str) -> None:
        self._program, self._dtype = program, dtype
        names = {name: getattr(self, name) for name in dir(self) if not name.startswith("_")}
        names["row"] = {"axis": 1, "keepdims": True}
        names["lowest"] = float(self.xp.finfo(getattr(self.xp, program.dtype)).min)
        exec(program.source, names)
        self._function: Function = names["f"]

    def _cast(self, x: Any, dtype: str) -> Any:
        raise NotImplementedError

    def run(self, inputs: dict[str, Array], is_fused: bool = False) -> list[Array]:
        """The results and then any gradients, in float64. Inputs have the program's precision."""
        raise NotImplementedError

    def narrow(self, x: Any) -> Any:
        return self._cast(x, self._dtype)

    def wide(self, x: Any) -> Any:
        return x if self._dtype == "float64" else self._cast(x, "float32")

    def columns(self, x: Any) -> Any:
        return self.xp.arange(x.shape[1])

    def standardize(self, x: Any) -> Any:
        centred = x - self.xp.mean(x, axis=1, keepdims=True)
        return centred / self.xp.sqrt(self.xp.mean(centred**2, axis=1, keepdims=True) + 1e-5)


def _draw_cotangent(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(0).integers(1, 5, shape) / 4


class PyTorch(Framework):
    def __init__(self, program: Program, dtype: str, inductor: bool = False) -> None:
        import torch

        self.xp, self.gelu, self._inductor = torch, torch.nn.functional.gelu, inductor
        super().__init__(program, dtype)

    def _cast(self, x: Any, dtype: str) -> Any:
        return x.to(getattr(self.xp, dtype))

    def softmax(self, x: Any) -> Any:
        return x.softmax(1)

    def log_softmax(self, x: Any) -> Any:
        return x.log_softmax(1)

    def pick(self, x: Any, labels: Any) -> Any:
        return x.gather(1, labels)

    def run(self, inputs: dict[str, Array], is_fused: bool = False) -> list[Array]:
        import gpufuse.pytorch

        torch, function = self.xp, self._function
        tensors = {name: torch.from_numpy(x) for name, x in inputs.items()}
        for name, x in tensors.items():
            if x.is_floating_point():
                x = self.narrow(self._cast(x, self._program.dtype)).clone()
                tensors[name] = x.requires_grad_(
                    self._program.has_gradients and name in DIFFERENTIATED
                )
        if is_fused:
            torch.compiler.reset()
            options = {"simulate": True, "inductor": self._inductor}
            function = torch.compile(function, backend="gpufuse", options=options, fullgraph=True)
        with warnings.catch_warnings():
            warnings.simplefilter("error", gpufuse.pytorch.FallbackWarning)
            results = list(function(**tensors))
            if ends := [y for y in results if y.requires_grad]:
                cotangents = [torch.from_numpy(_draw_cotangent(y.shape)).to(y.dtype) for y in ends]
                leaves = [tensors[name] for name in DIFFERENTIATED]
                results += torch.autograd.grad(ends, leaves, cotangents, materialize_grads=True)
        return [y.detach().double().numpy() for y in results]


class Jax(Framework):
    def __init__(self, program: Program, dtype: str) -> None:
        import jax

        jax.config.update("jax_platforms", "cpu")
        self._jax, self.xp, self.gelu = jax, jax.numpy, jax.nn.gelu
        self.softmax, self.log_softmax = jax.nn.softmax, jax.nn.log_softmax
        super().__init__(program, dtype)

    def _cast(self, x: Any, dtype: str) -> Any:
        return x.astype(dtype)

    def pick(self, x: Any, labels: Any) -> Any:
        return self.xp.take_along_axis(x, labels, 1)

    def _differentiate(self, *arrays: Any) -> list[Any]:
        leaves, rest = arrays[: len(DIFFERENTIATED)], arrays[len(DIFFERENTIATED) :]

        def compute(*leaves: Any) -> tuple[list[Any], Any]:
            results = self._function(*leaves, *rest)
            return [y for y in results if self.xp.issubdtype(y.dtype, self.xp.floating)], results

        ends, pull_back, results = self._jax.vjp(compute, *leaves, has_aux=True)
        cotangents = [self.xp.asarray(_draw_cotangent(y.shape), y.dtype) for y in ends]
        return [*results, *pull_back(cotangents)]

    def run(self, inputs: dict[str, Array], is_fused: bool = False) -> list[Array]:
        import gpufuse

        function = self._differentiate if self._program.has_gradients else self._function
        with self._jax.enable_x64(self._dtype == "float64"):
            arrays = [
                self.narrow(self.xp.asarray(x, self._program.dtype))
                if x.dtype.kind == "f"
                else self.xp.asarray(x)
                for x in inputs.values()
            ]
            if is_fused:
                function = gpufuse.compile(function, *arrays, device="sim")
            elif not hasattr(self, "_jitted"):
                # XLA then rounds wherever the program does, as it would op by op.
                options = {"xla_allow_excess_precision": False}
                function = self._jitted = self._jax.jit(function, compiler_options=options)
            else:
                function = self._jitted
            return [np.asarray(y, np.float64) for y in function(*arrays)]
