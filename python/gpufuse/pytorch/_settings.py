"""The `mode` and `options` of torch.compile."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import torch

from .._options import Options, count_bytes, spell
from . import _private

_OWN_OPTIONS = ("simulate", "inductor", "tune", "trials", "compare")


def allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


@dataclass(frozen=True)
class Settings:
    compiler_options: Options
    inductor_options: dict[str, Any]
    #: Takes CPU tensors in place of CUDA ones, and runs them on the simulator.
    simulate: bool = False
    #: If false, what we do not take runs eagerly.
    inductor: bool = True
    tune: bool = False
    trials: int | None = None
    #: Times each region against PyTorch's version. By default, only on a GPU.
    compare: bool | None = None

    @staticmethod
    def parse(mode: str | None, options: Mapping[str, Any]) -> Settings:
        own: dict[str, Any] = {"tune": mode is not None and mode.startswith("max-autotune")}
        compiler = {}
        inductor = dict(_private.list_mode_options(mode)) if mode else {}
        for name, value in options.items():
            if name in _OWN_OPTIONS:
                own[name] = value
            elif name in Options.__annotations__:
                compiler[name] = value
            elif name in _private.list_options():
                inductor[name] = value
            else:
                known = ", ".join([*_OWN_OPTIONS, *Options.__annotations__])
                raise ValueError(f"unknown option {name!r}; use Inductor's, or one of {known}")
        return Settings(cast(Options, compiler), inductor, **own)

    @property
    def identity(self) -> object:
        """What decides a graph's regions, besides the graph and Inductor's options."""
        own = [getattr(self, name) for name in _OWN_OPTIONS]
        return own, allows_tf32(), sorted(spell(self.compiler_options))

    @property
    def device_type(self) -> str:
        return "cpu" if self.simulate else "cuda"

    @property
    def compares(self) -> bool:
        if self.is_batch_invariant:
            # A region that is slower at one batch size would be left to PyTorch there, and so give
            # different bits.
            return False
        return not self.simulate if self.compare is None else self.compare

    @property
    def uses_cuda_graphs(self) -> bool:
        default = _private.inductor_config.triton.cudagraphs
        return self.inductor and bool(self.inductor_options.get("triton.cudagraphs", default))

    @property
    def fuses(self) -> bool:
        return self.compiler_options.get("fusion") != "none"

    @property
    def is_strict(self) -> bool:
        return self.compiler_options.get("numerics") == "strict"

    @property
    def is_batch_invariant(self) -> bool:
        return bool(self.compiler_options.get("batch_invariant"))

    @property
    def max_workspace(self) -> int | None:
        return count_bytes(self.compiler_options.get("max_workspace", ""))

    def options_for(self, device: torch.device) -> Options:
        options = self.compiler_options.copy()
        options.setdefault("tf32", allows_tf32())
        if device.type == "cuda":
            options.setdefault("ordinal", device.index)
        return options
