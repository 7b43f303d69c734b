"""Takes the tokens of a mixture of experts back to their places without a scatter that adds.

Each token has as many rows as it chose experts, and a sort has ordered them. So adding the rows
up by token is undoing that sort, and then summing a few neighbours.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import Graph, Node

from ._fx import (
    CHECKPOINT_KEYS,
    call,
    count_elements,
    get_packet,
    get_shape,
    is_grouped,
    is_reshape,
    is_view,
    skip,
)
from ._indices import Access, Indices, get_divisor
from ._partition import sort_nodes
from ._types import ONE

aten = torch.ops.aten
Emit = Callable[..., Node]


@contextlib.contextmanager
def emitting_beside(node: Node) -> Iterator[Emit]:
    """New nodes belong to the checkpoint that `node` is in."""

    def emit(*args: Any, **kwargs: Any) -> Node:
        new = call(node.graph, *args, **kwargs)
        new.meta |= {key: node.meta[key] for key in CHECKPOINT_KEYS if key in node.meta}
        return new

    with node.graph.inserting_before(node):
        yield emit


def make_contiguous(emit: Emit, node: Node) -> Node:
    if node.meta["val"].is_contiguous():
        return node
    return emit(aten.clone.default, node, memory_format=torch.contiguous_format)


def spell_shape(node: Node) -> list[int] | None:
    """The node's shape as an argument of `view`. None if more than one extent is dynamic."""
    sizes = [size.factor if size.is_static else -1 for size in get_shape(node)]
    return sizes if sizes.count(-1) <= 1 else None


def unsort(emit: Emit, indices: Indices, rows: Node, order: Node, replaced: Node) -> Node:
    """Row `order[i]` of the result is row `i`."""
    if inverse := indices.find_inverse(order, replaced):
        return make_contiguous(emit, emit(aten.index.Tensor, rows, [inverse]))
    empty = emit(aten.empty_like.default, rows, memory_format=torch.contiguous_format)
    return emit(aten.index_put.default, empty, [order], rows)


def _index_whole_rows(emit: Emit, node: Node) -> Node | None:
    """Rewrites a `gather` or `scatter` whose index is one broadcast column, and so moves whole
    rows, as `index` or `index_put`."""
    if node.target not in (aten.gather.default, aten.scatter.src, aten.scatter_add.default):
        return None
    x, dim, index, *values = node.args
    shape = get_shape(index)
    if (
        (dim, len(shape)) not in ((0, 2), (-2, 2))
        or get_packet(index) is not aten.expand
        or get_shape(index.args[0]) != (shape[0], ONE)
        or get_shape(x)[1] != shape[1]
    ):
        return None
    column = skip(index.args[0], is_reshape)
    if get_shape(column) != shape[:1]:
        column = emit(aten.select.int, index.args[0], 1, 0)
    if node.target is aten.gather.default:
        return emit(aten.index.Tensor, x, [column])
    if get_shape(values[0]) != shape:
        return None
    return emit(aten.index_put.default, x, [column], values[0], node.target is not aten.scatter.src)


def _is_zero(node: Node) -> bool:
    node = skip(node, is_view)
    return get_packet(node) is aten.full and node.args[1] == 0


def _combine(emit: Emit, node: Node, indices: Indices, keeps_order: bool) -> Node | None:
    """Rewrites a scatter by a permutation as a gather, and one that adds at `order // choices` as
    an unsort and a sum."""
    access = Access.of(node)
    if not access or not access.values or list(access.indices) != [0] or node.kwargs:
        return None
    index, rows, (tokens, *rest) = access.indices[0], access.values, get_shape(node)
    if get_shape(rows) != (count_elements(index), *rest):
        return None
    keeps_base = access.adds and not _is_zero(access.tensor)
    if indices.prove(access).permutes and indices.is_permutation(index):
        inverse = None if keeps_base else indices.find_inverse(index, node)
        return inverse and emit(aten.index.Tensor, rows, [inverse])

    quotient = skip(index, is_reshape)
    if keeps_order or not access.adds or (choices := get_divisor(quotient)) is None:
        return None
    order, sizes = skip(quotient.args[0], is_reshape), (choices, *rest)
    if (
        not indices.is_permutation(order)
        or count_elements(order) != tokens * choices
        or not all(size.is_static for size in sizes)
        or not node.meta["val"].is_floating_point()
    ):
        return None
    by_token = unsort(emit, indices, rows, order, node)
    by_token = emit(aten.view.default, by_token, [-1, *(size.factor for size in sizes)])
    sums = emit(aten.sum.dim_IntList, by_token, [1])
    return emit(aten.add.Tensor, access.tensor, sums) if keeps_base else sums


def combine_in_order(graph: Graph, *, is_batch_invariant: bool = False) -> None:
    """A scatter adds a token's rows by expert, and the sum that replaces it adds them by choice.
    Whether the sizes prove that legal can differ between a static batch and a dynamic one, so a
    batch-invariant graph keeps its scatter."""
    if not any(map(is_grouped, graph.nodes)):
        return
    combine = functools.partial(_combine, indices=Indices(), keeps_order=is_batch_invariant)
    for rewrite in (_index_whole_rows, combine):
        for node in list(graph.nodes):
            with emitting_beside(node) as emit:
                if (new := rewrite(emit, node)) and node.meta["val"].is_contiguous():
                    node.replace_all_uses_with(make_contiguous(emit, new))
        sort_nodes(graph)
        graph.eliminate_dead_code()
