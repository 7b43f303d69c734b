"""Gets functional ATen graphs through torch.export."""

from __future__ import annotations

from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from .._native import Error
from . import _private

aten = torch.ops.aten


def _rename(function: Callable[..., Any]) -> Callable[..., Any]:
    """Export records the source lines only of functions that are called `forward`."""
    if isinstance(function, BuiltinFunctionType):
        # Export needs a signature, which `torch.relu` and its like do not have.
        return lambda *args: function(*args)
    if not isinstance(function, FunctionType):
        return function
    code = function.__code__.replace(co_name="forward")
    twin = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


def export(
    source: Callable[..., Any], examples: tuple[Any, ...], dynamic_shapes: Any
) -> tuple[torch.nn.Module, ExportedProgram]:
    """Without `dynamic_shapes`, the sizes that `mark_dynamic` has marked are dynamic."""

    def find_marks(x: Any) -> dict[int, Any] | None:
        if not isinstance(x, torch.Tensor):
            return None
        return dict.fromkeys(_private.get_marked_dims(x), Dim.AUTO)

    if isinstance(source, torch.nn.Module):
        module = source
    else:
        module = torch.nn.Module()
        module.forward = _rename(source)
    if dynamic_shapes is None:
        dynamic_shapes = torch.export.ShapesCollection()
        for x in _private.pytree.tree_leaves(examples):
            if marks := find_marks(x):
                dynamic_shapes[x] = marks
    # Export would treat a tensor that is passed twice as a single input.
    examples = _private.pytree.tree_map(_separate(dynamic_shapes), examples)
    return module, torch.export.export(module, examples, dynamic_shapes=dynamic_shapes)


def _separate(dynamic_shapes: Any) -> Callable[[Any], Any]:
    """Makes a function that gives a new view of each tensor that it has seen before."""
    seen: set[int] = set()

    def separate(x: Any) -> Any:
        if not isinstance(x, torch.Tensor) or id(x) not in seen:
            seen.add(id(x))
            return x
        twin = x.detach()
        if isinstance(dynamic_shapes, torch.export.ShapesCollection):
            dynamic_shapes[twin] = dynamic_shapes[x]
        return twin

    return separate


def get_decompositions() -> dict[Any, Any]:
    """Inductor's decompositions, which our lowerings expect, except those of attention."""
    table = torch.export.default_decompositions().materialize()
    composites = {op: rule for op, rule in table.items() if _private.is_composite(op)}
    ours = {aten.detach.default: aten.alias.default, aten.lift_fresh_copy.default: torch.clone}
    every = composites | _private.select_decomp_table() | ours
    return {op: rule for op, rule in every.items() if "scaled_dot_product" not in str(op)}


def _find_shared_buffers(exported: ExportedProgram) -> list[str]:
    owners: dict[torch.UntypedStorage, list[str]] = {}
    state = {**exported.constants, **exported.state_dict}
    for name in exported.graph_signature.buffers:
        owners.setdefault(state[name].untyped_storage(), []).append(name)
    return max(owners.values(), key=len, default=[])


def decompose(exported: ExportedProgram, table: dict[Any, Any]) -> ExportedProgram:
    try:
        decomposed = exported.run_decompositions(table)
    except AssertionError as error:
        if len(shared := _find_shared_buffers(exported)) < 2:
            raise
        raise Error(
            f"the buffers {shared} share memory, and PyTorch cannot export an update of one of"
            " them. Register the tensor once"
        ) from error
    # These assertions only restate what tracing has seen, and would force a region to store each
    # tensor that they check.
    graph = decomposed.graph
    for node in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        if node.args[0].op != "placeholder":
            graph.erase_node(node)
    decomposed.graph_module.recompile()
    return decomposed
