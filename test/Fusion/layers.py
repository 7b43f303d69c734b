"""Layers as JAX users write them, each with the launches that it should take."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax, nn

bf16, f16, f32, i32 = jnp.bfloat16, jnp.float16, jnp.float32, jnp.int32


@dataclasses.dataclass
class Layer:
    function: Callable
    launches: int
    arguments: list


LAYERS = {}


def add(name, function, launches, *shapes, dtype=bf16):
    """A shape may end in its own element type."""
    arguments = [
        jax.ShapeDtypeStruct(shape, dtype)
        if isinstance(shape[-1], int)
        else jax.ShapeDtypeStruct(shape[:-1], shape[-1])
        for shape in shapes
    ]
    LAYERS[name] = Layer(function, launches, arguments)


def layer(launches, *shapes, dtype=bf16):
    def register(function):
        add(function.__name__, function, launches, *shapes, dtype=dtype)
        return function

    return register


def dot(x, w):
    return jnp.dot(x, w, preferred_element_type=f32)


def rms_norm(x, gamma):
    y = x.astype(f32)
    return (y * lax.rsqrt(jnp.mean(y * y, -1, keepdims=True) + 1e-5)).astype(x.dtype) * gamma


def layer_norm(x, gamma, beta):
    y = x.astype(f32)
    centred = y - y.mean(-1, keepdims=True)
    scale = lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
    return (centred * scale * gamma + beta).astype(x.dtype)


def rope_halves(x, cos, sin):
    a, b = jnp.split(x, 2, -1)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def rope_pairs(x, cos, sin):
    a, b = x[..., ::2], x[..., 1::2]
    return jnp.stack([a * cos - b * sin, a * sin + b * cos], -1).reshape(x.shape)


def rope_rotated_pairs(x, cos, sin):
    rotated = jnp.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    return x * jnp.repeat(cos, 2, -1) + rotated * jnp.repeat(sin, 2, -1)


def rope_first_32(x, cos, sin):
    return jnp.concatenate([rope_halves(x[..., :32], cos, sin), x[..., 32:]], -1)


def project_heads(rope, x, w, cos, sin):
    return rope((x @ w.T).reshape(2, 20, 3, -1).transpose(0, 2, 1, 3), cos, sin)


for rope, head, angles in [
    (rope_halves, 24, 12),
    (rope_halves, 80, 40),
    (rope_pairs, 64, 32),
    (rope_rotated_pairs, 64, 32),
    (rope_first_32, 96, 16),
]:
    shapes = (2, 20, 48), (3 * head, 48), (20, angles), (20, angles)
    add(f"{rope.__name__}_{head}", functools.partial(project_heads, rope), 1, *shapes)


@layer(1, (24, 40), (320, 40), (320,), (24, 1, 32), (24, 1, 32), (64,))
def packed_qkv(x, w, bias, cos, sin, gamma):
    q, k, v = jnp.split(x @ w.T + bias, [128, 256], -1)
    q, k = rms_norm(q.reshape(24, 2, 64), gamma), k.reshape(24, 2, 64)
    return rope_halves(q, cos, sin), rope_halves(k, cos, sin), v


@layer(1, (24, 40), (144, 40), (144,))
def interleaved_gate(x, w, bias):
    y = x @ w.T + bias
    return nn.silu(y[:, ::2]) * (y[:, 1::2] + 1)


@layer(1, (24, 40), (40, 256), (256,), (24, 64))
def lstm_cell(x, w, bias, cell):
    i, f, g, o = jnp.split(x @ w + bias, 4, -1)
    cell = nn.sigmoid(f) * cell + nn.sigmoid(i) * jnp.tanh(g)
    return cell, nn.sigmoid(o) * jnp.tanh(cell)


@layer(1, (24, 40), (40, 120), (120,))
def group_norm(x, w, gamma):
    return layer_norm((x @ w).reshape(24, 6, 20), 1, 0).reshape(24, 120) * gamma


@layer(1, (24, 40), (40, 600), dtype=f32)
def l2_normalize(x, w):
    y = x @ w
    return y / jnp.maximum(jnp.linalg.norm(y, axis=-1, keepdims=True), 1e-6)


@layer(1, (24, 40), (40, 300))
def min_max_scale(x, w):
    y = x @ w
    low, high = y.min(-1, keepdims=True), y.max(-1, keepdims=True)
    return (y - low) / (high - low)


@layer(1, (24, 16), (16, 384))
def block_scales(x, w):
    y = dot(x, w).reshape(24, 3, 128)
    scale = jnp.abs(y).max(-1, keepdims=True) / 448
    return (y / scale).astype(bf16), scale


@layer(2, (8, 16), (16, 3000))
def wide_softmax(x, w):
    return nn.softmax(x @ w)


@layer(2, (8, 16), (16, 2500), (2500, f32))
def wide_norm_with_statistics(x, w, bias):
    y = dot(x, w) + bias + 1000
    mean, scale = y.mean(-1, keepdims=True), lax.rsqrt(y.var(-1, keepdims=True) + 1e-5)
    return ((y - mean) * scale).astype(bf16), mean, scale


@layer(2, (8, 16), (16, 3000))
def wide_mean_absolute_norm(x, w):
    centred = (y := dot(x, w)) - y.mean(-1, keepdims=True)
    return centred / jnp.abs(centred).mean(-1, keepdims=True)


@layer(2, (40, 32), (32, 5003), (40, i32))
def cross_entropy_one_hot(x, w, labels):
    return -(nn.log_softmax(dot(x, w)) * nn.one_hot(labels, 5003)).sum(-1).mean()


@layer(2, (40, 32), (32, 5003), (40, 1, i32))
def cross_entropy_gather(x, w, labels):
    return -jnp.take_along_axis(nn.log_softmax(dot(x, w)), labels, -1, mode="clip")


@layer(1, (24, 16), (16, 700))
def argmax(x, w):
    return dot(x, w).argmax(-1)


@layer(2, (24, 16), (16, 5003))
def greedy_decoding(x, w):
    return (x @ w).argmax(-1)


@layer(2, (200, 16), (16, 300))
def amax(x, w):
    return (y := x @ w), jnp.abs(y).max()


@layer(2, (3, 70, 16), (16, 300))
def bias_gradient(x, w):
    return (y := x @ w), y.astype(f32).sum((0, 1))


@layer(1, (8, 256), (256,), (96, 256), (96, 256))
def input_norm_and_gate(x, gamma, gate, up):
    x = rms_norm(x, gamma)
    return nn.silu(x @ gate.T) * (x @ up.T)


@layer(2, (8, 256), (256,), (256,), (96, 256))
def input_layer_norm(x, gamma, beta, w):
    return layer_norm(x, gamma, beta) @ w.T


@layer(3, (8, 16), (16, 4096), (4096,), (24, 4096), dtype=f16)
def f16_outliers_between_gemms(x, w, gamma, v):
    # The row times gamma is far past the range of f16. The normalised row is not.
    return rms_norm(x @ w * 4000, gamma * 1000) @ v.T


@layer(2, (24, 16), (16, 200), (200,), (24, 200), (200, 24))
def sandwich_norm(x, w, gamma, residual, v):
    return rms_norm(residual + rms_norm(x @ w, gamma), gamma) @ v


@layer(2, (40, 64), (64, 96), (64, 8), (8, 96))
def lora(x, w, down, up):
    return x @ w + 2 * (x @ down) @ up


@layer(4, (2, 24, 64), (64, 64), (64, 32), (64, 32), (64, 64))
def grouped_query_attention(x, wq, wk, wv, wo):
    q, k, v = ((x @ w).reshape(2, 24, -1, 16).transpose(0, 2, 1, 3) for w in (wq, wk, wv))
    weights = nn.softmax(q @ jnp.repeat(k, 2, 1).transpose(0, 1, 3, 2) * 0.25)
    return x + (weights @ jnp.repeat(v, 2, 1)).transpose(0, 2, 1, 3).reshape(x.shape) @ wo


@layer(
    4,
    *[(40, 256), (40, 256), (256,), (40, 1, 32), (40, 1, 32)],
    *[(256, 256), (384, 256), (384, 256), (256, 384), (256, 256), (128, 256), (128, 256)],
)
def llama(attended, x, gamma, cos, sin, wo, gate, up, down, wq, wk, wv):
    x = x + attended @ wo.T
    normed = rms_norm(x, gamma)
    x = x + (nn.silu(normed @ gate.T) * (normed @ up.T)) @ down.T
    normed = rms_norm(x, gamma)
    q, k = (rope_halves((normed @ w.T).reshape(40, -1, 64), cos, sin) for w in (wq, wk))
    return x, q, k, normed @ wv.T


@layer(1, (72, 40), (72, 40), (40,))
def residual_and_norm(x, residual, gamma):
    return x + residual, rms_norm(x + residual, gamma)


@layer(2, (2, 9, 9, 8), (3, 3, 8, 16))
def convolution(x, w):
    layout = ("NHWC", "HWIO", "NHWC")
    return nn.relu(lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout))


@layer(1, (9, 16), (16, 48, jnp.int8), (48,))
def int8_weights(x, w, scale):
    return x @ (w.astype(bf16) * scale)


@layer(1, (4, 9, 16), (16, 48))
def last_token_reversed(x, w):
    return nn.relu(x[:, -1] @ w)[:, ::-1]
