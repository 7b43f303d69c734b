"""Grows a random graph from a seed."""

import random
from collections.abc import Callable, Sequence

from .graph import Atom, Cut, Dim, Graph, Node, Shape, Sum, is_dynamic

# One, primes, and the edges of vectors and tiles. Zero is drawn apart.
ROWS = (1, 2, 3, 7, 8, 13, 16, 17, 31, 32, 63, 64, 65, 127, 128, 129)
WIDTHS = (1, 2, 5, 8, 13, 16, 16, 24, 32, 32, 40, 61, 64, 64, 72, 128, 136, 257, 264)
SMALL = (1, 2, 2, 3, 4)
MAX_ELEMENTS = 40_000

# Postfix programs. See `printer.expand_body`.
UNARY = (
    "x0 0 maximumf",
    "x0 0 ogt x0 x0 0.125 mulf select",
    "x0 0.5 mulf x0 0.70710678 mulf erf 1 addf mulf",
    "x0 x0 x0 mulf x0 mulf 0.044715 mulf addf 0.79788456 mulf tanh 1 addf 0.5 mulf x0 mulf",
    "x0 1 x0 negf exp 1 addf divf mulf",
    "x0 tanh",
    "x0 absf negf exp",
    "x0 absf sqrt",
    "x0 absf log1p",
    "x0 -1 maximumf 2 minimumf",
    "x0 0.25 mulf 0.5 addf",
    "x0 3 divf",
    "x0 x0 mulf",
    "x0 negf",
)
BINARY = (
    "x0 x1 addf",
    "x0 x1 addf",
    "x0 x1 subf",
    "x0 x1 mulf",
    "x0 x1 maximumf",
    "x0 x1 absf 1 addf divf",
)
SUMS = ("x0 x1 addf", "x0 x1 addf", "x0 x1 subf", "x0 x1 2 mulf addf", "x1 x0 3 divf subf")
SILU_GATE = "x0 x0 negf exp 1 addf divf x1 mulf"


