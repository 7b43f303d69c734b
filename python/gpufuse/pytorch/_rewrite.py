"""Replaces regions of a graph with calls."""

from __future__ import annotations

import heapq
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from ._op import region_op
from ._region import Region
from ._types import invert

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
    if node.meta["val"].device == device:
        return node
    return _call(graph, torch.ops.prims.device_put.default, node, device, True)


def _insert_call(graph: Graph, region: Region, key: str) -> dict[Node, Node]:
    """Returns the node that stands for each output."""
    last = region.members[-1]
    with last.meta["val"].fake_mode, graph.inserting_before(last.next):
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
    """Delays each node until its inputs are ready, and otherwise keeps the order."""
    nodes = list(graph.nodes)
    places = {node: place for place, node in enumerate(nodes)}
    waiting = {node: len(node.all_input_nodes) for node in nodes}
    ready = [places[node] for node in nodes if not waiting[node]]
    output = nodes[-1]
    while (node := nodes[heapq.heappop(ready)]) is not output:
        output.prepend(node)
        for user in node.users:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, places[user])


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
