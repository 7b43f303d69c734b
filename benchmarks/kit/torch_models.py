"""The workloads, as a PyTorch user would write them. Arguments are in the IR's order."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Results = tuple[Tensor, ...]


def up_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Results:
    return (functional.gelu(functional.linear(x, weight, bias), approximate="tanh"),)


def up_relu(x: Tensor, weight: Tensor, bias: Tensor) -> Results:
    return (functional.relu(functional.linear(x, weight, bias)),)


def swiglu(x: Tensor, gate: Tensor, up: Tensor) -> Results:
    return (functional.silu(functional.linear(x, gate)) * functional.linear(x, up),)


def fp8_up_gelu(x: Tensor, weight: Tensor, rows: Tensor, columns: Tensor, bias: Tensor) -> Results:
    rows, columns = rows[:, None], columns[None, :]
    if x.device.type == "cpu":
        # The CPU's _scaled_mm takes no row or column scales.
        y = (x.float() @ weight.float().T * rows * columns + bias).to(bias.dtype)
    else:
        y = torch._scaled_mm(x, weight.T, rows, columns, bias=bias, out_dtype=bias.dtype)
    return (functional.gelu(y, approximate="tanh"),)


def gelu_backward(gradient: Tensor, weight: Tensor, gelu_input: Tensor) -> Results:
    outer = functional.linear(gradient, weight)
    inner = torch.ops.aten.gelu_backward(outer, gelu_input, approximate="tanh")
    return inner, inner.sum(0, dtype=torch.float32)


def cross_entropy(x: Tensor, weight: Tensor, labels: Tensor) -> Results:
    logits = functional.linear(x, weight).float()
    return (functional.cross_entropy(logits, labels.long(), reduction="none"),)


def ffn(
    x: Tensor,
    up: Tensor,
    up_bias: Tensor,
    down: Tensor,
    down_bias: Tensor,
    gamma: Tensor,
    beta: Tensor,
) -> Results:
    hidden = functional.gelu(functional.linear(x, up.T, up_bias))
    y = x + functional.linear(hidden, down.T, down_bias)
    return (functional.layer_norm(y, gamma.shape, gamma, beta, eps=1e-6),)


def _rms_norm(x: Tensor, gamma: Tensor) -> Tensor:
    return functional.rms_norm(x, gamma.shape, gamma, eps=1e-5)


def _heads(x: Tensor, weight: Tensor, head_size: int) -> Tensor:
    return functional.linear(x, weight).unflatten(1, (-1, head_size))


def _rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, dim=-1)
    return x * cos[:, None] + torch.cat((-high, low), dim=-1) * sin[:, None]


def qk_norm_rope(x: Tensor, weight: Tensor, gamma: Tensor, cos: Tensor, sin: Tensor) -> Results:
    return (_rope(_rms_norm(_heads(x, weight, cos.shape[1]), gamma), cos, sin),)


def llama_layer(*arguments: Tensor) -> Results:
    """From one attention's output to the next one's inputs."""
    attended, x, out, mlp_gamma, gate, up, down, gamma, query, key, value, cos, sin = arguments
    x = x + functional.linear(attended, out)
    x = x + functional.linear(*swiglu(_rms_norm(x, mlp_gamma), gate, up), down)
    y = _rms_norm(x, gamma)
    rotated = [_rope(_heads(y, weight, cos.shape[1]), cos, sin) for weight in (query, key)]
    return x, *rotated, functional.linear(y, value)


class LlamaBlock(nn.Module):
    """A whole layer, with its attention."""

    def __init__(self, width: int, hidden: int, heads: int, key_heads: int) -> None:
        super().__init__()
        self.head_size = width // heads
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.query, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        key_width = key_heads * self.head_size
        self.key, self.value = (nn.Linear(width, key_width, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)
        # Gains of 1 would hide a norm that lost them.
        for norm in (self.attention_norm, self.mlp_norm):
            nn.init.uniform_(norm.weight, 0.5, 1.5)
        frequencies = 1e4 ** -torch.linspace(0, 1, self.head_size // 2).repeat(2)
        angles = torch.outer(torch.arange(1024.0), frequencies)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, x: Tensor) -> Tensor:
        y, length = self.attention_norm(x), x.shape[1]
        query, key, value = (
            project(y).unflatten(-1, (-1, self.head_size))
            for project in (self.query, self.key, self.value)
        )
        query, key = (_rope(z, self.cos[:length], self.sin[:length]) for z in (query, key))
        query, key, value = (z.transpose(1, 2) for z in (query, key, value))
        attended = functional.scaled_dot_product_attention(
            query, key, value, is_causal=True, enable_gqa=True
        )
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        y = self.mlp_norm(x)
        mixed: Tensor = self.down(functional.silu(self.gate(y)) * self.up(y))
        return x + mixed