class Generator:
    """Each step takes a value and returns a new one, or the same if it does not apply."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.graph = Graph()
        #: Results besides the values that steps return.
        self.extras: list[int] = []
        self.dtype = self.random.choice(("bf16", "bf16", "f16", "f16", "f32"))

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def shape(self, x: int) -> Shape:
        return self.graph.nodes[x].shape

    def dim(self, choices: Sequence[int], dynamic: bool = False) -> Dim:
        empty = self.chance(0.06 if dynamic else 0.01)
        self.graph.sizes.append(0 if empty else self.random.choice(choices))
        return (Atom(len(self.graph.sizes) - 1, dynamic),)

    def width(self) -> Dim:
        """Often heads of pairs, so that it can be split."""
        if self.chance(0.55):
            return self.dim(WIDTHS)
        half = self.dim((1, 3, 4, 8, 8, 16, 20, 32))
        return self.dim(SMALL) + ((2, *half) if self.chance(0.7) else (*half, 2))

    def add(
        self,
        kind: str,
        inputs: Sequence[int],
        shape: Sequence[Dim],
        *axes: Sequence[int],
        text: str = "",
        dtype: str = "",
        start: Dim = (0,),
    ) -> int:
        dtype = dtype or self.graph.nodes[inputs[0]].dtype
        groups = tuple(tuple(own) for own in axes)
        self.graph.nodes.append(Node(kind, tuple(inputs), tuple(shape), dtype, text, groups, start))
        return len(self.graph.nodes) - 1

    # Building blocks.

    def argument(self, like: int | None, *shape: Dim) -> int:
        dtype = self.dtype if like is None else self.graph.nodes[like].dtype
        return self.add("argument", (), shape, dtype=dtype)

    def map(self, text: str, x: int, *others: tuple[int, Sequence[int]]) -> int:
        axes = [range(len(self.shape(x))), *(own for _, own in others)]
        return self.add("map", [x, *(y for y, _ in others)], self.shape(x), *axes, text=text)

    def zip(self, text: str, x: int, y: int) -> int:
        return self.map(text, x, (y, range(len(self.shape(x)))))

    def convert(self, x: int, dtype: str) -> int:
        if self.graph.nodes[x].dtype == dtype:
            return x
        return self.add("cast", [x], self.shape(x), dtype=dtype)

    def reduce_to(self, x: int, combiner: str, kept: Sequence[int]) -> int:
        return self.add("reduce", [x], [self.shape(x)[i] for i in kept], kept, text=combiner)

    def permute(self, x: int, order: Sequence[int]) -> int:
        return self.add("transpose", [x], [self.shape(x)[i] for i in order], order)

    def split_axis(self, x: int, axis: int, at: int) -> int:
        shape = self.shape(x)
        groups = [(i, i + 1) if i == axis else (i + (i > axis),) for i in range(len(shape))]
        parts = (shape[axis][:at], shape[axis][at:])
        return self.add("expand", [x], (*shape[:axis], *parts, *shape[axis + 1 :]), *groups)

    def merge_axes(self, x: int, axis: int) -> int:
        shape = self.shape(x)
        groups = [(i, i + 1) if i == axis else (i + (i > axis),) for i in range(len(shape) - 1)]
        merged = shape[axis] + shape[axis + 1]
        return self.add("collapse", [x], (*shape[:axis], merged, *shape[axis + 2 :]), *groups)

    def slice_last(self, x: int, size: Dim, start: Dim, step: int = 1) -> int:
        *outer, _ = self.shape(x)
        return self.add("slice", [x], (*outer, size), (len(outer), step), start=start)

    def project(self, x: int, width: Dim) -> int:
        """x times a weight, which is stored either way round."""
        x = self.convert(x, self.dtype)
        *outer, depth = self.shape(x)
        rank, transposed = len(outer) + 1, self.chance(0.6)
        weight = self.argument(x, *((width, depth) if transposed else (depth, width)))
        dtype = self.random.choice((self.dtype, "f32"))
        if rank == 2 and self.chance(0.6):
            weight = self.permute(weight, (1, 0)) if transposed else weight
            y = self.add("contract", [x, weight], (*outer, width), text="matmul", dtype=dtype)
        else:
            left = (*range(rank - 1), rank)
            right = (rank - 1, rank) if transposed else (rank, rank - 1)
            y = self.add("contract", [x, weight], (*outer, width), left, right, dtype=dtype)
        return self.convert(y, self.dtype) if self.chance(0.7) else y

    def find_peer(self, x: int) -> int:
        """An earlier value of the same type, or a new argument."""
        own = self.graph.nodes[x]
        peers = [
            i
            for i, node in enumerate(self.graph.nodes)
            if i != x and (node.shape, node.dtype) == (own.shape, own.dtype)
        ]
        if peers and self.chance(0.7):
            return self.random.choice(peers)
        return self.argument(x, *own.shape)

    # Steps.

    def linear(self, x: int) -> int:
        earlier = [node.shape[-1] for node in self.graph.nodes if node.shape]
        static = [dim for dim in earlier if not is_dynamic(dim)]
        width = self.random.choice(static) if static and self.chance(0.4) else self.width()
        y = self.project(x, width)
        if self.chance(0.5):
            y = self.map("x0 x1 addf", y, (self.argument(y, width), [len(self.shape(y)) - 1]))
        return y

    def product(self, x: int) -> int:
        """x times a computed value, as in attention or a weight gradient."""
        x = self.convert(x, self.dtype)
        shape, y = self.shape(x), self.find_peer(x)
        if len(shape) == 2 and self.chance(0.5):
            return self.add("contract", [x, y], (shape[1], shape[1]), (2, 0), (2, 1))
        if len(shape) == 2:
            return self.add("contract", [x, y], (shape[0], shape[0]), (0, 2), (1, 2))
        if len(shape) == 3:
            operands = [x, self.permute(y, (0, 2, 1))]
            return self.add("contract", operands, (*shape[:2], shape[1]), text="batch_matmul")
        return x

    def sum_of_products(self, x: int) -> int:
        """As in LoRA, or the gradient of an input that several layers read."""
        width = self.width()
        total = self.project(x, width)
        for _ in range(self.random.randint(1, 3)):
            source = self.linear(x) if self.chance(0.4) else self.find_peer(x)
            if self.chance(0.3):
                source = self.map("x0 3 mulf", source)
            term = self.convert(self.project(source, width), self.graph.nodes[total].dtype)
            total = self.zip(self.random.choice(SUMS), total, term)
        return total

    def weight_gradients(self, x: int) -> int:
        """Two products with one right operand, and a sum down the columns."""
        x = self.convert(x, self.dtype)
        if len(self.shape(x)) != 2:
            return x
        rows, width = self.shape(x)
        for _ in range(2):
            left = self.unary(self.argument(x, rows, self.width()))
            shape = self.shape(left)[1], width
            self.extras.append(self.add("contract", [left, x], shape, (2, 0), (2, 1)))
        return self.reduce_to(left, "addf", [1])

    def gate(self, x: int) -> int:
        width = self.width()
        if self.chance(0.5):
            halves = [self.convert(self.project(x, width), self.dtype) for _ in range(2)]
        else:
            both = self.project(x, (2, *width))
            halves = [self.slice_last(both, width, start) for start in ((0,), width)]
        return self.zip(SILU_GATE, *halves)

    def unary(self, x: int) -> int:
        return self.map(self.random.choice(UNARY), x)

    def binary(self, x: int) -> int:
        return self.zip(self.random.choice(BINARY), x, self.find_peer(x))

    def broadcast(self, x: int) -> int:
        shape = self.shape(x)
        axes = [i for i in range(len(shape)) if self.chance(0.5)]
        if self.chance(0.15):
            axes.reverse()
        y = self.argument(x, *(shape[i] for i in axes))
        return self.map(self.random.choice(BINARY), x, (y, axes))

    def mask(self, x: int) -> int:
        last = len(self.shape(x)) - 1
        return self.map(f"causal{last} x0 -8 select", x) if last else x

    def cast(self, x: int) -> int:
        return self.convert(x, self.dtype if self.graph.nodes[x].dtype == "f32" else "f32")

    def reduce(self, x: int) -> int:
        rank = len(self.shape(x))
        kept = [i for i in range(rank) if self.chance(0.5)][: rank - 1]
        combiner = self.random.choice(("addf", "addf", "maximumf", "minimumf"))
        y = self.reduce_to(x, combiner, kept)
        return self.map(self.random.choice(BINARY), x, (y, kept)) if self.chance(0.4) else y

    def norm(self, x: int) -> int:
        rank = len(self.shape(x))
        if len(self.shape(x)[-1]) > 1 and not is_dynamic(self.shape(x)[-1]) and self.chance(0.4):
            return self.merge_axes(self.norm(self.split_axis(x, rank - 1, 1)), rank - 1)
        dtype, width, kept = self.graph.nodes[x].dtype, self.shape(x)[-1], range(rank - 1)
        count = max(self.graph.extent(width), 1)
        y = self.convert(x, "f32")
        if self.chance(0.5):
            mean = self.map(f"x0 {count} divf", self.reduce_to(y, "addf", kept))
            y = self.map("x0 x1 subf", y, (mean, kept))
        squares = self.reduce_to(self.map("x0 x0 mulf", y), "addf", kept)
        scale = self.map(f"x0 {count} divf 0.001 addf rsqrt", squares)
        y = self.convert(self.map("x0 x1 mulf", y, (scale, kept)), dtype)
        if self.chance(0.7):
            y = self.map("x0 x1 mulf", y, (self.argument(y, width), [rank - 1]))
        return y

    def softmax(self, x: int) -> int:
        rank = len(self.shape(x))
        axis = rank - 1 if self.chance(0.8) else self.random.randrange(rank)
        kept = [i for i in range(rank) if i != axis]
        largest = self.reduce_to(x, "maximumf", kept)
        powers = self.map("x0 x1 subf exp", x, (largest, kept))
        total = self.reduce_to(powers, "addf", kept)
        if self.chance(0.3):
            return self.zip("x0 log x1 addf", total, largest)
        return self.map("x0 x1 divf", powers, (total, kept))

    def rope(self, x: int) -> int:
        last, width = len(self.shape(x)) - 1, self.shape(x)[-1]
        if last == 0 or len(width) != 3 or is_dynamic(width) or 2 not in width[1:]:
            return x
        heads = self.split_axis(x, last, 1)
        if width[1] == 2:
            low, high = (self.slice_last(heads, width[2:], at) for at in ((0,), width[2:]))
            pair = [self.map("x0 negf", high), low]
            turned = self.add("concat", pair, self.shape(heads), [last + 1])
        else:
            pairs = self.split_axis(heads, last + 1, 1)
            even, odd = (self.slice_last(pairs, (1,), (at,)) for at in (0, 1))
            pair = [self.map("x0 negf", odd), even]
            turned = self.add("concat", pair, self.shape(pairs), [last + 2])
            turned = self.merge_axes(turned, last + 1)
        cos, sin = (self.argument(x, self.shape(x)[last - 1], width[1:]) for _ in range(2))
        table, whole = (last - 1, last + 1), range(last + 2)
        others = ((cos, table), (turned, whole), (sin, table))
        y = self.map("x0 x1 mulf x2 x3 mulf addf", heads, *others)
        return self.merge_axes(y, last) if self.chance(0.5) else y

    def transpose(self, x: int) -> int:
        order = list(range(len(self.shape(x))))
        self.random.shuffle(order)
        return x if order == sorted(order) else self.permute(x, order)

    def reshape(self, x: int) -> int:
        shape = self.shape(x)
        axis = self.random.randrange(len(shape))
        if len(shape[axis]) == 1 or len(shape) > 3:
            return self.merge_axes(x, axis) if axis + 1 < len(shape) else x
        at = self.random.randrange(1, len(shape[axis]))
        parts = (shape[axis][:at], shape[axis][at:])
        # The IR can work out only one dynamic part, by dividing by the other.
        static = [part for part in parts if not is_dynamic(part)]
        if not static or (len(static) == 1 and self.graph.extent(static[0]) == 0):
            return x
        return self.split_axis(x, axis, at)

    def slice(self, x: int) -> int:
        shape = list(self.shape(x))
        axis = self.random.randrange(len(shape))
        start, step = self.random.choice((0, 1, 3, 8)), self.random.choice((1, 1, 2))
        if is_dynamic(shape[axis]) or self.graph.extent(shape[axis]) <= start:
            return x
        shape[axis] = (Cut(shape[axis], start, step),)
        return self.add("slice", [x], shape, (axis, step), start=(start,))

    def concat(self, x: int) -> int:
        shape = list(self.shape(x))
        axis = self.random.randrange(len(shape))
        if is_dynamic(shape[axis]):
            return x
        extra = self.dim(SMALL + WIDTHS[:6])
        other = self.argument(x, *shape[:axis], extra, *shape[axis + 1 :])
        y = self.find_peer(x) if self.chance(0.5) else other
        shape[axis] = (Sum(shape[axis], self.shape(y)[axis]),)
        return self.add("concat", [x, y], shape, [axis])

    def pad(self, x: int) -> int:
        shape = list(self.shape(x))
        axis = self.random.randrange(len(shape))
        if any(map(is_dynamic, shape)):
            return x
        low, high = self.random.choice((0, 1, 8)), self.random.choice((1, 3))
        shape[axis] = (Sum(shape[axis], (low + high,)),)
        return self.add("pad", [x], shape, (axis, low, high))

    def keep_largest(self, x: int) -> int:
        """Gives 0 everywhere if `x` has two values."""
        kept = range(len(self.shape(x)) - 1)
        return self.map("x0 x1 oeq x0 0 select", x, (self.reduce_to(x, "maximumf", kept), kept))

    def start(self) -> int:
        rows = self.dim(ROWS, dynamic=self.chance(0.3))
        if self.chance(0.06):
            indices = self.add("argument", (), [rows], dtype="i32")
            table = self.argument(None, (11,), self.width())
            return self.add("gather", [table, indices], (rows, self.shape(table)[1]))
        batch = [self.dim(SMALL, dynamic=self.chance(0.2))] if self.chance(0.3) else []
        width = self.dim(WIDTHS, dynamic=True) if self.chance(0.1) else self.width()
        return self.argument(None, *batch, rows, width)

    def run(self) -> Graph:
        weights: dict[Callable[[int], int], float] = {
            self.linear: 5,
            self.product: 1,
            self.sum_of_products: 2,
            self.weight_gradients: 1,
            self.gate: 1,
            self.unary: 3,
            self.binary: 3,
            self.broadcast: 2,
            self.mask: 0.5,
            self.cast: 1,
            self.reduce: 2,
            self.norm: 2,
            self.softmax: 1,
            self.rope: 3,
            self.transpose: 1.5,
            self.reshape: 2.5,
            self.slice: 1,
            self.concat: 0.5,
            self.pad: 0.5,
        }
        values = [self.start()]
        if self.chance(0.6):
            values.append(self.linear(values[0]))
        steps = len(values) + self.random.randint(1, 5)
        while len(values) < steps:
            usable = [x for x in values if self.shape(x)]
            x = usable[-1] if self.chance(0.8) else self.random.choice(usable)
            (step,) = self.random.choices(list(weights), list(weights.values()))
            if (y := step(x)) != x:
                values.append(y)
        used = {i for node in self.graph.nodes for i in node.inputs}
        self.graph.results = [x for x in values if x not in used or self.chance(0.08)]
        self.graph.results += self.extras
        self.graph.non_finite = self.chance(0.1)
        # The others would overflow f16 as the program is written.
        extremes = () if self.dtype == "f16" else ("large", "masked")
        self.graph.data = self.random.choice(
            ("uniform", "uniform", "tied", "offset", "tiny", *extremes)
        )
        if self.shape(values[-1]) and self.chance(0.1):
            self.graph.results.append(self.keep_largest(values[-1]))
        return self.graph.pruned()


def is_usable(graph: Graph, node: Node) -> bool:
    # MLIR refuses any slice of a tensor that is statically empty.
    static = tuple(dim for dim in node.shape if not is_dynamic(dim))
    if node.kind == "slice" and graph.elements(static) == 0:
        return False
    return graph.elements(node.shape) <= MAX_ELEMENTS


def generate(seed: int) -> Graph:
    """The same seed gives the same graph. Unusable draws are passed over."""
    attempt = seed << 16
    while True:
        graph = Generator(attempt).run()
        if all(is_usable(graph, node) for node in graph.nodes):
            return graph
        attempt += 1
