"""Writes a graph as linalg IR, spelled as frameworks export it."""

from collections.abc import Iterable, Sequence

from .graph import Dim, Graph, Node, Shape, is_dynamic

BITS = {"f16": 16, "bf16": 16, "f32": 32}

IDENTITIES = {
    "addf": {"f16": "0.0", "bf16": "0.0", "f32": "0.0"},
    "maximumf": {"f16": "0xFC00", "bf16": "0xFF80", "f32": "0xFF800000"},
    "minimumf": {"f16": "0x7C00", "bf16": "0x7F80", "f32": "0x7F800000"},
}


def commas(items: Iterable[object]) -> str:
    return ", ".join(str(item) for item in items)


def expand_body(program: str, dtype: str) -> list[str]:
    """Turns a postfix program, such as "x0 0.5 mulf tanh", into scalar ops that yield it."""
    lines: list[str] = []
    stack: list[str] = []

    def define(text: str) -> str:
        lines.append(f"%s{len(lines)} = {text}")
        return f"%s{len(lines) - 1}"

    for word in program.split():
        if word[0] == "x":
            stack.append(f"%{word}")
        elif word[0] in "-0123456789":
            stack.append(define(f"arith.constant {float(word):e} : {dtype}"))
        elif word == "select":
            *stack, test, chosen, other = stack
            stack.append(define(f"arith.select {test}, {chosen}, {other} : {dtype}"))
        elif word.startswith("causal"):
            row = define(f"linalg.index {int(word[-1]) - 1} : index")
            column = define(f"linalg.index {word[-1]} : index")
            stack.append(define(f"arith.cmpi sge, {row}, {column} : index"))
        elif word in ("addf", "subf", "mulf", "divf", "maximumf", "minimumf", "ogt", "oeq"):
            *stack, lhs, rhs = stack
            op = f"cmpf {word}," if word[0] == "o" else word
            stack.append(define(f"arith.{op} {lhs}, {rhs} : {dtype}"))
        else:
            dialect = "arith" if word == "negf" else "math"
            stack.append(define(f"{dialect}.{word} {stack.pop()} : {dtype}"))
    return [*lines, f"linalg.yield {stack.pop()} : {dtype}"]


