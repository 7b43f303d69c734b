"""Hands the regions of one ATen graph to the compiler."""

from __future__ import annotations

import dataclasses
import warnings
from typing import NamedTuple

import torch
from torch.fx import GraphModule

from .._native import Error
from .._program import Program
from . import _compare, _private, _store
from ._indices import prove_indices
from ._lowering import Role
from ._op import REGIONS
from ._partition import partition
from ._recipe import Recipe
from ._region import Region, classify, name_op, translate
from ._report import FallbackWarning, GraphReport, LeftOp, RegionReport, publish
from ._rewrite import replace_regions
from ._routing import combine_in_order
from ._settings import Settings
from ._shared import decide_once
from ._types import UnsupportedError

_CONTROL_FLOW = ("invoke_subgraph", "cond", "while_loop")


class _Verdict(NamedTuple):
    #: The region's key in `REGIONS`, if we take it.
    key: str | None = None
    #: Otherwise, why PyTorch runs it.
    declined: str | None = None


#: By a digest of the recipe and the settings, so that equal layers compile and warn only once.
_verdicts: dict[str, _Verdict] = {}


def _fall_back(reason: str, settings: Settings) -> str:
    warnings.warn(f"gpufuse leaves a region to PyTorch: {reason}", FallbackWarning, stacklevel=1)
    # The cause may be fixed before the next start, so PyTorch must not reuse a cached graph that
    # has this fallback.
    _store.forget(settings.identity)
    return reason


def _find_loss(region: Region, key: str, program: Program, settings: Settings) -> str | None:
    """Returns a reason to decline the region if PyTorch's version is faster, and otherwise None."""

    def race() -> str | None:
        ours, theirs = _compare.time_both(region, key, settings)
        if ours <= theirs:
            return None
        source = "on the simulator" if settings.simulate else "measured"
        return f"it takes {ours * 1e6:.1f} us ({source}), and PyTorch {theirs * 1e6:.1f} us"

    try:
        if not (cache := settings.compiler_options.get("cache")):
            return race()
        # The key leaves out the device's number, so that all ranks share it. It has the program's
        # bytes, so that changed kernels are timed again.
        card = None if settings.simulate else torch.cuda.get_device_name(region.device)
        facts = bytes(program), card, torch.__version__, sorted(settings.inductor_options.items())
        return decide_once(cache, _store.digest(*facts, settings.inductor), race)
    except RuntimeError as error:
        return _fall_back(
            f'it could not be timed, which "compare": False would skip: {error}', settings
        )


def _build(region: Region, recipe: Recipe, settings: Settings) -> _Verdict:
    try:
        program = recipe.build()
    except Error as error:
        return _Verdict(declined=_fall_back(f"it failed to compile: {error}", settings))

    updates = dict(pair for pair in recipe.updates.items() if pair in program.in_place)
    # Once a tuning cache holds the results, a later process only has to read them.
    tunes = recipe.tunes and not recipe.options.get("cache")
    key = REGIONS.add(dataclasses.replace(recipe, updates=updates, tunes=tunes), program)
    if loss := settings.compares and _find_loss(region, key, program, settings):
        del REGIONS[key]
        return _Verdict(declined=loss)
    return _Verdict(key=key)


def _find_bodies(module: GraphModule) -> list[GraphModule]:
    """The subgraphs of control-flow ops. Those of other higher-order ops are left alone, because
    Inductor inlines them into Triton kernels."""
    bodies = [
        module.get_submodule(operand.target)
        for node in module.graph.nodes
        if _private.is_higher_order(node) and name_op(node) in _CONTROL_FLOW
        for operand in node.all_input_nodes
        if operand.op == "get_attr" and isinstance(getattr(module, operand.target, 0), GraphModule)
    ]
    return list(dict.fromkeys(bodies))


def offload(module: GraphModule, settings: Settings, is_backward: bool) -> None:
    """Replaces each region that is worth taking with a call of our op."""
    for body in _find_bodies(module):
        offload(body, settings, is_backward)
    if settings.fuses:
        combine_in_order(module.graph, is_batch_invariant=settings.is_batch_invariant)
    prove_indices(module.graph)
    roles, refusals = classify(module.graph, settings.device_type)
    regions = partition(module.graph, roles)
    taken, reports = [], []
    for members in regions:
        ops = [name_op(node) for node in members]
        try:
            region = translate(members, roles)
        except UnsupportedError as error:
            reports.append(RegionReport(ops, str(error), "", {}))
            continue
        options = settings.options_for(region.device)
        options.setdefault("fast_accum", region.fast_accum)
        recipe = Recipe(
            region.mlir,
            options,
            "sim" if settings.simulate else "gpu",
            region.device,
            region.results,
            region.host_scalars,
            region.updates,
            settings.tune,
            settings.trials,
        )
        seen = _store.digest(recipe, settings)
        if seen not in _verdicts:
            _verdicts[seen] = _build(region, recipe, settings)
        key, declined = _verdicts[seen]
        origins = region.origins
        reports.append(RegionReport(ops, declined, region.mlir, options, origins))
        if key:
            own = dataclasses.replace(REGIONS[key].recipe, origins=origins)
            taken.append((region, own.to_key()))

    left = {node: LeftOp(name_op(node), reason) for node, reason in refusals.items()}
    inside = {node for members in regions for node in members}
    left |= {
        node: LeftOp(name_op(node), "it follows no GEMM, and is not computed for one region alone")
        for node, role in roles.items()
        if role is Role.COMPUTE and node not in inside
    }
    for write in replace_regions(module.graph, taken, stays_functional=settings.inductor):
        del left[write]
    module.recompile()
    publish(GraphReport(is_backward, reports, list(left.values())))
