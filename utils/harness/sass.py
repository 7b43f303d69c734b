"""Static counts from a cubin's machine code."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from utils.harness.paths import cuda_tool

TENSOR_CORE_OPCODES = {"HMMA", "QMMA", "HGMMA", "QGMMA"}
LINE = re.compile(r"^(\.L_\w+):|^\s+/\*[0-9a-f]+\*/\s+(@\S+\s+)?(\w+)(.*);", re.MULTILINE)


@dataclass(frozen=True)
class Instruction:
    opcode: str
    conditional: bool
    # For a branch, the index of the instruction that it goes to.
    target: int | None


@dataclass(frozen=True)
class Sass:
    """The one kernel of a cubin."""

    instructions: list[Instruction]
    registers: int

    def count(self, opcodes: set[str], within: range | None = None) -> int:
        indices = range(len(self.instructions)) if within is None else within
        return sum(self.instructions[index].opcode in opcodes for index in indices)

    @property
    def spills(self) -> int:
        """Loads and stores of local memory."""
        return self.count({"LDL", "STL"})

    @property
    def loops(self) -> list[range]:
        """From each backward branch's target to the branch, shortest first."""
        edges = ((x.target, index) for index, x in enumerate(self.instructions))
        return sorted(
            (range(to, at + 1) for to, at in edges if to is not None and to <= at), key=len
        )

    @property
    def k_loop(self) -> range:
        """The innermost loop that uses the tensor cores."""
        return next(loop for loop in self.loops if self.count(TENSOR_CORE_OPCODES, loop))

    @property
    def epilogue(self) -> range:
        """From the K loop to the branch back for the next tile, or else to the exit."""
        k_loop = self.k_loop
        for index in range(k_loop.stop, len(self.instructions)):
            x = self.instructions[index]
            repeats = x.target is not None and x.target < k_loop.start
            if repeats or (x.opcode == "EXIT" and not x.conditional):
                return range(k_loop.stop, index + 1)
        raise ValueError("the kernel never ends")


def parse_sass(listing: str) -> list[Instruction]:
    labels: dict[str, int] = {}
    lines: list[tuple[str, str, str]] = []
    for label, guard, opcode, operands in LINE.findall(listing):
        if label:
            labels[label] = len(lines)
        else:
            lines.append((guard, opcode, operands))

    def target(opcode: str, operands: str) -> int | None:
        return labels[re.findall(r"\.L_\w+", operands)[0]] if opcode == "BRA" else None

    return [Instruction(op, bool(guard), target(op, operands)) for guard, op, operands in lines]


def disassemble(cubin: Path) -> Sass:
    def run(tool: str, flag: str) -> str:
        command = [str(cuda_tool(tool)), flag, str(cubin)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    registers = re.findall(r"REG:(\d+)", run("cuobjdump", "--dump-resource-usage"))[0]
    return Sass(parse_sass(run("nvdisasm", "--print-code")), int(registers))
