"""What one run of the kit was asked to do."""

from dataclasses import dataclass
from pathlib import Path

from utils.harness.driver import Driver
from utils.harness.simulator import Simulator


@dataclass(frozen=True)
class Settings:
    folder: Path
    # Toy sizes, to try the kit out.
    toy: bool
    # The simulator and PyTorch's CPU back end stand in for the GPU.
    simulate: bool

    @property
    def target_options(self) -> list[str]:
        """For the command-line tool, which recognises a real GPU by itself."""
        return ["--arch", "sm_90a"] if self.simulate else []

    @property
    def device_options(self) -> list[str]:
        """For the subcommands that launch kernels."""
        return [*self.target_options, "--device", "sim" if self.simulate else "gpu"]

    @property
    def measuring_options(self) -> list[str]:
        """For `tune` and `profile`, which otherwise launch nothing on the simulator."""
        return [*self.target_options, "--rehearse"] if self.simulate else self.device_options

    def open_driver(self) -> Driver:
        return Simulator(sm_count=4) if self.simulate else Driver()

    def path(self, *parts: str) -> Path:
        """A file among the results, whose folder exists."""
        path = self.folder.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_program(self, stage: str, name: str, mlir: str) -> Path:
        path = self.path(stage, f"{name}.mlir")
        path.write_text(mlir)
        return path