class Printer:
    """Each `print_<kind>` returns the right-hand side that defines a node of that kind."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.lines: list[str] = []

    def tensor(self, shape: Shape, dtype: str) -> str:
        dims = ("?" if is_dynamic(dim) else str(self.graph.extent(dim)) for dim in shape)
        return f"tensor<{'x'.join([*dims, dtype])}>"

    def type_of(self, number: int) -> str:
        return self.tensor(self.graph.nodes[number].shape, self.graph.nodes[number].dtype)

    def operands(self, numbers: Sequence[int]) -> str:
        return f"{commas(f'%v{i}' for i in numbers)} : {commas(map(self.type_of, numbers))}"

    def define(self, text: str) -> str:
        name = f"%t{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def size(self, node: Node, dim: Dim) -> str:
        """A size of the node's result. A dynamic one is read from an operand."""
        if not is_dynamic(dim):
            return str(self.graph.extent(dim))
        number = next(i for i in node.inputs if dim in self.graph.nodes[i].shape)
        axis = self.define(f"arith.constant {self.graph.nodes[number].shape.index(dim)} : index")
        return self.define(f"tensor.dim %v{number}, {axis} : {self.type_of(number)}")

    def destination(self, node: Node, fill: str = "", dtype: str = "") -> str:
        dtype = dtype or node.dtype
        tensor = self.tensor(node.shape, dtype)
        sizes = commas(self.size(node, dim) for dim in node.shape if is_dynamic(dim))
        name = self.define(f"tensor.empty({sizes}) : {tensor}")
        if fill:
            value = self.define(f"arith.constant {fill} : {dtype}")
            name = self.define(
                f"linalg.fill ins({value} : {dtype}) outs({name} : {tensor}) -> {tensor}"
            )
        return f"{name} : {tensor}"

    def generic(
        self, node: Node, axes: Sequence[Sequence[int]], body: list[str], fill: str = ""
    ) -> str:
        """`axes` has the loops of each operand's dimensions, the result's last."""
        inputs = node.inputs[len(node.inputs) + 1 - len(axes) :]
        loops = range(max((axis + 1 for own in axes for axis in own), default=0))
        dims = commas(f"d{loop}" for loop in loops)
        maps = commas(f"affine_map<({dims}) -> ({commas(f'd{a}' for a in own)})>" for own in axes)
        kinds = commas('"parallel"' if loop in axes[-1] else '"reduction"' for loop in loops)
        arguments = [f"%x{i}: {self.graph.nodes[n].dtype}" for i, n in enumerate(inputs)]
        return "\n  ".join(
            [
                f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
                f"    ins({self.operands(inputs)}) outs({self.destination(node, fill)}) {{",
                f"^bb0({commas([*arguments, f'%xout: {node.dtype}'])}):",
                *(f"  {line}" for line in body),
                f"}} -> {self.tensor(node.shape, node.dtype)}",
            ]
        )

    def print_map(self, node: Node) -> str:
        """`text` is a postfix program, and `axes` says where each input is broadcast from."""
        axes = [*node.axes, range(len(node.shape))]
        return self.generic(node, axes, expand_body(node.text, node.dtype))

    def print_cast(self, node: Node) -> str:
        source = self.graph.nodes[node.inputs[0]].dtype
        op = "extf" if BITS[source] < BITS[node.dtype] else "truncf"
        body = [
            f"%y = arith.{op} %x0 : {source} to {node.dtype}",
            f"linalg.yield %y : {node.dtype}",
        ]
        return self.generic(node, [range(len(node.shape))] * 2, body)

    def print_reduce(self, node: Node) -> str:
        """`text` is the combiner, and `axes[0]` are the axes that stay."""
        rank = len(self.graph.nodes[node.inputs[0]].shape)
        body = expand_body(f"xout x0 {node.text}", node.dtype)
        fill = IDENTITIES[node.text][node.dtype]
        return self.generic(node, [range(rank), node.axes[0]], body, fill)

    def print_contract(self, node: Node) -> str:
        """`text` is a named op, or else `axes` has the loops of both inputs."""
        if node.text:
            return (
                f"linalg.{node.text} ins({self.operands(node.inputs)}) "
                f"outs({self.destination(node, '0.0')}) -> {self.tensor(node.shape, node.dtype)}"
            )
        source = self.graph.nodes[node.inputs[0]].dtype
        if source == node.dtype:
            body = expand_body("xout x0 x1 mulf addf", source)
        else:
            body = [f"%x{i}w = arith.extf %x{i} : {source} to f32" for i in (0, 1)]
            body += expand_body("xout x0w x1w mulf addf", "f32")
        return self.generic(node, [*node.axes, range(len(node.shape))], body, "0.0")

    def print_transpose(self, node: Node) -> str:
        return (
            f"linalg.transpose ins({self.operands(node.inputs)}) outs({self.destination(node)}) "
            f"permutation = {list(node.axes[0])}"
        )

    def print_collapse(self, node: Node) -> str:
        (source,) = node.inputs
        return (
            f"tensor.collapse_shape %v{source} {[list(group) for group in node.axes]} : "
            f"{self.type_of(source)} into {self.tensor(node.shape, node.dtype)}"
        )

    def print_expand(self, node: Node) -> str:
        (source,) = node.inputs
        sizes = []
        for whole, group in zip(self.graph.nodes[source].shape, node.axes, strict=True):
            parts = [node.shape[axis] for axis in group]
            for part in parts:
                if not is_dynamic(part) or len(parts) == 1:
                    sizes.append(self.size(node, part))
                    continue
                rest = self.graph.elements(tuple(p for p in parts if not is_dynamic(p)))
                divisor = self.define(f"arith.constant {rest} : index")
                total = self.size(node, whole)
                sizes.append(self.define(f"arith.divui {total}, {divisor} : index"))
        return (
            f"tensor.expand_shape %v{source} {[list(group) for group in node.axes]} "
            f"output_shape [{commas(sizes)}] : "
            f"{self.type_of(source)} into {self.tensor(node.shape, node.dtype)}"
        )

    def print_slice(self, node: Node) -> str:
        """`axes[0]` is the axis and the step, and `start` the offset."""
        (source,), ((axis, step),) = node.inputs, node.axes
        start = self.graph.extent(node.start) if self.graph.extent(node.shape[axis]) else 0
        ranks = range(len(node.shape))
        return (
            f"tensor.extract_slice %v{source}{[start if i == axis else 0 for i in ranks]} "
            f"[{commas(self.size(node, dim) for dim in node.shape)}] "
            f"{[step if i == axis else 1 for i in ranks]} : "
            f"{self.type_of(source)} to {self.tensor(node.shape, node.dtype)}"
        )

    def print_concat(self, node: Node) -> str:
        return (
            f"tensor.concat dim({node.axes[0][0]}) {commas(f'%v{i}' for i in node.inputs)} : "
            f"({commas(map(self.type_of, node.inputs))}) -> {self.tensor(node.shape, node.dtype)}"
        )

    def print_pad(self, node: Node) -> str:
        """`axes[0]` is the axis, and how much goes before and after."""
        (source,), ((axis, *widths),) = node.inputs, node.axes
        ranks = range(len(node.shape))
        low, high = ([width if i == axis else 0 for i in ranks] for width in widths)
        value = self.define(f"arith.constant 0.5 : {node.dtype}")
        return (
            f"tensor.pad %v{source} low{low} high{high} {{ "
            f"^bb0({commas(f'%i{i}: index' for i in ranks)}): tensor.yield {value} : {node.dtype} "
            f"}} : {self.type_of(source)} to {self.tensor(node.shape, node.dtype)}"
        )

    def print_gather(self, node: Node) -> str:
        """Rows of the table `inputs[0]`, picked by the indices `inputs[1]`."""
        table = node.inputs[0]
        rows = self.graph.extent(self.graph.nodes[table].shape[0])
        body = [
            "%index = arith.index_cast %x0 : i32 to index",
            f"%rows = arith.constant {rows} : index",
            "%row = arith.remui %index, %rows : index",
            "%column = linalg.index 1 : index",
            f"%y = tensor.extract %v{table}[%row, %column] : {self.type_of(table)}",
            f"linalg.yield %y : {node.dtype}",
        ]
        return self.generic(node, [(0,), (0, 1)], body)

    def print_function(self) -> str:
        graph = self.graph
        for number, node in enumerate(graph.nodes):
            if node.kind != "argument":
                text = getattr(self, f"print_{node.kind}")(node)
                self.lines.append(f"%v{number} = {text}")
        self.lines.append(f"return {self.operands(graph.results)}")
        arguments = commas(f"%v{i}: {self.type_of(i)}" for i in graph.arguments())
        header = f"func.func @main({arguments}) -> ({commas(map(self.type_of, graph.results))}) {{"
        return "\n  ".join([header, *self.lines]) + "\n}\n"


def print_graph(graph: Graph) -> str:
    return Printer(graph).print_function()
