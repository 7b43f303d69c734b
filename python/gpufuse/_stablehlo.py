"""Lowers StableHLO to linalg with jaxlib's own parser and passes.

The C++ tools embed this file and run it as a script, so it imports nothing from the package. As a
script it takes the input's name as its argument, reads stdin and writes stdout.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
from typing import Any

_EXIT_NO_JAX = 3

_PIPELINE = """builtin.module(
    func.func(stablehlo-legalize-composite-to-call, chlo-legalize-to-stablehlo),
    stablehlo-legalize-to-linalg)"""

# JAX would expand these into polynomials, which are slower than the functions themselves.
_MATH = {"erf", "erfc", "acos", "asin", "atan", "sinh", "cosh", "acosh", "asinh", "atanh"}

# On one GPU these return their operands.
_IDENTITIES = {
    "Sharding",
    "annotate_device_placement",
    "sdy.propagation_barrier",
    "sdy.reshard",
    "sdy.sharding_constraint",
    "stablehlo.optimization_barrier",
}
_ANNOTATIONS = {"sdy.mesh", "sdy.sharding_group", "shape_assertion"}

# MLIR 22 reads an op of a dialect that it lacks only in generic form, which is how jaxlib prints
# one that it lacks too.
_FOREIGN_DIALECTS = ("stablehlo.", "chlo.", "mhlo.", "sdy.", "shape.")
_DISGUISE = "gpufuse_unlowered."

_SCATTER_COMBINERS = {"addf", "addi", "mulf", "muli", "maximumf", "maxsi", "minimumf", "minsi"}


class LoweringError(ValueError):
    """StableHLO that does not parse or lower. The position is 1:1 if it is unknown."""

    def __init__(self, message: str, name: str, line: int = 1, column: int = 1) -> None:
        super().__init__(f"{name}:{line}:{column}: {message}")
        self.message, self.line, self.column = message, line, column


def lower(source: str | bytes, name: str = "<stablehlo>") -> str:
    """Returns linalg text whose locations point into `source`, which is called `name`.

    `source` is text, bytecode or a portable artifact. Ops with no lowering stay, in generic form.
    """
    from jax.extend.mlir import ir, passmanager
    from jax.extend.mlir.dialects import stablehlo
    from jax.interpreters import mlir

    stablehlo.register_stablehlo_passes()
    with mlir.make_ir_context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        try:
            module = _parse(source, context)
            for op in _list_ops(module):
                _prepare(op)
            passmanager.PassManager.parse(_PIPELINE).run(module.operation)
        except ir.MLIRError as error:
            raise _explain(error, name) from None
        _lower_scatters(module)
        for op in _list_ops(module):
            _finish(op)
        text = module.operation.get_asm(enable_debug_info=True, assume_verified=True)
        quoted_name = str(ir.StringAttr.get(name.encode(errors="surrogateescape")))
    return str(text).replace('"' + _DISGUISE, '"').replace('loc("-":', f"loc({quoted_name}:")


def _parse(source: str | bytes, context: Any) -> Any:
    from jax.extend.mlir import ir
    from jax.extend.mlir.dialects import stablehlo

    data = source.encode() if isinstance(source, str) else source
    if data.startswith(b"ML\xefR") and b"vhlo\0" in data:
        return stablehlo.deserialize_portable_artifact(context, data)
    if not data.startswith(b"ML\xefR"):
        # Elided weights look alike, so a pass could merge them.
        numbers = itertools.count()
        data = re.sub(rb"<__elided__>", lambda _: b"<__elided__%d>" % next(numbers), data)
    return ir.Module.parse(data)


def _explain(error: Any, name: str) -> LoweringError:
    for diagnostic in error.error_diagnostics:
        position = re.search(r'"-":(\d+):(\d+)', str(diagnostic.location))
        line, column = map(int, position.groups()) if position else (1, 1)
        return LoweringError(diagnostic.message, name, line, column)
    return LoweringError(error.message, name)


def _list_ops(module: Any) -> list[Any]:
    """Inner ops come before the ones that hold them."""
    from jax.extend.mlir import ir

    ops = []

    def visit(op: Any) -> Any:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return ops


def _get_attributes(op: Any) -> dict[str, Any]:
    named = (op.attributes[i] for i in range(len(op.attributes)))
    return {attribute.name: attribute.attr for attribute in named}


def _forward(op: Any, values: Any) -> None:
    for result, value in zip(op.results, values, strict=False):
        result.replace_all_uses_with(value)
    op.erase()


def _replace(op: Any, name: str, attributes: dict[str, Any] | None = None) -> None:
    """Replaces `op` with one that has the same operands, results and regions."""
    from jax.extend.mlir import ir

    new = ir.Operation.create(
        name,
        results=[result.type for result in op.results],
        operands=list(op.operands),
        attributes=attributes,
        regions=len(op.regions),
        loc=op.location,
        ip=ir.InsertionPoint(op),
    )
    for old_region, new_region in zip(op.regions, new.regions, strict=True):
        for block in list(old_region.blocks):
            block.append_to(new_region)
    _forward(op, new.results)


def _prepare(op: Any) -> None:
    """Rewrites what jaxlib's passes would leave, or lower badly."""
    from jax.extend.mlir import ir

    kind = op.name
    if kind == "stablehlo.custom_call":
        kind = op.attributes["call_target_name"].value
    elif kind == "stablehlo.composite":
        kind = op.attributes["name"].value
    dialect, _, function = kind.partition(".")

    if op.name.startswith(("stablehlo.", "chlo.")):
        # Older bindings cannot set a location, and `explain` then names the linalg op.
        with contextlib.suppress(AttributeError):
            op.location = ir.Location.name(op.name, op.location)
    if dialect in ("chlo", "mhlo") and function in _MATH:
        _replace(op, "math." + function)
    elif kind in _IDENTITIES or kind in _ANNOTATIONS:
        _forward(op, list(op.operands))
    elif kind == "sdy.constant":
        _replace(op, "stablehlo.constant", {"value": op.attributes["value"]})
    elif kind == "stablehlo.dynamic_broadcast_in_dim":
        # A symbolic size never stands for 1, and gpufuse checks that at launch.
        source = op.operands[0].type
        kept = [d for d, size in enumerate(source.shape) if size != 1]
        op.attributes["known_nonexpanding_dimensions"] = ir.DenseI64ArrayAttr.get(kept)
    elif kind == "shape.assuming":
        # Its condition is that shapes agree, which gpufuse checks at launch.
        witness = op.operands[0]
        *body, terminator = op.regions[0].blocks[0].operations
        for nested in body:
            nested.operation.move_before(op)
        _forward(op, list(terminator.operands))
        if not any(True for _ in witness.uses):
            witness.owner.erase()
    elif kind == "func.func":
        # They hold shardings, which refer to the mesh.
        for key in {"arg_attrs", "res_attrs"} & _get_attributes(op).keys():
            del op.attributes[key]


