"""Where the back end sits in PyTorch's pipeline.

AOTAutograd turns Dynamo's graph into functional ATen graphs, forward and backward. We take our
regions out of each, just before Inductor would lower it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch._functorch.config
from torch.fx import GraphModule

from ._offload import offload
from ._settings import Settings


def _compile_with_inductor(
    module: GraphModule, examples: Sequence[Any], settings: Settings
) -> Callable[..., Any]:
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner

    def compile_graph(graph: GraphModule, inputs: Sequence[Any], **kwargs: Any) -> Any:
        offload(graph, settings, is_backward=kwargs.get("is_backward", False))
        return compile_fx_inner(graph, inputs, **kwargs)

    compiled: Callable[..., Any] = compile_fx(
        module, examples, inner_compile=compile_graph, config_patches=settings.inductor_options
    )
    return compiled


def _compile_without_inductor(
    module: GraphModule, examples: Sequence[Any], settings: Settings
) -> Callable[..., Any]:
    from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
    from torch._dynamo.backends.common import aot_autograd
    from torch._inductor.decomposition import select_decomp_table

    def compile_graph(graph: GraphModule, inputs: Sequence[Any], is_backward: bool) -> Any:
        offload(graph, settings, is_backward)
        return make_boxed_func(graph.forward)

    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=functools.partial(compile_graph, is_backward=False),
        bw_compiler=functools.partial(compile_graph, is_backward=True),
        decompositions=select_decomp_table(),
        partition_fn=min_cut_rematerialization_partition,
    )(module, examples)
    return compiled


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(backend="gpufuse")` calls."""
    settings = Settings.parse(mode, options or {})
    compile_rest = _compile_with_inductor if settings.inductor else _compile_without_inductor
    # That cache knows nothing of back ends: a hit would skip us, or give our ops to plain Inductor.
    with torch._functorch.config.patch(
        enable_autograd_cache=False, enable_remote_autograd_cache=False
    ):
        return compile_rest(module, examples, settings)
