"""Batch invariance of quantised layers and of experts. On the simulator."""

import jax.numpy as jnp
import pytest
import torch
from test_batch_invariance import BATCHES, compile, find_differing
from test_experts import add_back, copy_back, gather_back, make_layer, scatter_back, swiglu
from test_quantised import BF16, E4M3, E8M0, distance, nibbles
from torch.export import Dim

import gpufuse

pytestmark = pytest.mark.usefixtures("reports")
#: Deep and narrow, so that small batches would split the depth.
N, K = 64, 8192


def draw(lines, dtype, block, scale_type):
    """Quantised values and their scales. Four-bit values are in bytes."""
    scales = (2 ** torch.randn(lines, K // block)).to(scale_type)
    if dtype.is_floating_point:
        return torch.randn(lines, K).to(dtype), scales
    depth = K // 2 if dtype == torch.uint8 else K
    return torch.randint(256, (lines, depth), dtype=torch.uint8).view(dtype), scales


def widen(q, scales):
    return q.to(scales.dtype) * scales.repeat_interleave(K // scales.shape[1], 1)


# Each of these gives a layer, and its arguments, which have a row for each token. The layer also
# takes the type that it works in. Its result is not rounded, as that would hide the order of sums.


def int4_weights(rows):
    q, scales = draw(N, torch.uint8, 128, BF16)

    def layer(x, dtype=BF16):
        return (x.to(dtype) @ widen(nibbles(q).to(dtype) - 8, scales.to(dtype)).T).float()

    return layer, [torch.randn(rows, K, dtype=BF16)]


def int8_weights(rows):
    q, scales = draw(N, torch.int8, K, BF16)

    def layer(x, dtype=BF16):
        return (x.to(dtype) @ q.to(dtype).T * scales.T).float()

    return layer, [torch.randn(rows, K, dtype=BF16)]


def fp8_quantised_here(rows):
    w, w_scales = draw(N, E4M3, K, torch.float32)

    def layer(x, dtype=torch.float32):
        scales = x.float().abs().amax(-1, keepdim=True) / 448
        q = (x.float() / scales).to(E4M3)
        return q.to(dtype) @ w.to(dtype).T * scales * w_scales.T

    return layer, [torch.randn(rows, K, dtype=BF16)]


def make_block_scaled(rows, block, scale_type):
    w, w_scales = draw(N, E4M3, block, scale_type)

    def layer(x, scales, dtype=torch.float32):
        return widen(x, scales.to(dtype)) @ widen(w, w_scales.to(dtype)).T

    return layer, draw(rows, E4M3, block, scale_type)


def fp8_blocks(rows):
    return make_block_scaled(rows, 128, torch.float32)


def mxfp8(rows):
    return make_block_scaled(rows, 32, E8M0)


@pytest.mark.parametrize(
    ("make", "arch"),
    [
        (int4_weights, "sm_90a"),
        (int8_weights, "sm_80"),
        (fp8_quantised_here, "sm_120"),
        (fp8_blocks, "sm_90a"),
        (mxfp8, "sm_100"),
    ],
)
def test_a_quantised_layer(make, arch):
    layer, tensors = make(max(BATCHES))
    shapes = [{0: Dim("tokens")}] * len(tensors)
    program = compile(layer, *tensors, arch=arch, dynamic_shapes=shapes)
    assert find_differing(program, tensors, BATCHES) == []

    first = [x[:1] for x in tensors]
    y = program(*first)
    assert distance(y, layer(*first, dtype=torch.float64)) < 5e-3
    assert torch.equal(y, compile(layer, *first, arch=arch)(*first))
    assert not torch.equal(y, compile(layer, *first, arch=arch, batch_invariant=False)(*first))


def test_nvfp4_from_jax():
    """PyTorch has NVFP4 products only with swizzled scales."""

    def layer(x, x_scales, w, w_scales):
        x, w = (
            q.astype(jnp.float32) * scales.astype(jnp.float32).repeat(16, 1)
            for q, scales in ((x, x_scales), (w, w_scales))
        )
        return x @ w.T

    values = torch.rand(130 + N, K).numpy()
    q = jnp.asarray(12 * values - 6, jnp.float4_e2m1fn)
    scales = jnp.asarray(values[:, ::16] ** 4 * 100, jnp.float8_e4m3fn)

    def run(rows):
        arguments = q[N : N + rows], scales[N : N + rows], q[:N], scales[:N]
        plan = gpufuse.explain(layer, *arguments, arch="sm_100", batch_invariant=True, json=True)
        assert ["gemm_e2m1" in launch["entry"] for launch in plan["launches"]] == [True]
        return compile(layer, *arguments, arch="sm_100")(*arguments)

    assert (run(1) == run(130)[:1]).all()


EXPERTS, CHOSEN = 4, 3


def draw_routing(rows):
    scores, chosen = torch.randn(rows, EXPERTS).topk(CHOSEN)
    return scores.softmax(-1), chosen


def bf16_experts(combine):
    w1, w2 = torch.randn(EXPERTS, 128, 512, dtype=BF16), torch.randn(EXPERTS, 512, 64, dtype=BF16)
    layer = make_layer(combine)
    return lambda x, scores, chosen: layer(x / 16, scores.to(x.dtype), w1, w2, chosen).float()


def fp8_experts(combine):
    w, w_scales = torch.randn(EXPERTS, 128, 512).to(E4M3), torch.rand(EXPERTS, 128)

    def layer(x, scores, chosen):
        ids, order = chosen.flatten().sort(stable=True)
        ends = torch.searchsorted(ids, torch.arange(EXPERTS), right=True, out_int32=True)
        rows = x[order // CHOSEN].float()
        scales = rows.abs().amax(-1) / 448
        q = (rows / scales[:, None]).to(E4M3)
        y = torch._scaled_grouped_mm(q, w.mT, scales, w_scales, ends, out_dtype=BF16)
        return combine(swiglu(y).float(), scores, order)

    return layer


@pytest.mark.parametrize(
    ("make", "combine", "arch"),
    [
        (bf16_experts, add_back, "sm_90a"),
        (bf16_experts, copy_back, "sm_80"),
        (fp8_experts, gather_back, "sm_90a"),
        (fp8_experts, scatter_back, "sm_100"),
    ],
)
def test_a_token_ignores_who_shares_its_experts(make, combine, arch, reports):
    """The largest batch and the batch of one get static programs, and the rest a dynamic one."""
    options = {"simulate": True, "inductor": False, "batch_invariant": True, "arch": arch}
    compiled = torch.compile(make(combine), backend="gpufuse", options=options)
    tensors = [torch.randn(350, 512, dtype=BF16), *draw_routing(350)]
    assert find_differing(compiled, tensors, (1, 2, 6, 43, 350)) == []
    assert len(reports) == 3
    assert {op.op for report in reports for op in report.left} <= {"aten.sort", "aten.searchsorted"}
