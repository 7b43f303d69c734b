"""Our custom ops. torch.ops.gpufuse.region runs a compiled region."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from .._program import Program
from ._builder import Extent


@dataclass(frozen=True)
class CompiledRegion:
    program: Program
    results: list[tuple[tuple[Extent, ...], torch.dtype]]
    device: torch.device
    #: The position and type of each input that is a scalar from the host.
    host_scalars: dict[int, torch.dtype]

    def allocate(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Works on real and on fake tensors."""

        def evaluate(extent: Extent) -> int | torch.SymInt:
            sizes = [inputs[position].shape[dim] for position, dim in extent.dims]
            return math.prod(sizes, start=extent.factor)

        return [
            torch.empty(list(map(evaluate, shape)), dtype=dtype, device=self.device)
            for shape, dtype in self.results
        ]

    def __call__(self, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        # For CUDA graphs Inductor uploads all scalars as one vector, of the widest of their types.
        for position, dtype in self.host_scalars.items():
            inputs[position] = inputs[position].to(dtype)
        results = self.allocate(inputs)
        # PyTorch's allocator shares the memory between regions, and knows about graph capture.
        size = self.program.workspace_bytes(*inputs)
        workspace = torch.empty(size, dtype=torch.uint8, device=self.device) if size else None
        # The dispatcher has dealt with gradients and lazy negation.
        self.program._native.run(tuple(inputs), tuple(results), workspace, None)
        return results


#: By a hash of their IR and options. Code that Inductor caches on disk holds these keys, and
#: finds them here because each process partitions a graph before Inductor sees it.
REGIONS: dict[str, CompiledRegion] = {}

_library = torch.library.Library("gpufuse", "DEF")
_library.define(
    "region(str key, Tensor[] inputs) -> Tensor[]",
    tags=(torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag),
)
_library.impl("region", lambda key, inputs: REGIONS[key](inputs), "CompositeExplicitAutograd")
torch.library.register_fake(
    "gpufuse::region", lambda key, inputs: REGIONS[key].allocate(inputs), lib=_library
)

region_op = torch.ops.gpufuse.region.default

# Gives `x`, and tells the region that reads it that `saved` is `lhs @ rhs + bias`. It lasts only
# from the joint graph until the regions are taken.
_library.define(
    "beside_product(Tensor x, Tensor saved, Tensor lhs, Tensor rhs, Tensor? bias) -> Tensor"
)
_library.impl("beside_product", lambda x, *_: x.clone(), "CompositeExplicitAutograd")
beside_product_op = torch.ops.gpufuse.beside_product.default
