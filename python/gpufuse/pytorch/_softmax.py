"""Keeps scaled logits in a form that needs no f32 copy of them.

A softmax of `z * c` would have to save the scaled tensor, which its maximum reads. It takes the
maximum of `z` instead, and scales after the shift. That is not needed under a soft cap, whose
values are small enough to be computed twice.
"""

from __future__ import annotations

import torch
from torch.fx import Graph, Node

from ._fx import CHECKPOINT_KEYS, call, find_linear_followers, get_packet, is_exact, is_view, skip

aten = torch.ops.aten
_LARGEST_CAP = 256


def get_scale(node: Node) -> float | None:
    """The constant that it multiplies its first operand by."""
    if get_packet(node) not in (aten.mul, aten.div) or node.kwargs:
        return None
    factor = node.args[1]
    if not isinstance(factor, (int, float)) or factor == 0:
        return None
    return factor if get_packet(node) is aten.mul else 1 / factor


def is_soft_capped(node: Node) -> bool:
    """Whether it is a small multiple of an f32 tanh."""
    return (
        abs(get_scale(node) or 2 * _LARGEST_CAP) <= _LARGEST_CAP
        and get_packet(skip(node.args[0], is_view)) is aten.tanh
        and node.meta["val"].dtype == torch.float32
    )


def is_softmax_shift(peak: Node) -> bool:
    """Whether it is a maximum that is only subtracted from what it reads."""
    return peak.target is aten.amax.default and all(
        user.target is aten.sub.Tensor and user.args == (peak.args[0], peak) and not user.kwargs
        for user in peak.users
    )


def _shift_first(graph: Graph, peak: Node, scaled: Node) -> None:
    def copy(original: Node, *operands: object) -> Node:
        node = call(graph, original.target, *operands, **original.kwargs)
        node.meta |= {key: original.meta[key] for key in CHECKPOINT_KEYS if key in original.meta}
        return node

    def unscale(node: Node) -> Node:
        return node.args[0] if node is scaled else copy(node, unscale(node.args[0]), *node.args[1:])

    with graph.inserting_before(peak):
        logits = unscale(peak.args[0])
        shifted = copy(next(iter(peak.users)), logits, copy(peak, logits, *peak.args[1:]))
        result = copy(scaled, shifted, scaled.args[1])
    for user in list(peak.users):
        user.replace_all_uses_with(result)
        graph.erase_node(user)
    graph.erase_node(peak)


def shift_before_scaling(joint: Graph) -> None:
    followers = find_linear_followers(joint)
    for peak in joint.find_nodes(op="call_function", target=aten.amax.default):
        scaled = skip(peak.args[0], is_exact)
        if scaled not in followers or not is_softmax_shift(peak) or (get_scale(scaled) or 0) <= 0:
            continue
        # Inductor would rewrite the other overload, to take two maxima and a test for infinity.
        scaled.target = get_packet(scaled).Scalar
        if peak.users and scaled is skip(peak.args[0], is_view) and not is_soft_capped(scaled):
            _shift_first(joint, peak, scaled)
