"""Trains small Hugging Face models on the simulator, and counts what a layer launches and saves."""

import argparse
import itertools
import sys
from typing import Any

from utils import training
from utils.harness.paths import BUILD
from utils.harness.table import format_table

TOKENS = 32
#: Llama-3.2-1B's layer.
LAYER = {
    "width": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
}


def count_layer() -> list[str]:
    """The figures of a layer are those of two, less those of one."""
    import torch

    import gpufuse.pytorch

    tokens = torch.zeros(1, TOKENS, dtype=torch.int64)

    def count(layers: int, **compiler: Any) -> int:
        torch.compiler.reset()
        model = training.make_model("llama", "bf16", num_hidden_layers=layers, **LAYER)
        return training.count_saved_bytes(torch.compile(model, **compiler), tokens)

    ours = {"backend": "gpufuse", "options": {"simulate": True, "fusion": "max"}}
    saved = [(count(2, **each) - count(1, **each)) // TOKENS for each in (ours, {})]

    torch.compiler.reset()
    model = training.make_model("llama", "bf16", **LAYER)
    with gpufuse.pytorch.record() as reports:
        torch.compile(model, **ours)(tokens, labels=tokens).loss.backward()
    launches = [training.count_launches(reports, is_backward)[1] for is_backward in (False, True)]
    return list(map(str, launches + saved))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench training", description=__doc__)
    parser.add_argument("--no-inductor", action="store_true", help="run the rest eagerly")
    arguments = parser.parse_args(argv)
    sys.path.insert(0, str(BUILD / "python"))

    rows, passed = [], True
    for name, mode in itertools.product(training.MODELS, training.MODES):
        run = training.train(name, mode, inductor=not arguments.no_inductor)
        losses = run.losses[0], run.losses[-1], run.eager_losses[-1]
        rows.append([name, mode, *(f"{loss:.3f}" for loss in losses), f"{run.drift:.2%}"])
        passed &= run.drift < training.TOLERANCE
    print(format_table(["Model", "Mode", "First loss", "Last", "Eager's last", "Drift"], rows))
    header = ["Forward launches", "Backward", "Saved bytes a token", "Inductor's"]
    print(format_table(header, [count_layer()]))
    return int(not passed)