def _create(before: Any, name: str, result: Any, *operands: Any, **attributes: Any) -> Any:
    from jax.extend.mlir import ir

    point = ir.InsertionPoint(before)
    return ir.Operation.create(
        name, [result], list(operands), attributes, loc=before.location, ip=point
    ).result


def _create_index(before: Any, value: int) -> Any:
    from jax.extend.mlir import ir

    index = ir.IndexType.get()
    return _create(before, "arith.constant", index, value=ir.IntegerAttr.get(index, value))


def _create_extent(before: Any, tensor: Any, dim: int) -> Any:
    if not tensor.type.is_dynamic_dim(dim):
        return _create_index(before, tensor.type.shape[dim])
    position = _create_index(before, dim)
    return _create(before, "tensor.dim", position.type, tensor, position)


def _broadcast_extents(op: Any) -> list[Any] | None:
    """The extents that shape.broadcast gives, where a dynamic one never stands for 1."""

    def get_producer(value: Any) -> str:
        return str(getattr(value.owner, "name", ""))

    def is_one(extent: Any) -> bool:
        is_constant = get_producer(extent) == "arith.constant"
        return is_constant and bool(extent.owner.attributes["value"].value == 1)

    if any(get_producer(shape) != "tensor.from_elements" for shape in op.operands):
        return None
    backwards = (reversed(list(shape.owner.operands)) for shape in op.operands)
    return [
        min((extent for extent in column if extent is not None), key=is_one)
        for column in reversed(list(itertools.zip_longest(*backwards)))
    ]


