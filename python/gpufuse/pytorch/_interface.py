"""How the arguments and the return value of a Python call map to flat lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._native import Error


@dataclass(frozen=True)
class TensorLeaf:
    dtype: torch.dtype


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Strided views may interleave without touching, so only their starts are compared."""
    gap = b.data_ptr() - a.data_ptr()
    if not -b.nbytes < gap < a.nbytes or not a.numel() or not b.numel():
        return False
    return bool(gap == 0 or (a.is_contiguous() and b.is_contiguous()))


class Structure:
    """A pytree as it was traced. Each leaf is a `TensorLeaf`, or the constant that it was."""

    def __init__(self, spec: Any, leaves: Sequence[Any]) -> None:
        self.spec = spec
        self.leaves = leaves
        self.dtypes = [leaf.dtype for leaf in leaves if isinstance(leaf, TensorLeaf)]
        self._is_one_tensor = spec.is_leaf() and bool(self.dtypes)
        is_flat_tuple = spec.type is tuple and all(child.is_leaf() for child in spec.children())
        #: Whether it is one tensor or a tuple of several, as the results of any `Program` are.
        self.is_plain = self._is_one_tensor or (
            is_flat_tuple and 1 < len(leaves) == len(self.dtypes)
        )

    def pick_tensors(self, leaves: Sequence[Any]) -> list[torch.Tensor]:
        pairs = zip(leaves, self.leaves, strict=True)
        return [leaf for leaf, traced in pairs if isinstance(traced, TensorLeaf)]

    def list_tensors(self, tree: Any) -> list[torch.Tensor]:
        return [tree] if self._is_one_tensor else self.pick_tensors(self.spec.flatten_up_to(tree))

    def rebuild(self, tensors: Sequence[torch.Tensor]) -> Any:
        if self._is_one_tensor:
            return tensors[0]
        rest = iter(tensors)
        return self.spec.unflatten(
            [next(rest) if isinstance(x, TensorLeaf) else x for x in self.leaves]
        )


class Interface:
    """The Python signature of a compiled module. It checks each call against the traced one."""

    def __init__(
        self,
        names: list[str],
        given: Structure,
        returned: Structure,
        updated: list[int],
        guard: Callable[..., None] | None,
    ) -> None:
        #: The names of the arguments that the examples had, with the positional ones first.
        self.names = names
        self.given = given
        self.returned = returned
        #: The program has one more result for each tensor that the module updates in place. These
        #: are the positions of those tensors among the program's arguments.
        self.updated = updated
        #: Takes the leaves, and raises unless the graph holds for their sizes.
        self._guard = guard
        self._checked_shapes: set[tuple[torch.Size, ...]] = set()
        self._num_positional = given.spec.child(0).num_children
        is_flat = all(given.spec.child(0).child(i).is_leaf() for i in range(self._num_positional))
        self.takes_only_tensors = is_flat and self._num_positional == len(names) == len(
            given.dtypes
        )

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if len(args) > len(self.names) or sorted(kwargs) != sorted(self.names[len(args) :]):
            raise TypeError(
                f"the program takes ({', '.join(self.names)}), but the call has {len(args)}"
                f" positional arguments and the keywords {list(kwargs)}"
            )
        if len(args) > self._num_positional and len(self.names) > self._num_positional + 1:
            # Export does not record where the function has these among its parameters.
            keywords_only = ", ".join(self.names[self._num_positional :])
            raise TypeError(f"the examples gave {keywords_only} by name, so a call must too")
        values = [*args, *(kwargs[name] for name in self.names[len(args) :])]
        count = self._num_positional
        keywords = dict(zip(self.names[count:], values[count:], strict=True))
        leaves: list[Any] = self.given.spec.flatten_up_to((tuple(values[:count]), keywords))
        for leaf, traced in zip(leaves, self.given.leaves, strict=True):
            is_tensor = isinstance(leaf, torch.Tensor)
            if not isinstance(traced, TensorLeaf):
                if is_tensor or leaf != traced:
                    raise ValueError(f"the program was compiled for {traced!r}, not for {leaf!r}")
            # The runtime cannot tell signed bytes from unsigned ones.
            elif not is_tensor or leaf.dtype != traced.dtype:
                found = leaf.dtype if is_tensor else type(leaf).__name__
                raise TypeError(f"the program was compiled for {traced.dtype}, not for {found}")
        return leaves

    def check_updates(self, tensors: Sequence[torch.Tensor], names: Sequence[str]) -> None:
        """The graph was traced on separate tensors, so a second name would miss an update."""
        is_traced = torch.compiler.is_compiling()
        for position in self.updated:
            own = tensors[position]
            for i, other in enumerate(tensors):
                if i != position and (own is other if is_traced else _overlap(own, other)):
                    raise ValueError(
                        f"the program updates {names[position]!r} in place, so that cannot share"
                        f" memory with {names[i]!r}"
                    )

    def list_tensors(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[torch.Tensor]:
        """Checks a call's arguments, apart from what the runtime checks."""
        leaves: Sequence[Any] = args
        tensors: Sequence[torch.Tensor] = args
        is_plain = self.takes_only_tensors and not kwargs
        if not is_plain or [getattr(x, "dtype", None) for x in args] != self.given.dtypes:
            leaves = self._flatten(args, kwargs)
            tensors = self.given.pick_tensors(leaves)
        if self._guard and torch.compiler.is_compiling():
            self._guard(*leaves)
        elif (
            self._guard
            and (shapes := tuple([x.shape for x in tensors])) not in self._checked_shapes
        ):
            try:
                self._guard(*leaves)
            except AssertionError as error:
                raise Error(f"the program is not for these sizes: {error}") from None
            self._checked_shapes.add(shapes)
        return tensors
