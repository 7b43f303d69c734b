"""Every name of PyTorch's that is private or experimental, and so may move in a release.

One that is not found is None here, and is listed in `missing`. The extension looks up one more by
itself, in native/WarmCalls.cpp, and falls back to a public name.
"""

from __future__ import annotations

import contextlib
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import Graph, Node

missing: list[str] = []


def _find(*paths: str) -> Any:
    """Tries each place where a supported release has kept the name."""
    for path in paths:
        with contextlib.suppress(ImportError, AttributeError):
            return pkgutil.resolve_name(path)
    missing.append(paths[0].replace(":", "."))
    return None


aot_autograd = _find("torch._dynamo.backends.common:aot_autograd")
functorch_config = _find("torch._functorch.config:")
make_boxed_func = _find("functorch.compile:make_boxed_func")
min_cut_rematerialization_partition = _find("functorch.compile:min_cut_rematerialization_partition")

cache_dir = _find("torch._inductor.runtime.cache_dir_utils:cache_dir")
CustomGraphPass: Any = _find("torch._inductor.custom_graph_pass:CustomGraphPass") or object
compile_fx = _find("torch._inductor.compile_fx:compile_fx")
compile_fx_inner = _find("torch._inductor.compile_fx:compile_fx_inner")
inductor_compile = _find("torch._inductor:compile")
inductor_config = _find("torch._inductor.config:")
list_mode_options = _find("torch._inductor:list_mode_options")
list_options = _find("torch._inductor:list_options")
select_decomp_table = _find("torch._inductor.decomposition:select_decomp_table")
# Inductor's decompositions use this module, and do not import it.
_find("torch._inductor.lowering:")

auto_functionalized = _find("torch._higher_order_ops.auto_functionalize:auto_functionalized_v2")
detect_fake_mode = _find("torch._guards:detect_fake_mode")
convert_element_type = _find("torch._prims:convert_element_type")
device_put = _find("torch._prims:device_put")
make_fx = _find("torch.fx.experimental.proxy_tensor:make_fx")
pytree = _find("torch.utils._pytree:")
size_hint = _find(
    "torch.fx.experimental.symbolic_shapes:optimization_hint",
    "torch.fx.experimental.symbolic_shapes:size_hint",
)
tracing = _find("torch._guards:tracing")
unset_fake_temporarily = _find("torch._subclasses.fake_tensor:unset_fake_temporarily")

_check = _find("torch:_check")
_find("torch._inductor.config:joint_custom_post_pass")
_find("torch._inductor.config:joint_custom_pre_pass")
_CustomPartitionerFn = _find("torch._inductor.custom_graph_pass:CustomPartitionerFn")
_find("torch._inductor.config:custom_partitioner_fn")
_find("torch._inductor.config:fallback_random")
_HigherOrderOperator = _find("torch._ops:HigherOrderOperator")
_find("torch.fx.experimental.sym_node:SymNode.expr")
_find("torch:ops.aten.add_.Tensor._schema.is_mutable")


def require_names() -> None:
    if missing:
        raise ImportError(
            f"PyTorch {torch.__version__} lacks {', '.join(missing)}."
            " A newer gpufuse may support it."
        )


def is_composite(op: Any) -> bool:
    """Whether it is only ever computed by other ops, as `linear` is."""
    return bool(op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))


def get_marked_dims(tensor: torch.Tensor) -> set[int]:
    """The dimensions that `mark_dynamic` or `maybe_mark_dynamic` has marked."""
    kinds = "_dynamo_dynamic_indices", "_dynamo_weak_dynamic_indices"
    return {dim for kind in kinds for dim in getattr(tensor, kind, ())}


def get_guard(unlifted: torch.nn.Module) -> Callable[..., None] | None:
    """What checks the flattened inputs of an exported program's module."""
    guard = getattr(unlifted, "_guards_fn", None)
    return None if guard is None else guard.forward


def keep_signature(exported: torch.export.ExportedProgram) -> Any:
    """A context in which the signature follows the nodes that replace the graph's results."""
    return exported.graph_module._set_replace_hook(exported.graph_signature.get_replace_hook())


