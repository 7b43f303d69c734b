"""Writes programs at and past the limits into the current folder."""

from pathlib import Path

T = "tensor<8x8xf32>"


def function(body, name="main", visibility="", type_=T):
    return (
        f"func.func {visibility} @{name}(%v0: {type_}) -> {type_} {{\n"
        + "".join(f"  %v{i + 1} = {op}\n" for i, op in enumerate(body))
        + f"  return %v{len(body)} : {type_}\n}}\n"
    )


def call_tree(depth, width):
    def calls(level):
        return [f"call @f{level}(%v{i}) : ({T}) -> {T}" for i in range(width)]

    levels = (function(calls(i + 1), f"f{i}", "private") for i in range(depth))
    return function(calls(0)) + "".join(levels) + function([], f"f{depth}", "private")


CHAIN = ["arith.negf %v{}", "math.absf %v{}", "arith.addf %v{}, %v0", "arith.subf %v0, %v{}"]
PROGRAMS = {
    "chain": function([f"{CHAIN[i % 4].format(i)} : {T}" for i in range(10_000)]),
    "rank": function([], type_=f"tensor<{'1x' * 17}f32>"),
    "bytes": function([], type_="tensor<4294967296x4294967296xf32>"),
    "brackets": "module attributes {a.b = " + "[" * 100_000,
    "operators": "#map = affine_map<(i) -> (" + "- " * 100_000 + "i)>",
    "regions": "module {" * 100 + "}" * 100,
    "deep-calls": call_tree(100, 1),
    "many-calls": call_tree(60, 2),
}
for name, text in PROGRAMS.items():
    Path(f"{name}.mlir").write_text(text)
with open("huge.mlir", "wb") as sparse:
    sparse.truncate(17 << 30)
