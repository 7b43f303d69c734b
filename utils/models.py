"""Hugging Face models, and ways to compare them under torch.compile with eager PyTorch."""

import copy
from dataclasses import dataclass
from typing import Any

TEXT = "The fastest kernel is the one that never runs."
GEMMS = ("aten.mm", "aten.addmm", "aten.bmm")
#: Of the largest output. The models are f32, as are our GEMMs without TF32.
TOLERANCE = 1e-4


@dataclass
class Outcome:
    #: The difference from PyTorch's own answer, as each trial defines it.
    error: float
    allowed: float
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


def _summarize(model: Any, reports: list[Any], error: float, allowed: float) -> Outcome:
    import torch
    from transformers.pytorch_utils import Conv1D

    taken = [region for report in reports for region in report.regions if not region.declined]
    return Outcome(
        error=error,
        allowed=allowed,
        linear_layers=sum(isinstance(m, (torch.nn.Linear, Conv1D)) for m in model.modules()),
        gemms_taken=sum(op in GEMMS for region in taken for op in region.ops),
        launches=[region.explain(json=True)["launches"] for region in taken],
        reports=reports,
    )


def _compile(function: Any, options: dict[str, Any]) -> Any:
    import torch

    torch.compiler.reset()
    return torch.compile(function, backend="gpufuse", options={"simulate": True, **options})


def compare(model: Any, tokens: Any, **options: Any) -> Outcome:
    """One forward pass. The error is the largest difference from eager, over the largest value."""
    import torch

    import gpufuse.pytorch

    model.eval()
    with torch.no_grad(), gpufuse.pytorch.record() as reports:
        expected, actual = (run(tokens)[0].float() for run in (model, _compile(model, options)))
    error = float((actual - expected).abs().max() / expected.abs().max())
    return _summarize(model, reports, error, TOLERANCE)


def train(model: Any, tokens: Any, **options: Any) -> Outcome:
    """One bf16 step on a padded batch. The error is the worst relative distance of the loss or a
    gradient from its value in float64. It may be half as large again as eager PyTorch's."""
    import torch

    import gpufuse.pytorch

    mask = torch.ones_like(tokens)
    mask[0, -3:] = 0
    labels = tokens.masked_fill(mask == 0, -100)

    def step(model: Any) -> list[Any]:
        loss = model(tokens, attention_mask=mask, labels=labels, use_cache=False).loss
        return [
            x.double() for x in (loss.detach(), *torch.autograd.grad(loss, [*model.parameters()]))
        ]

    model.train().bfloat16()
    exact = step(copy.deepcopy(model).double())

    def measure(results: list[Any]) -> float:
        distances = [(x - y).norm() / y.norm() for x, y in zip(results, exact, strict=True)]
        return float(torch.stack(distances).max())

    with gpufuse.pytorch.record() as reports:
        error = measure(step(_compile(model, options)))
    return _summarize(model, reports, error, 1.5 * measure(step(model)))


def quantise(model: Any) -> Any:
    """Gives a model torchao's int8 weights in bf16. Returns one with their values in float64."""
    import torch
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    exact = copy.deepcopy(model.bfloat16()).double()
    quantize_(model, Int8WeightOnlyConfig())
    for narrow, wide in zip(model.modules(), exact.modules(), strict=True):
        if isinstance(wide, torch.nn.Linear):
            wide.weight = torch.nn.Parameter(narrow.weight.qdata * narrow.weight.scale.double())
    return exact


def generate(model: Any, tokens: Any, exact: Any = None, **options: Any) -> Outcome:
    """Greedy decoding of a batch that is padded on the left. The error is that of the logits, as
    in `compare`, and is infinite if a token differs from eager's. With an `exact` model, it is
    the distance from that one's logits, and may be half as large again as eager PyTorch's."""
    import torch

    import gpufuse.pytorch

    mask = torch.ones_like(tokens)
    mask[0, :3] = 0

    def decode(model: Any) -> Any:
        wanted = {"output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0}
        return model.eval().generate(tokens, attention_mask=mask, max_new_tokens=4, **wanted)

    expected = decode(model)
    best = decode(exact) if exact else expected
    if not torch.equal(best.sequences, expected.sequences):
        raise ValueError("rounding alone changes a token, so this prompt can show nothing")
    truth = torch.stack(best.logits)

    def measure(result: Any) -> float:
        return float((torch.stack(result.logits) - truth).abs().max() / truth.abs().max())

    model.forward = _compile(model.forward, options)
    with gpufuse.pytorch.record() as reports:
        actual = decode(model)
    error = measure(actual) if torch.equal(actual.sequences, expected.sequences) else float("inf")
    return _summarize(model, reports, error, 1.5 * measure(expected) if exact else TOLERANCE)