def _get_extents(op: Any) -> list[Any] | None:
    """Computes the elements of the shape that `op` gives, if it gives one."""
    if op.name == "stablehlo.get_dimension_size":
        extent = _create_extent(op, op.operands[0], op.attributes["dimension"].value)
        return [_create(op, "arith.index_cast", op.result.type.element_type, extent)]
    if not op.name.startswith("shape.") or not op.results:
        return None
    if not getattr(op.results[0].type, "has_static_shape", False):
        return None
    if op.name == "shape.shape_of":
        return [_create_extent(op, op.operands[0], d) for d in range(op.result.type.shape[0])]
    if op.name == "shape.const_shape":
        sizes = re.findall(r"\d+", str(op.attributes["shape"]).partition(">")[0])
        sizes *= op.result.type.shape[0] // max(len(sizes), 1)  # A splat prints once.
        return [_create_index(op, int(size)) for size in sizes]
    return _broadcast_extents(op) if op.name == "shape.broadcast" else None


def _finish(op: Any) -> None:
    """Rewrites what jaxlib's passes have left."""
    if (extents := _get_extents(op)) is not None:
        _forward(op, [_create(op, "tensor.from_elements", op.result.type, *extents)])
    elif op.name == "stablehlo.dynamic_reshape":
        _replace(op, "tensor.reshape")
    elif op.name.startswith(_FOREIGN_DIALECTS):
        _replace(op, _DISGUISE + op.name, _get_attributes(op))


def _lower_scatters(module: Any) -> None:
    from jax.extend.mlir import ir

    scatters = [op for op in _list_ops(module) if op.name == "stablehlo.scatter"]
    for number, op in enumerate(scatters):
        symbol = f"gpufuse_scatter{number}"
        if text := _write_scatter(op, symbol):
            function = ir.Operation.parse(text)
            module.body.append(function)
            with contextlib.suppress(AttributeError):
                for nested in function.regions[0].blocks[0].operations:
                    nested.operation.location = op.location
            call = ir.Operation.create(
                "func.call",
                results=[op.results[0].type],
                operands=list(op.operands),
                attributes={"callee": ir.FlatSymbolRefAttr.get(symbol)},
                loc=op.location,
                ip=ir.InsertionPoint(op),
            )
            _forward(op, call.results)


def _write_combiner(op: Any, element: str) -> list[str] | None:
    """The lines that compute %new from %old, %update and %hit."""
    block = op.regions[0].blocks[0]
    if block.operations[-1].operands[0] == block.arguments[1]:
        return [f"%new = arith.select %hit, %update, %old : {element}"]
    # The region has been lowered, so its one real op is wrapped in moves of scalars.
    names = [name for name in re.findall(r"= (?:arith|math)\.(\w+)", str(op)) if name != "constant"]
    if len(names) != 1 or names[0] not in _SCATTER_COMBINERS:
        return None
    if names[0] in ("addf", "addi"):
        # Written as a sum, it can be taken in parallel.
        return [
            f"%zero = arith.constant {'-0.0' if names[0] == 'addf' else '0'} : {element}",
            f"%term = arith.select %hit, %update, %zero : {element}",
            f"%new = arith.{names[0]} %old, %term : {element}",
        ]
    return [
        f"%combined = arith.{names[0]} %old, %update : {element}",
        f"%new = arith.select %hit, %combined, %old : {element}",
    ]


