"""Lowers StableHLO to linalg with jaxlib's own parser and passes.

The C++ tools embed this file and run it as a script, so it imports nothing from the package. As a
script it takes the input's name as its argument, reads stdin and writes stdout.
"""

from __future__ import annotations

import itertools
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

_BYTECODE_MAGIC = b"ML\xefR"
_EXIT_NO_JAX = 3

_PIPELINE = """builtin.module(
    func.func(chlo-legalize-to-stablehlo),
    stablehlo-legalize-to-linalg)"""


class LoweringError(ValueError):
    """StableHLO that does not parse or lower. The position is 1:1 if it is unknown."""

    def __init__(self, message: str, name: str, line: int = 1, column: int = 1) -> None:
        super().__init__(f"{name}:{line}:{column}: {message}")
        self.message, self.line, self.column = message, line, column


def lower(source: str | bytes, name: str = "<stablehlo>") -> str:
    """Returns linalg text whose locations point into `source`, which is called `name`."""
    from jax.extend.mlir import ir, passmanager
    from jax.extend.mlir.dialects import stablehlo
    from jax.interpreters import mlir

    stablehlo.register_stablehlo_passes()
    with mlir.make_ir_context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        try:
            module = ir.Module.parse(source)
            passmanager.PassManager.parse(_PIPELINE).run(module.operation)
        except ir.MLIRError as error:
            raise LoweringError(str(error), name) from None
        return module.operation.get_asm(enable_debug_info=True)


def _main(name: str) -> int:
    try:
        sys.stdout.write(lower(sys.stdin.buffer.read(), name))
    except ImportError:
        return _EXIT_NO_JAX
    except LoweringError as error:
        print(f"{error.line}:{error.column}: {error.message}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1]))
