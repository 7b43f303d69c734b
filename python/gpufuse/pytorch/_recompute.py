"""Keeps a backward pass from giving a tensor a second value.

AOTAutograd saves memory by computing tensors again in the backward pass. Two compilers, or two
kernels, need not agree on the last bits. That is harmless unless the tensor then meets its own
maximum or mean from the forward pass: no element equals that maximum, and a softmax does not sum
to 1. So what such a reduction reads is never computed again.
"""

from __future__ import annotations

import torch
from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from . import _private

aten = torch.ops.aten

_SHIFTS = (aten.amax, aten.amin, aten.max, aten.min, aten.mean, aten.var_mean, aten.logsumexp)
_EXACT = (aten.abs, aten.clone, aten.neg, aten._unsafe_view)


def _get_packet(node: Node) -> object:
    return getattr(node.target, "overloadpacket", None)


def _is_exact(node: Node) -> bool:
    """Whether its value follows from its first operand's with no rounding."""
    if node.target is _private.convert_element_type:
        return bool(node.args[1].itemsize > node.args[0].meta["val"].dtype.itemsize)
    if _get_packet(node) is aten.mul:
        return node.args[1] in (1, -1)
    return _get_packet(node) in _EXACT or getattr(node.target, "is_view", False)


def ban_recomputation(joint: Graph) -> None:
    for node in joint.nodes:
        if _get_packet(node) not in _SHIFTS:
            continue
        source = node.args[0]
        while _is_exact(source):
            source = source.args[0]
        # A checkpoint computes the reduction again too.
        if source.op == "call_function" and "recompute" not in source.meta:
            source.meta["recompute"] = CheckpointPolicy.MUST_SAVE
            _private.keep_rounding(source)
