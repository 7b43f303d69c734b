"""One tensor has one value, and a rewrite is as robust as its source."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import gpufuse
from utils.framework_programs import __main__ as framework_programs
from utils.framework_programs import frameworks, generator, judge

#: More than a cluster of tiles spans, so that reductions along a row take partials.
WIDE = 2304


def fuse(function, inductor=False):
    torch.compiler.reset()
    options = {"simulate": True, "inductor": inductor}
    return torch.compile(function, backend="gpufuse", options=options)


def draw(rows, columns, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    x, w = (torch.randn(shape, generator=generator) for shape in ((rows, 32), (32, columns)))
    return x.to(dtype), (w / 6).to(dtype)


@pytest.mark.parametrize(
    ("pool", "dtype", "inductor"),
    [
        (lambda y: y.float().abs().amax(1), torch.bfloat16, False),
        (lambda y: (y * 0.3).float().amax(1), torch.bfloat16, True),
        (lambda y: y.relu().log1p().view(2, 6, 24).amax(1), torch.float32, False),
    ],
)
def test_a_backward_pass_meets_the_forward_ones_maximum(pool, dtype, inductor):
    x, w = draw(12, 24, dtype)

    def differentiate(function):
        leaf = w.clone().requires_grad_()
        return torch.autograd.grad(function(x, leaf).sum(), leaf)[0].float()

    def function(x, w):
        return pool(x @ w)

    actual, expected = differentiate(fuse(function, inductor)), differentiate(function)
    assert (actual - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("inductor", [False, True])
def test_a_backward_softmax_sums_to_one(inductor):
    def function(x, w, bias):
        return ((x @ w * 40.1).float() + bias).log_softmax(1)[:, 0]

    bias = torch.zeros(12, 24, requires_grad=True)
    fuse(function, inductor)(*draw(12, 24, torch.bfloat16), bias).sum().backward()
    assert bias.grad.sum(1).abs().max() < 1e-4


def test_a_stored_tensor_is_what_its_own_kernel_reads():
    def function(x, w):
        y = x @ w
        return y, y.float() * 2

    y, doubled = fuse(function)(*draw(12, 24, torch.bfloat16))
    assert torch.equal(y.float() * 2, doubled)


def test_guards_see_an_overflow_of_f16():
    def function(x, w):
        y, z = x @ w, x @ -w
        return torch.nan_to_num(y), (z.float().abs() < math.inf).any()

    x, w = torch.full((8, 32), 100.0).half(), torch.full((32, 8), 100.0).half()
    clean, is_any_finite = fuse(function)(x, w)
    assert (clean == 65504).all() and not is_any_finite


def test_a_tensor_that_two_kernels_compare_is_computed_once():
    def function(x):
        y = x * 1.1
        return (y - y.max(0)).max(1)

    x = jnp.asarray(np.random.default_rng(0).normal(size=(64, 1)).repeat(64, 1) * 1e9, "float32")
    assert gpufuse.compile(function, x, device="sim")(x).max() == 0


def shifted(y):
    return y - y.max(1, keepdims=True)


def pick(y, labels):
    return jnp.take_along_axis(y, labels, 1)


@pytest.mark.parametrize("fill", [-1e9, np.finfo(np.float32).min])
def test_a_masked_row_keeps_its_sums(fill):
    def function(x, w, mask, labels):
        y = x @ w + mask
        logs = jax.nn.log_softmax(y)
        return (
            jnp.exp(shifted(y) * 2).sum(1) / WIDE,
            (shifted(y) ** 2).sum(1),
            logs.mean(1),
            pick(logs, labels),
            (logs * jax.nn.one_hot(labels[:, 0], WIDE)).sum(1),
        )

    x, w = (jnp.asarray(tensor) for tensor in draw(5, WIDE))
    inputs = x, w, jnp.zeros((5, WIDE)).at[0].set(fill), jnp.arange(5)[:, None] * 500
    actual = gpufuse.compile(function, *inputs, device="sim", fusion="max")(*inputs)
    for ours, theirs in zip(actual, function(*inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize("take", [pick, lambda y, labels: y * (labels == jnp.arange(WIDE))])
def test_a_cross_entropy_still_stores_no_logits(take):
    def loss(x, w, labels):
        return take(jax.nn.log_softmax(x @ w), labels).sum(1)

    inputs = jnp.ones((512, 32)), jnp.ones((32, WIDE)), jnp.zeros((512, 1), "int32")
    report = gpufuse.explain(loss, *inputs, fusion="max", json=True)
    assert report["launches"][0]["bytes_written"] < 512 * WIDE


def test_a_scale_stays_where_it_keeps_a_product_finite():
    def function(x, w, v):
        e = jnp.exp(x @ w)
        return (e / e.sum(1, keepdims=True)) @ v

    inputs = jnp.ones((8, 16)), jnp.full((16, WIDE), 5.0), jnp.full((WIDE, 16), 8.0)
    actual = gpufuse.compile(function, *inputs, device="sim", fusion="max")(*inputs)
    np.testing.assert_allclose(actual, 8, rtol=1e-4)


@pytest.mark.parametrize(("framework", "first"), [("pytorch", 0), ("jax", 100)])
def test_generated_programs(framework, first):
    assert framework_programs.main([framework, f"--first={first}", "--count=5"]) == 0


@pytest.mark.parametrize("spoil", [lambda y: y * np.nan, lambda y: y * 1.5 + 1])
def test_the_judge_of_generated_programs_can_fail(spoil):
    class Spoilt(frameworks.PyTorch):
        def run(self, inputs, is_fused=False):
            return [spoil(y) if is_fused else y for y in super().run(inputs)]

    assert list(judge.find_faults(generator.generate(0), Spoilt))
