"""Makes a failing graph smaller, for as long as it still fails."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from .graph import Graph, Node


def with_node(graph: Graph, number: int, node: Node) -> Graph:
    return replace(graph, nodes=[*graph.nodes[:number], node, *graph.nodes[number + 1 :]])


def bypassing(graph: Graph, number: int, source: int) -> Graph:
    def redirect(numbers: tuple[int, ...] | list[int]) -> list[int]:
        return [source if i == number else i for i in numbers]

    nodes = [replace(node, inputs=tuple(redirect(node.inputs))) for node in graph.nodes]
    return replace(graph, nodes=nodes, results=redirect(graph.results))


def simplifications(graph: Graph) -> Iterator[Graph]:
    """Smaller graphs, the boldest first."""
    ops = [i for i, node in enumerate(graph.nodes) if node.kind != "argument"]
    for number in ops:
        if graph.results != [number]:
            yield replace(graph, results=[number])
    if len(graph.results) > 2:
        for dropped in graph.results:
            yield replace(graph, results=[i for i in graph.results if i != dropped])
    for number in reversed(ops):
        node = graph.nodes[number]
        if number not in graph.results:
            yield with_node(graph, number, Node("argument", (), node.shape, node.dtype))
        for source in node.inputs:
            if (graph.nodes[source].shape, graph.nodes[source].dtype) == (node.shape, node.dtype):
                yield bypassing(graph, number, source)
    for i, size in enumerate(graph.sizes):
        for smaller in (1, 2, 8):
            if smaller < size:
                yield replace(graph, sizes=[*graph.sizes[:i], smaller, *graph.sizes[i + 1 :]])


def shrink(graph: Graph, fails: Callable[[Graph], bool], attempts: int) -> Graph:
    """Calls `fails` at most `attempts` times."""
    tried: list[Graph] = []
    while len(tried) < attempts:
        candidates = (candidate.pruned() for candidate in simplifications(graph))
        candidate = next((c for c in candidates if c not in tried), None)
        if candidate is None:
            break
        tried.append(candidate)
        if fails(candidate):
            graph = candidate
    return graph