def _write_scatter(op: Any, symbol: str) -> str | None:
    """A function in which each element of the result looks through all updates for its own.

    Its loops are the result's dimensions %r0, %r1, ... and then the updates' %s0, %s1, ...
    """
    from jax.extend.mlir.dialects import stablehlo

    if len(op.results) != 1 or not all(value.type.has_static_shape for value in op.operands):
        return None
    result, indices, updates = (value.type for value in op.operands)
    combiner = _write_combiner(op, str(result.element_type))
    if not combiner or "ui" in f"{result}{indices}":
        return None
    dims = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    collapsed = {*dims.inserted_window_dims, *dims.input_batching_dims}
    window_dims = [d for d in range(result.rank) if d not in collapsed]
    update_dim_of = dict(zip(window_dims, dims.update_window_dims, strict=True))
    scattered = [d for d in range(indices.rank) if d != dims.index_vector_dim]
    results = [f"r{d}" for d in range(result.rank)]
    loops = results + [f"s{d}" for d in scattered]

    body = [f"%{loop} = linalg.index {i} : index" for i, loop in enumerate(loops)]
    hit = "%true"
    for d, extent in enumerate(result.shape):
        window = updates.shape[update_dim_of[d]] if d in update_dim_of else 1
        if d in dims.scattered_dims_to_operand_dims:
            column = dims.scattered_dims_to_operand_dims.index(d)
            at = [f"%s{i}" if i in scattered else f"%column{d}" for i in range(indices.rank)]
            body += [
                f"%column{d} = arith.constant {column} : index",
                f"%raw{d} = tensor.extract %indices[{', '.join(at)}] : {indices}",
                f"%start{d} = arith.index_cast %raw{d} : {indices.element_type} to index",
            ]
        elif d in dims.input_batching_dims:
            batch = dims.scatter_indices_batching_dims[dims.input_batching_dims.index(d)]
            body.append(f"%start{d} = arith.addi %s{batch}, %c0 : index")
        else:
            body.append(f"%start{d} = arith.constant 0 : index")
        # As in XLA, a window that does not fit is dropped whole.
        body += [
            f"%lastStart{d} = arith.constant {extent - window} : index",
            f"%last{d} = arith.constant {window - 1} : index",
            f"%offset{d} = arith.subi %r{d}, %start{d} : index",
            f"%fits{d} = arith.cmpi ule, %start{d}, %lastStart{d} : index",
            f"%inside{d} = arith.cmpi ule, %offset{d}, %last{d} : index",
            f"%both{d} = arith.andi %fits{d}, %inside{d} : i1",
            f"%hit{d} = arith.andi {hit}, %both{d} : i1",
            f"%w{d} = arith.minui %offset{d}, %last{d} : index",
        ]
        hit = f"%hit{d}"
    at = [f"%s{d}" for d in scattered]
    for d, update_dim in update_dim_of.items():
        at.insert(update_dim, f"%w{d}")
    body += [
        f"%hit = arith.andi {hit}, %true : i1",
        f"%update = tensor.extract %updates[{', '.join(at)}] : {updates}",
        *combiner,
    ]

    def write_map(coordinates: list[str]) -> str:
        return f"affine_map<({', '.join(loops)}) -> ({', '.join(coordinates)})>"

    # The indices are an input only to give the inner loops their extents.
    extents = write_map([f"s{d}" if d in scattered else "0" for d in range(indices.rank)])
    kinds = ", ".join('"parallel"' if loop in results else '"reduction"' for loop in loops)
    lines = "\n".join(body)
    return f"""
      func.func private @{symbol}(%input: {result}, %indices: {indices}, %updates: {updates})
          -> {result} {{
        %c0 = arith.constant 0 : index
        %true = arith.constant true
        %result = linalg.generic
            {{indexing_maps = [{extents}, {write_map(results)}], iterator_types = [{kinds}]}}
            ins(%indices : {indices}) outs(%input : {result}) {{
        ^bb0(%unused: {indices.element_type}, %old: {result.element_type}):
          {lines}
          linalg.yield %new : {result.element_type}
        }} -> {result}
        return %result : {result}
      }}"""


def _main(name: str) -> int:
    try:
        sys.stdout.buffer.write(lower(sys.stdin.buffer.read(), name).encode())
    except ImportError:
        return _EXIT_NO_JAX
    except LoweringError as error:
        print(f"{error.line}:{error.column}: {error.message}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1]))
