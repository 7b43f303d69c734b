"""Replaces regions of a graph with calls."""

from __future__ import annotations

import graphlib
import heapq
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from . import _private
from ._op import region_op
from ._partition import list_predecessors
from ._region import Region
from ._types import SYMBOLIC_DTYPES, invert

aten = torch.ops.aten


def _call(graph: Graph, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
    node = graph.call_function(target, args, kwargs)
    fake_args, fake_kwargs = map_arg((args, kwargs), lambda operand: operand.meta["val"])
    node.meta["val"] = target(*fake_args, **fake_kwargs)
    # Inductor gives a custom op's inputs the strides that these have.
    node.meta["eager_input_vals"] = (fake_args, fake_kwargs)
    return node


def _permute(graph: Graph, node: Node, order: list[int]) -> Node:
    return node if order == sorted(order) else _call(graph, aten.permute.default, node, order)


def _move(graph: Graph, node: Node, device: torch.device) -> Node:
    """A scalar from the host is copied by an op of the graph, which Inductor keeps out of its
    CUDA graphs. If our op read it, a replay would use the value at the time of capture."""
    value = node.meta["val"]
    if dtype := SYMBOLIC_DTYPES.get(type(value)):
        return _call(graph, aten.scalar_tensor.default, node, dtype=dtype, device=device)
    return node if value.device == device else _call(graph, _private.device_put, node, device, True)


def _insert_call(graph: Graph, region: Region, key: str) -> dict[Node, Node]:
    """Returns the node that stands for each output."""
    last = region.members[-1]
    with _private.detect_fake_mode([last.meta["val"]]), graph.inserting_before(last.next):
        inputs = [
            _permute(graph, _move(graph, port.node, region.device), port.order)
            for port in region.inputs
        ]
        inputs += [
            _call(graph, aten.empty.memory_format, [n, 0], dtype=torch.int8, device=region.device)
            for n in region.sizes
        ]
        call = _call(graph, region_op, key, inputs)
        return {
            port.node: _permute(graph, _call(graph, operator.getitem, call, i), invert(port.order))
            for i, port in enumerate(region.outputs)
        }


def _sort(graph: Graph) -> None:
    """Delays each node until its predecessors have run, and otherwise keeps the order."""
    predecessors = list_predecessors(graph)
    places = {node: place for place, node in enumerate(predecessors)}
    sorter = graphlib.TopologicalSorter(predecessors)
    sorter.prepare()
    output = graph.output_node()
    ready: list[tuple[int, Node]] = []
    while True:
        for node in sorter.get_ready():
            heapq.heappush(ready, (places[node], node))
        _, node = heapq.heappop(ready)
        if node is output:
            return
        output.prepend(node)
        sorter.done(node)


def replace_regions(module: GraphModule, regions: list[tuple[Region, str]]) -> None:
    """Each region comes with its key in `REGIONS`."""
    graph = module.graph
    replacements: dict[Node, Node] = {}
    for region, key in regions:
        replacements |= _insert_call(graph, region, key)
    for old, new in replacements.items():
        old.replace_all_uses_with(new)
    _sort(graph)
    graph.eliminate_dead_code()
    module.recompile()