def get_expression(value: torch.SymInt) -> Any:
    """The SymPy expression of a size."""
    return value.node.expr


def equate(first: torch.SymInt, second: torch.SymInt) -> None:
    """Gives two sizes one symbol, under a guard, if they are equal in the first call."""
    if size_hint(first, fallback=0) == size_hint(second, fallback=1):
        _check(first == second)


def is_higher_order(node: Node) -> bool:
    return isinstance(node.target, _HigherOrderOperator)


def writes_memory(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return node.op == "call_function" and schema is not None and schema.is_mutable


def get_argument(node: Node, name: str, default: Any = None) -> Any:
    """By its name in the op's schema, however the node passes it."""
    for position, argument in enumerate(node.target._schema.arguments):
        if argument.name == name and position < len(node.args):
            return node.args[position]
    return node.kwargs.get(name, default)


def spell_functional_call(written: str, tensors: list[Node]) -> dict[str, Any]:
    """The keywords of `auto_functionalized` for an op that writes its argument `written`, which
    is a list. It returns None, and then the new value of each tensor."""
    places = {f"_{written}_{i}_base_index": i for i in range(len(tensors))}
    return {f"_{written}_length": len(tensors), **places, "_all_bases": tensors}


def keep_rounding(node: Node) -> None:
    """Makes Inductor round the node to its 16-bit type even inside a fused kernel, so that all its
    readers see the value that is stored."""
    if getattr(node.meta.get("val"), "dtype", None) in (torch.float16, torch.bfloat16):
        node.meta["low_precision_pointwise_barrier"] = True


def get_option(options: Mapping[str, Any], name: str) -> Any:
    """An option of Inductor's, from `options` or else from its global configuration."""
    return options.get(name, getattr(inductor_config, name))


def is_tangent(node: Node) -> bool:
    """Whether it is a gradient that a joint graph is given."""
    return node.op == "placeholder" and "tangents" in str(node.target)


def get_random_seed(node: Node) -> Node | None:
    """The seed, if this is how Inductor draws uniform numbers."""
    is_random = str(node.target) == "prims.inductor_random.default" and node.args[2] == "rand"
    return node.args[1] if is_random else None


def find_seed_source(seed: Node) -> tuple[Node, int] | None:
    """The vector of seeds that it is picked from, and its place there."""
    return seed.args if str(seed.target) == "prims.inductor_lookup_seed.default" else None


def set_partitioner(options: dict[str, Any], split: Callable[..., Any]) -> dict[str, Any]:
    """Inductor's options, with `split` as the partitioner unless the user has one."""
    name = "custom_partitioner_fn"
    members = {
        "__call__": staticmethod(split),
        "uuid": lambda _: "gpufuse",
        # Inductor copies its options, and pickles them into the key of a split graph.
        "__deepcopy__": lambda self, _: self,
        "__reduce__": lambda _: (str, ("gpufuse",)),
    }
    ours = type("Partitioner", (_CustomPartitionerFn,), members)
    return {**options, name: get_option(options, name) or ours()}


def add_joint_pass(
    options: dict[str, Any], run: Callable[[Graph], None], identity: str, *, is_last: bool
) -> dict[str, Any]:
    """Inductor's options, with a pass after the user's own. It runs before Inductor's passes on
    the joint graph, or after them."""
    name = "joint_custom_post_pass" if is_last else "joint_custom_pre_pass"
    theirs = get_option(options, name) or []
    passes = list(theirs) if isinstance(theirs, (list, tuple)) else [theirs]

    def run_all(_: object, graph: Graph) -> None:
        for each in [*passes, run]:
            each(graph)

    def identify(_: object) -> object:
        """For Inductor's cache, which None turns off."""
        identities = [each.uuid() if hasattr(each, "uuid") else None for each in passes]
        return repr([identity, *identities]) if all(identities) else None

    kind = type("JointPass", (CustomGraphPass,), {"__call__": run_all, "uuid": identify})
    return {**options, name: kind()}
