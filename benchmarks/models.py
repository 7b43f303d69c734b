"""Hugging Face models through torch.compile on the simulator, against eager PyTorch."""

import argparse
import sys
from collections.abc import Callable
from typing import Any

from utils.harness.paths import BUILD
from utils.models import Outcome, compare, generate, load_pretrained, make_llama, quantise, train


def generate_in_int8(**options: Any) -> Outcome:
    model, tokens = load_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM")
    return generate(model, tokens, quantise(model), **options)


MODELS: dict[str, Callable[[], tuple[Any, Any]]] = {
    "llama": make_llama,
    "distilbert": lambda: load_pretrained("distilbert/distilbert-base-uncased", "AutoModel"),
    "distilgpt2": lambda: load_pretrained("distilbert/distilgpt2", "AutoModelForCausalLM"),
}
TRIALS: dict[str, Callable[..., Outcome]] = {
    **{
        name: lambda make=make, **options: compare(*make(), **options)
        for name, make in MODELS.items()
    },
    "llama-train": lambda **options: train(*make_llama(), **options),
    "llama-generate": lambda **options: generate(*make_llama(), **options),
    "smollm-int8": generate_in_int8,
}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(TRIALS))
    parser.add_argument("--no-inductor", action="store_true", help="run the rest eagerly")
    parser.add_argument("--explain", action="store_true", help="say what was taken and left")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.models) - set(TRIALS):
        parser.error(f"there is no model {unknown.pop()}")
    sys.path.insert(0, str(BUILD / "python"))

    passed = True
    print("model           linear layers  GEMMs taken  launches  with no GEMM  error (simulated)")
    for name in arguments.models or TRIALS:
        outcome = TRIALS[name](inductor=not arguments.no_inductor)
        launches = [launch for region in outcome.launches for launch in region]
        bare = sum(not launch["contractions"] for launch in launches)
        print(
            f"{name:16}{outcome.linear_layers:13}{outcome.gemms_taken:13}"
            f"{len(launches):10}{bare:14}  {outcome.error:.1e} of {outcome.allowed:.1e} allowed",
            flush=True,
        )
        if arguments.explain:
            print(*outcome.reports, sep="\n")
        passed &= outcome.error < outcome.allowed and outcome.gemms_taken >= outcome.linear_layers
    return int(not passed)
