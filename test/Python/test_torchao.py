"""torchao's layers under torch.compile. Each must be as near to float64 as eager PyTorch is."""

import copy
import dataclasses

import pytest
import torch
from test_quantised import compile_for_simulator, distance, reset  # noqa: F401
from torchao import float8
from torchao import quantization as q
from torchao.prototype import mx_formats as mx
from torchao.quantization.quantize_.common import KernelPreference

import gpufuse.pytorch
from utils import models

FP4 = torch.float4_e2m1fn_x2
EMULATED = {"kernel_preference": KernelPreference.EMULATED}
# Each configuration, and the GEMMs of each launch.
CONFIGS = {
    "int8-weights": (q.Int8WeightOnlyConfig(), [1, 1]),
    "int8-groups": (q.Int8WeightOnlyConfig(granularity=q.PerGroup(64)), [1, 1]),
    "int8": (q.Int8DynamicActivationInt8WeightConfig(), [0, 1, 1]),
    "fp8-weights": (q.Float8WeightOnlyConfig(), [1, 1]),
    "int4-weights": (q.IntxWeightOnlyConfig(torch.int4, q.PerGroup(32)), [1, 1]),
    "int8-by-int4": (q.Int8DynamicActivationIntxWeightConfig(torch.int4), [0, 1, 1]),
    "mxfp8": (mx.MXDynamicActivationMXWeightConfig(**EMULATED), [0, 1, 1]),
    "mxfp4": (
        mx.MXDynamicActivationMXWeightConfig(activation_dtype=FP4, weight_dtype=FP4, **EMULATED),
        [0, 1, 1],
    ),
    "nvfp4-weights": (mx.NVFP4WeightOnlyConfig(), [1, 1]),
}


def make_mlp():
    layers = torch.nn.Linear(256, 384), torch.nn.GELU(), torch.nn.Linear(384, 128)
    model, x = torch.nn.Sequential(*layers).bfloat16(), torch.randn(32, 256).bfloat16()
    return model, copy.deepcopy(model).double(), x


@pytest.mark.parametrize("name", CONFIGS)
@torch.no_grad()
def test_inference(name):
    config, launches = CONFIGS[name]
    model, exact, x = make_mlp()
    q.quantize_(model, config)
    with gpufuse.pytorch.record() as reports:
        ours = compile_for_simulator(model)(x)
    eager, truth = model(x), exact(x.double())
    assert distance(ours, truth) < 1.05 * distance(eager, truth)
    assert distance(ours, eager) < distance(eager, truth)
    (region,) = reports[0].regions
    assert [each["contractions"] for each in region.explain(json=True)["launches"]] == launches


def step(model, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(model(x).float().square().mean(), [x, *model.parameters()])


def to_fp8(model, recipe, **changes):
    config = dataclasses.replace(float8.Float8LinearConfig.from_recipe_name(recipe), **changes)
    return float8.convert_to_float8_training(model, config=config)


@pytest.mark.parametrize("recipe", ["tensorwise", "rowwise"])
def test_fp8_gradients(recipe):
    model, exact, x = make_mlp()
    to_fp8(model, recipe)
    results = step(compile_for_simulator(model), x), step(model, x), step(exact, x.double())
    for ours, eager, truth in zip(*results, strict=True):
        assert distance(ours, truth) < 1.1 * distance(eager, truth)


@torch.no_grad()
def test_a_language_model_in_int8_takes_four_launches_a_layer():
    model, tokens = models.make_llama(layers=3)
    exact = models.quantise(model.eval())
    with gpufuse.pytorch.record() as reports:
        ours, eager, truth = (
            f(tokens).logits for f in (compile_for_simulator(model), model, exact)
        )
    assert distance(ours, truth) < 1.1 * distance(eager, truth)
    assert [len(each.explain(json=True)["launches"]) for each in reports[0].regions[1:3]] == [4, 4]
