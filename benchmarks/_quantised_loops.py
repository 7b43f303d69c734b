"""The K loops of quantised GEMMs, for `kernels`: ours and CUTLASS's at the same tile."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from utils.harness.programs import Function, Value
from utils.harness.runtime import gpufuse
from utils.harness.sass import disassemble
from utils.peers import cutlass

#: A row, a block of columns and a column of that, a block of the depth and a place in that.
EXTENTS = {"m": 512, "p": 4, "n": 128, "g": 32, "k": 128}
MULTIPLY = ["%term = arith.mulf %x0, %x1 : f32"]


@dataclass(frozen=True)
class Operand:
    stored: str
    widened: str
    #: The loops that its scales follow, if it has any. They have the widened type.
    scales: str = ""

    def add_to(self, function: Function, name: str, loops: str) -> Value:
        inputs = [function.argument(name, self.stored, loops)]
        if self.stored == self.widened:
            return inputs[0]
        if self.scales:
            inputs.append(function.argument(f"{name}_scales", self.widened, self.scales))
        body = MULTIPLY if self.scales else []
        return function.generic(f"{name}_wide", self.widened, loops, inputs, body)


@dataclass(frozen=True)
class Problem:
    title: str
    #: The macro that picks CUTLASS's kernel.
    kind: str
    arch: str
    lhs: Operand
    rhs: Operand
    config: str

    def mlir(self) -> str:
        function = Function(EXTENTS)
        operands = [self.lhs.add_to(function, "a", "mgk"), self.rhs.add_to(function, "b", "pngk")]
        product = function.generic("product", "f32", "mpn", operands, MULTIPLY)
        return function.finish([function.generic("out", "bf16", "mpn", [product], [])])

    def count_ours(self) -> int:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "gemm.mlir").write_text(self.mlir())
            options = ["--arch", self.arch, "--fusion=max", f"--config={self.config},split_k=1"]
            files = [folder / "gemm.mlir", "-o", folder / "gemm.gpf", "--save-temps", folder]
            gpufuse("compile", *files, *options)
            (cubin,) = folder.glob("*.cubin")
            return len(disassemble(cubin).k_loop)

    def count_cutlass(self) -> int:
        return len(disassemble(cutlass.build_quantised(self.kind, self.arch).cubin).k_loop)


PROBLEMS = (
    Problem(
        "sm_90a, fp8 with 1x128 and 128x128 scales, 128x128x128",
        "BLOCK_SCALED",
        "sm_90a",
        Operand("e4m3", "f32", "mg"),
        Operand("e4m3", "f32", "pg"),
        "schedule=cooperative,swap=0,tile_m=128,tile_n=128,warps=8,cluster_m=1,cluster_n=1",
    ),
    Problem(
        "sm_90a, bf16 by int4 in groups of 128, 16x128x128",
        "MIXED_INT4",
        "sm_90a",
        Operand("bf16", "bf16"),
        Operand("i4", "bf16", "png"),
        "tile_m=16,tile_n=128,tile_k=128,warps=8,warps_n=8",
    ),
    Problem(
        "sm_80, bf16 by int8, 128x128x64",
        "MULTISTAGE_INT8",
        "sm_80",
        Operand("bf16", "bf16"),
        Operand("i8", "bf16"),
        "tile_m=128,tile_n=128,tile_k=64,warps=4,warps_n=2,stages=4",
    ),
)
