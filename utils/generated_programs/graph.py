"""A tensor program whose sizes are named, so that they can shrink under it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Atom:
    """An entry of `Graph.sizes`."""

    number: int
    dynamic: bool = False


@dataclass(frozen=True)
class Cut:
    """What is left of `whole` after dropping `start` elements and taking every `step`th."""

    whole: Dim
    start: int
    step: int


@dataclass(frozen=True)
class Sum:
    first: Dim
    second: Dim


Dim = tuple[int | Atom | Cut | Sum, ...]
"""A product. Reshapes regroup its factors. Only an `Atom` is ever dynamic."""

Shape = tuple[Dim, ...]


def is_dynamic(dim: Dim) -> bool:
    return any(isinstance(factor, Atom) and factor.dynamic for factor in dim)


@dataclass(frozen=True)
class Node:
    """An op. `printer.py` says what each kind makes of the last three fields."""

    kind: str
    inputs: tuple[int, ...]
    shape: Shape
    dtype: str
    text: str = ""
    axes: tuple[tuple[int, ...], ...] = ()
    start: Dim = (0,)


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    non_finite: bool = False
    """Whether its inputs hold a NaN and an infinity."""
    data: str = "uniform"
    """A key of `runner.DATA`."""

    def extent(self, dim: Dim) -> int:
        return math.prod(self._evaluate(factor) for factor in dim)

    def _evaluate(self, factor: int | Atom | Cut | Sum) -> int:
        match factor:
            case Atom(number):
                return self.sizes[number]
            case Cut(whole, start, step):
                return -(-max(self.extent(whole) - start, 0) // step)
            case Sum(first, second):
                return self.extent(first) + self.extent(second)
            case _:
                return factor

    def elements(self, shape: Shape) -> int:
        return math.prod(self.extent(dim) for dim in shape)

    def arguments(self) -> list[int]:
        return [i for i, node in enumerate(self.nodes) if node.kind == "argument"]

    def pruned(self) -> Graph:
        """A copy without the nodes that no result needs."""
        live = set(self.results)
        for i in reversed(range(len(self.nodes))):
            if i in live:
                live.update(self.nodes[i].inputs)
        numbers = {old: new for new, old in enumerate(sorted(live))}
        nodes = [
            replace(self.nodes[old], inputs=tuple(numbers[i] for i in self.nodes[old].inputs))
            for old in numbers
        ]
        return replace(self, nodes=nodes, results=[numbers[i] for i in self.results])
