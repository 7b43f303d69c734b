"""Small Hugging Face models that train under torch.compile beside eager PyTorch."""

import copy
from dataclasses import dataclass
from typing import Any

MODELS = ("llama", "qwen3", "bert")
MODES = ("bf16", "autocast", "lora", "checkpoint")
VOCABULARY = 200
#: Of the first loss. Rounding sends two runs apart, as it does eager's bf16 and f32.
TOLERANCE = 0.02


@dataclass
class Run:
    losses: list[float]
    eager_losses: list[float]
    reports: list[Any]

    @property
    def drift(self) -> float:
        """The largest difference between the losses of a step, over the first loss."""
        pairs = zip(self.losses, self.eager_losses, strict=True)
        return max(abs(ours - theirs) for ours, theirs in pairs) / self.eager_losses[0]


def make_model(name: str, mode: str, width: int = 288, **sizes: int) -> Any:
    """By default its rows are just too wide for a tile."""
    import peft
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {
        "vocab_size": VOCABULARY,
        "hidden_size": width,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "use_cache": False,
        **sizes,
    }
    model: Any
    if name == "bert":
        steady = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        model = transformers.BertForMaskedLM(transformers.BertConfig(**sizes, **steady))
    else:
        config = getattr(transformers, f"{name.capitalize()}Config")
        sizes = {"num_key_value_heads": 2, "head_dim": 32, **sizes}
        model = transformers.AutoModelForCausalLM.from_config(config(**sizes))
    if mode != "autocast":
        model.bfloat16()
    if mode == "lora":
        adapters = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
        model = peft.get_peft_model(model, adapters, autocast_adapter_dtype=False)
    if mode == "checkpoint":
        model.gradient_checkpointing_enable({"use_reentrant": False})
    return model.train()


def _train(model: Any, forward: Any, mode: str, steps: int) -> list[float]:
    import torch

    tokens = torch.randint(VOCABULARY, (2, 12), generator=torch.Generator().manual_seed(0))
    labels = tokens.masked_fill(tokens % 5 == 0, -100)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=4e-4)
    losses = []
    for _ in range(steps):
        with torch.autocast("cpu", torch.bfloat16, enabled=mode == "autocast"):
            loss = forward(tokens, labels=labels).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def train(name: str, mode: str, steps: int = 20, **options: Any) -> Run:
    import torch

    import gpufuse.pytorch

    model = make_model(name, mode)
    eager = copy.deepcopy(model)
    torch.compiler.reset()
    options = {"simulate": True, **options}
    compiled = torch.compile(model, backend="gpufuse", fullgraph=True, options=options)
    keep_whole = torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=True)
    with keep_whole, gpufuse.pytorch.record() as reports:
        losses = _train(model, compiled, mode, steps)
    return Run(losses, _train(eager, eager, mode, steps), reports)


def count_saved_bytes(function: Any, *arguments: Any, **keywords: Any) -> int:
    """What a call keeps for its backward pass, besides its arguments and parameters."""
    import torch

    storages: dict[int, int] = {}
    given = {x.untyped_storage().data_ptr() for x in arguments if isinstance(x, torch.Tensor)}
    parameters = function.parameters() if hasattr(function, "parameters") else []
    given |= {x.untyped_storage().data_ptr() for x in parameters}

    def pack(tensor: Any) -> Any:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        function(*arguments, **keywords)
    return sum(size for address, size in storages.items() if address not in given)


def count_launches(reports: list[Any], is_backward: bool) -> list[int]:
    """For each region."""
    return [
        len(region.explain(json=True)["launches"])
        for report in reports
        if report.is_backward == is_backward
        for region in report.regions
    ]
