"""What the peers need to know of each file in benchmarks/workloads."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from utils.harness.paths import WORKLOADS
from utils.harness.tensors import TensorType, parse_signature
from utils.peers import cutlass
from utils.peers.cutlass import CutlassGemm

Shapes = Sequence[tuple[int, ...]]


@dataclass(frozen=True)
class Gemm:
    """out[m, n] = a[m, k] @ b, and as much of what follows it as cuBLASLt can fuse."""

    m: int
    n: int
    k: int
    # `c` if b is stored as [n, k], `r` if as [k, n].
    b_layout: str = "c"
    # none, bias, bias_relu, bias_gelu or gelu_backward.
    epilogue: str = "none"
    residual: bool = False
    # Where the GEMM is the whole workload: which argument each operand is.
    operands: Mapping[str, int] = field(default_factory=dict)


def one_gemm(epilogue: str = "none", **operands: int) -> Callable[[Shapes], list[Gemm]]:
    def gemms(shapes: Shapes) -> list[Gemm]:
        (m, k), (n, _) = shapes[:2]
        named = {"a": 0, "b": 1, **operands} if operands else {}
        return [Gemm(m, n, k, epilogue=epilogue, operands=named)]

    return gemms


# Weights that share an input are concatenated, as serving engines do.
def swiglu_gemms(shapes: Shapes) -> list[Gemm]:
    (m, k), (n, _) = shapes[:2]
    return [Gemm(m, 2 * n, k)]


def llama_gemms(shapes: Shapes) -> list[Gemm]:
    (m, width), hidden = shapes[0], shapes[4][0]
    return [
        Gemm(m, width, width, residual=True),
        Gemm(m, 2 * hidden, width),
        Gemm(m, width, hidden, residual=True),
        Gemm(m, sum(shape[0] for shape in shapes[8:11]), width),
    ]


def ffn_gemms(shapes: Shapes) -> list[Gemm]:
    m, (width, hidden) = math.prod(shapes[0][:-1]), shapes[1]
    return [
        Gemm(m, hidden, width, "r", "bias_gelu"),
        Gemm(m, width, hidden, "r", "bias", residual=True),
    ]


@dataclass(frozen=True)
class Workload:
    name: str
    # Its function in torch_models.py.
    model: str
    find_gemms: Callable[[Shapes], list[Gemm]]
    # The arguments that are weights, each with its contracted axis.
    weights: Mapping[int, int]
    # What each size becomes in the toy version.
    toy_sizes: Mapping[int, int]
    cutlass: Sequence[CutlassGemm] = ()


@dataclass(frozen=True)
class Instance:
    """A workload at full or toy size."""

    workload: Workload
    mlir: str
    arguments: list[TensorType]
    results: list[TensorType]

    @property
    def gemms(self) -> list[Gemm]:
        return self.workload.find_gemms([argument.shape for argument in self.arguments])

    @property
    def flops(self) -> int:
        return sum(2 * gemm.m * gemm.n * gemm.k for gemm in self.gemms)

    def argument_data(self, index: int) -> bytes:
        """Weights are scaled so that every GEMM's sums stay near 1."""
        argument, axis = self.arguments[index], self.workload.weights.get(index)
        return argument.random(index, 1 if axis is None else 3 / math.sqrt(argument.shape[axis]))


def instantiate(workload: Workload, toy: bool) -> Instance:
    mlir = (WORKLOADS / f"{workload.name}.mlir").read_text()
    if toy:
        mlir = _resize(mlir, workload.toy_sizes)
    return Instance(workload, mlir, *parse_signature(mlir))


def _resize(mlir: str, sizes: Mapping[int, int]) -> str:
    def resize_all(match: re.Match[str]) -> str:
        return re.sub(r"\d+", lambda size: str(sizes.get(int(size[0]), size[0])), match[0])

    def resize_divisor(match: re.Match[str]) -> str:
        value = float(match[0])
        return f"{sizes[int(value)]:e}" if value in sizes else match[0]

    # Shapes in types, the lists of reshapes and slices, and the counts that means divide by.
    mlir = re.sub(r"(?<=tensor<)(\d+x)+|\[[\d, ]+\]", resize_all, mlir)
    return re.sub(r"(?<=dense<)[\d.]+e\+0[23](?=> : tensor<f32>)", resize_divisor, mlir)


_LLAMA_WEIGHTS = dict.fromkeys((2, 4, 5, 6, 8, 9, 10), 1)
_LLAMA_8B = {4096: 128, 14336: 192, 1024: 64, 128: 32, 64: 16, 32: 4, 8: 2}
_LLAMA_1B = {8192: 144, 2048: 128, 512: 32, 64: 16, 32: 8, 8: 2}
_FFN = {32: 2, 64: 2, 512: 40, 197: 37, 768: 96, 1024: 128, 3072: 192, 4096: 256}
_PLAIN = {1024: 64, 4096: 128, 8192: 80, 14336: 96, 16384: 144, 16896: 72, 128256: 528}

# The most telling come first.
WORKLOAD_LIST = (
    Workload(
        "gpt3_up_gelu",
        "up_gelu",
        one_gemm("bias_gelu", bias=2),
        {1: 1},
        _PLAIN,
        cutlass=(cutlass.PINGPONG_GELU_TANH, cutlass.COOPERATIVE_GELU_TANH),
    ),
    Workload(
        "square_4096_relu",
        "up_relu",
        one_gemm("bias_relu", bias=2),
        {1: 1},
        _PLAIN,
        cutlass=(cutlass.COOPERATIVE_RELU,),
    ),
    Workload("llama8b_swiglu", "swiglu", swiglu_gemms, {1: 1, 2: 1}, _PLAIN),
    Workload("llama8b_layer_prefill", "llama_layer", llama_gemms, _LLAMA_WEIGHTS, _LLAMA_8B),
    Workload("llama8b_layer_decode", "llama_layer", llama_gemms, _LLAMA_WEIGHTS, _LLAMA_8B),
    Workload("bert_base_ffn", "ffn", ffn_gemms, {1: 0, 3: 0}, _FFN),
    Workload(
        "fp8_up_gelu",
        "fp8_up_gelu",
        one_gemm("bias_gelu", row_scales=2, column_scales=3, bias=4),
        {},
        _PLAIN,
    ),
    Workload("qwen_qk_norm_rope", "qk_norm_rope", one_gemm(), {1: 1}, _LLAMA_8B),
    Workload(
        "gelu_backward_bias_grad",
        "gelu_backward",
        one_gemm("gelu_backward", gelu_input=2),
        {1: 1},
        _PLAIN,
    ),
    Workload("vit_large_ffn", "ffn", ffn_gemms, {1: 0, 3: 0}, _FFN),
    Workload("llama1b_layer_prefill", "llama_layer", llama_gemms, _LLAMA_WEIGHTS, _LLAMA_1B),
    Workload("lm_head_cross_entropy", "cross_entropy", one_gemm(), {1: 1}, _PLAIN),
)
