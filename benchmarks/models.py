"""Hugging Face models through torch.compile on the simulator, against eager PyTorch."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.support.paths import BUILD

TEXT = "The fastest kernel is the one that never runs."
GEMMS = ("aten.mm", "aten.addmm", "aten.bmm")
#: Of the largest output. The models are f32, as are our GEMMs without TF32.
TOLERANCE = 1e-4


@dataclass
class Outcome:
    #: The largest difference from eager, over the largest value.
    error: float
    linear_layers: int
    gemms_taken: int
    #: The kernels of each region, as `gpufuse.explain` lists them.
    launches: list[list[dict[str, Any]]]
    reports: list[Any]


def load_pretrained(name: str, kind: str) -> tuple[Any, Any]:
    import transformers

    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt")
    return getattr(transformers, kind).from_pretrained(name), tokens.input_ids


def make_llama(layers: int = 2, width: int = 256) -> tuple[Any, Any]:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=2 * width,
        hidden_size=width,
        intermediate_size=3 * width // 2,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=width**-0.5,
    )
    model = transformers.LlamaForCausalLM(config)
    # Weights of 1 would hide a norm that lost its scale.
    for name, parameter in model.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(parameter, 0.5, 1.5)
    return model, torch.randint(config.vocab_size, (2, 12))


MODELS: dict[str, Callable[[], tuple[Any, Any]]] = {
    "llama": make_llama,
    "distilbert": lambda: load_pretrained("distilbert/distilbert-base-uncased", "AutoModel"),
    "distilgpt2": lambda: load_pretrained("distilbert/distilgpt2", "AutoModelForCausalLM"),
}


def compare(model: Any, tokens: Any, **options: Any) -> Outcome:
    import torch
    from transformers.pytorch_utils import Conv1D

    import gpufuse.pytorch

    model.eval()
    compiled = torch.compile(model, backend="gpufuse", options={"simulate": True, **options})
    with torch.no_grad(), gpufuse.pytorch.record() as reports:
        expected, actual = (run(tokens)[0].float() for run in (model, compiled))
    taken = [region for report in reports for region in report.regions if not region.declined]
    return Outcome(
        error=float((actual - expected).abs().max() / expected.abs().max()),
        linear_layers=sum(isinstance(m, (torch.nn.Linear, Conv1D)) for m in model.modules()),
        gemms_taken=sum(op in GEMMS for region in taken for op in region.ops),
        launches=[region.explain(json=True)["launches"] for region in taken],
        reports=reports,
    )


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--no-inductor", action="store_true", help="run the rest eagerly")
    parser.add_argument("--explain", action="store_true", help="say what was taken and left")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"there is no model {unknown.pop()}")
    sys.path.insert(0, str(BUILD / "python"))

    passed = True
    print("model       linear layers  GEMMs taken  launches  with no GEMM  error (simulated)")
    for name in arguments.models or MODELS:
        outcome = compare(*MODELS[name](), inductor=not arguments.no_inductor)
        launches = [launch for region in outcome.launches for launch in region]
        bare = sum(not launch["contractions"] for launch in launches)
        print(
            f"{name:12}{outcome.linear_layers:13}{outcome.gemms_taken:13}"
            f"{len(launches):10}{bare:14}  {outcome.error:.1e}",
            flush=True,
        )
        if arguments.explain:
            print(*outcome.reports, sep="\n")
        passed &= outcome.error < TOLERANCE and outcome.gemms_taken >= outcome.linear_layers
    return int(not passed)
