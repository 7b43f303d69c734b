"""Where the back end sits in PyTorch's pipeline.

AOTAutograd turns Dynamo's graph into functional ATen graphs, forward and backward. We take our
regions out of each, just before Inductor would lower it. Before that, while the two are still one
joint graph, we choose what the forward pass saves.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule

from . import _private, _store
from ._dropout import hash_dropout_masks
from ._indices import prove_indices
from ._offload import offload
from ._recompute import ban_recomputation
from ._report import FallbackWarning, is_watched
from ._routing import combine_in_order
from ._saving import split_joint_graph
from ._scores import move_scores
from ._settings import Settings
from ._softmax import shift_before_scaling


def _prepare(settings: Settings, joint: Graph) -> None:
    if settings.fuses and not _private.get_option(settings.inductor_options, "fallback_random"):
        hash_dropout_masks(joint, settings.device_type)
    if settings.fuses:
        combine_in_order(joint, is_batch_invariant=settings.is_batch_invariant)
    if settings.fuses and not settings.is_strict:
        move_scores(joint)
    prove_indices(joint)
    ban_recomputation(joint, settings.max_workspace)


def _compile_with_inductor(
    module: GraphModule, examples: Sequence[Any], settings: Settings
) -> Callable[..., Any]:
    def compile_graph(graph: GraphModule, inputs: Sequence[Any], **kwargs: Any) -> Any:
        offload(graph, settings, is_backward=kwargs.get("is_backward", False))
        return _private.compile_fx_inner(graph, inputs, **kwargs)

    # The keys of PyTorch's caches do not depend on the back end, but do on the UUIDs of custom
    # passes. So these passes carry our identity, which keeps our graphs apart from Inductor's.
    ours = _store.identify(settings.identity)
    prepare = functools.partial(_prepare, settings)
    options = settings.inductor_options
    options = _private.add_joint_pass(options, shift_before_scaling, ours, is_last=False)
    options = _private.add_joint_pass(options, prepare, ours, is_last=True)
    options = _private.set_partitioner(options, functools.partial(split_joint_graph, settings))
    compiled: Callable[..., Any] = _private.compile_fx(
        module, examples, inner_compile=compile_graph, config_patches=options
    )
    return compiled


def _compile_without_inductor(
    module: GraphModule, examples: Sequence[Any], settings: Settings
) -> Callable[..., Any]:
    def compile_graph(graph: GraphModule, inputs: Sequence[Any], is_backward: bool) -> Any:
        offload(graph, settings, is_backward)
        return _private.make_boxed_func(graph.forward)

    def split(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
        shift_before_scaling(joint.graph)
        _prepare(settings, joint.graph)
        return split_joint_graph(settings, joint, *args, **kwargs)

    compiled: Callable[..., Any] = _private.aot_autograd(
        fw_compiler=functools.partial(compile_graph, is_backward=False),
        bw_compiler=functools.partial(compile_graph, is_backward=True),
        decompositions=_private.select_decomp_table(),
        partition_fn=split,
        keep_inference_input_mutations=True,
    )(module, examples)
    return compiled


@functools.cache
def _warn_of_missing_names() -> None:
    warnings.warn(
        f"gpufuse leaves every graph to PyTorch, whose release {torch.__version__} lacks"
        f" {', '.join(_private.missing)}. A newer gpufuse may support it.",
        FallbackWarning,
        stacklevel=1,
    )


def _leave_to_pytorch(
    module: GraphModule, examples: Sequence[Any], mode: str | None, options: Mapping[str, Any]
) -> Callable[..., Any]:
    _warn_of_missing_names()
    needed = _private.inductor_compile, _private.list_mode_options, _private.list_options
    if None in needed or not (settings := Settings.parse(mode, options)).inductor:
        compiled: Callable[..., Any] = module.forward
    else:
        compiled = _private.inductor_compile(module, examples, settings.inductor_options)
    return compiled


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(backend="gpufuse")` calls."""
    if _private.missing:
        return _leave_to_pytorch(module, examples, mode, options or {})
    settings = Settings.parse(mode, options or {})
    compile_rest = _compile_with_inductor if settings.inductor else _compile_without_inductor
    uncached = {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}
    with _private.functorch_config.patch(uncached if is_watched() else {}):
        return compile_rest(module, examples, settings)
