"""Replaces regions of a graph with calls."""

from __future__ import annotations

import graphlib
import heapq
import operator

import torch
from torch.fx import Graph, GraphModule, Node

from . import _private
from ._fx import call, is_pointwise, is_view, search
from ._op import beside_product_op, region_op
from ._partition import list_predecessors
from ._region import Region
from ._types import SYMBOLIC_DTYPES, invert

aten = torch.ops.aten


def _permute(graph: Graph, node: Node, order: list[int]) -> Node:
    return node if order == sorted(order) else call(graph, aten.permute.default, node, order)


def _move(graph: Graph, node: Node, device: torch.device) -> Node:
    """A scalar from the host is copied by an op of the graph, which Inductor keeps out of its
    CUDA graphs. If our op read it, a replay would use the value at the time of capture."""
    value = node.meta["val"]
    if dtype := SYMBOLIC_DTYPES.get(type(value)):
        return call(graph, aten.scalar_tensor.default, node, dtype=dtype, device=device)
    return node if value.device == device else call(graph, _private.device_put, node, device, True)


def _insert_call(graph: Graph, region: Region, key: str) -> dict[Node, Node]:
    """Returns the node that stands for each output."""
    last = region.members[-1]
    with graph.inserting_before(last.next):
        inputs = [
            _permute(graph, _move(graph, port.node, region.device), port.order)
            for port in region.inputs
        ]
        inputs += [
            call(graph, aten.empty.memory_format, [n, 0], dtype=torch.int8, device=region.device)
            for n in region.sizes
        ]
        results = call(graph, region_op, key, inputs)
        return {
            port.node: _permute(
                graph, call(graph, operator.getitem, results, i), invert(port.order)
            )
            for i, port in enumerate(region.outputs)
        }


def _check_indices(graph: Graph, gather: Node, region: Region) -> None:
    """A kernel cannot raise an error, so PyTorch tests indices that come from outside."""
    source, dim, index = gather.args[:3]
    limit = source.meta["val"].shape[dim]
    inside = {*region.members}
    needed = search([index], lambda n: n.all_input_nodes if n in inside or is_view(n) else [])
    if not isinstance(limit, int) or any(n in inside and not is_pointwise(n) for n in needed):
        return
    with graph.inserting_before(gather):
        ends = call(graph, aten.lt.Scalar, index, 0), call(graph, aten.ge.Scalar, index, limit)
        is_wrong = call(graph, aten.any.default, call(graph, aten.logical_or.default, *ends))
        holds = call(graph, aten.logical_not.default, is_wrong)
        call(graph, aten._assert_async.msg, holds, f"an index is out of bounds for size {limit}")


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
        for node in region.members:
            if node.target is aten.gather.default:
                _check_indices(graph, node, region)
        replacements |= _insert_call(graph, region, key)
    hints = graph.find_nodes(op="call_function", target=beside_product_op)
    if not regions and not hints:
        return
    for old, new in replacements.items():
        old.replace_all_uses_with(new)
    for hint in hints:
        hint.replace_all_uses_with(hint.args[0])
    _sort(graph)
    graph.eliminate_dead_code()
    module.recompile()
