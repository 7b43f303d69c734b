"""Each translated op, after a GEMM and against eager PyTorch. A group is one region."""

import pytest
import torch
from torch.nn import functional as F

import gpufuse.pytorch


def functions(y):
    positive = y.abs() + 0.5
    names = ["ceil", "cos", "erf", "exp", "exp2", "expm1", "floor", "neg", "relu", "round"]
    names += ["sigmoid", "sign", "sin", "tanh", "trunc"]
    results = [getattr(torch, name)(y) for name in names]
    names = ["log", "log1p", "log2", "reciprocal", "rsqrt", "sqrt"]
    results += [getattr(torch, name)(positive) for name in names]
    return [*results, *(positive**n for n in (3, -0.5, 1.5, y)), 2**y]


def activations(y):
    names = ["gelu", "silu", "mish", "softplus", "elu", "hardswish", "leaky_relu"]
    return [getattr(F, name)(y) for name in names] + [F.gelu(y, approximate="tanh")]


def logic(y):
    column = torch.arange(2, 2 + 3 * 16, 3)
    z = y / (y - 1)
    return [
        (y > 0) & (y <= 2) | (y == -1) ^ ~(y != 0.5),
        (z - z).isnan(),
        y.masked_fill(column >= 20, -torch.inf),
        torch.where(y < 0, 1 - y, torch.sub(y, column, alpha=0.5)),
        y.clamp(-1, 1.5),
        torch.maximum(y.to(torch.int32) * 3, column).to(torch.int8),
        (y > 0).to(torch.bfloat16) + y.to(torch.float16),
    ]


def reductions(y):
    return [
        y.sum(0),
        y.amax(1, keepdim=True),
        y.min(),
        y.var(1),
        y.softmax(-1),
        y.logsumexp(1),
        F.layer_norm(y, [16]),
        F.group_norm(y, 2),
    ]


def layout(y):
    first, second = y.chunk(2, -1)
    return [
        torch.cat([-second, first], -1),
        torch.stack([-y[:, 1::2], y[:, ::2]], -1).flatten(1) + y,
        y.slice_scatter(y[:, 2:5] * 2, 1, 7, 10),
        y.view(2, 3, 4, 4).permute(2, 0, 3, 1).contiguous(),
        y[-1].unsqueeze(0).expand(3, 16) + y[1:4, :1],
        torch.baddbmm(y[0, :3], y.view(2, 3, 16), y.view(2, 3, 16).mT),
    ]


def rarer_functions(y):
    names = ["atan", "asinh", "cosh", "erfc", "sinh", "isinf", "signbit", "isfinite"]
    z, small = y * 0.75 + 1, y / 64
    return [
        *(getattr(torch, name)(y) for name in names),
        *(function(small) for function in (torch.acos, torch.asin, torch.atanh, torch.tan)),
        *(function(y, z) for function in (torch.atan2, torch.copysign, torch.hypot, torch.fmod)),
        y % -1.5,
        y // z,
        torch.div(y, z, rounding_mode="trunc"),
        torch.addcmul(y, y, z, value=-2),
        torch.addcdiv(y, y, z, value=3),
        torch.lerp(y, z, small + 0.5),
        F.glu(y),
    ]


def rarer_layouts(y):
    rows = y[:, None]
    return [
        torch.mul(*y.view(6, 2, 8).unbind(1)),
        *y.max(1),
        y.argmin(0),
        y.argmax(),
        y.view(6, 4, 4).log().argmax(1, keepdim=True),
        y.min(0, keepdim=True).values,
        y[:, :3].prod(1),
        (y > 2).any(1),
        F.group_norm(y, 4, y[0], y[1]),
        F.max_pool1d(rows, 2),
        F.max_pool1d(rows, 3, stride=2, dilation=2),
        F.avg_pool1d(rows, 3),
        F.adaptive_avg_pool1d(y, 4),
        F.pad(y, (1, 2), value=0.5),
        y.select_scatter(y[:, 0] * 2, 1, -2),
    ]


def check(function, *inputs, **tolerance):
    torch._dynamo.reset()
    options = {"simulate": True, "inductor": False}
    with gpufuse.pytorch.record() as reports:
        actual = torch.compile(function, backend="gpufuse", options=options)(*inputs)
    assert [region.declined for region in reports[0].regions] == [None]
    assert not reports[0].left
    torch.testing.assert_close(actual, function(*inputs), equal_nan=True, **tolerance)
    return reports[0].regions[0]


def draw(*shape, dtype=torch.float32):
    """Halves, so that every product is exact and no comparison is close."""
    generator = torch.Generator().manual_seed(shape[0])
    return (torch.randint(-2, 3, shape, generator=generator) / 2).to(dtype)


@pytest.mark.parametrize(
    "group", [functions, activations, logic, reductions, layout, rarer_functions, rarer_layouts]
)
def test_ops(group):
    check(lambda x, w: group(x @ w), draw(6, 24), draw(24, 16))


def test_numbers_keep_f32_precision_in_16_bit_ops():
    # 1e-9 is zero in f16, and 70000 is infinite.
    def function(x, w):
        return (x @ w) * 512 * 1e-9 * 70000

    x, w = draw(6, 24, dtype=torch.float16), draw(24, 16, dtype=torch.float16)
    check(function, x, w, atol=0, rtol=1e-3)


@pytest.mark.parametrize("is_fast", [False, True])
def test_scaled_fp8(is_fast):
    def function(x, w, rows, columns):
        options = {"out_dtype": torch.bfloat16, "use_fast_accum": is_fast}
        return torch._scaled_mm(x, w.T, rows, columns, **options).relu()

    x, w = (draw(n, 32, dtype=torch.float8_e4m3fn) for n in (16, 48))
    region = check(function, x, w, torch.tensor(0.5), torch.tensor(3.0))
    assert region.options["fast_accum"] == is_fast


def test_argmax_along_a_dynamic_dimension():
    x, w = draw(6, 24), draw(24, 16)
    torch._dynamo.mark_dynamic(x, 0)
    check(lambda x, w: (x @ w).log().max(0), x, w)
