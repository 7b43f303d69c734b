"""Tries torch.compile(backend="gpufuse") on real CUDA tensors."""

import copy
import functools
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import gpufuse.pytorch
from benchmarks.kit.jobs import Record, Skip
from benchmarks.kit.pytorch import take_samples
from benchmarks.kit.report import OURS
from benchmarks.kit.settings import Settings
from benchmarks.kit.timing import ROUNDS, summarize
from benchmarks.kit.torch_models import LlamaBlock

# Our distance from the float64 answer, over that of eager PyTorch in the same types.
WORST_ERROR_RATIO = 2
# Longer than the host takes to enqueue a model.
STALL_CYCLES = 200_000_000


def _get_device(settings: Settings) -> str:
    if not settings.simulate and not torch.cuda.is_available():
        raise Skip("this PyTorch cannot use the GPU")
    torch.manual_seed(0)
    warnings.simplefilter("error", gpufuse.pytorch.FallbackWarning)
    return "cpu" if settings.simulate else "cuda"


def _compile(settings: Settings, model: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Takes every region unless told otherwise, so that it is our kernels that are checked."""
    options = {"compare": False, "simulate": settings.simulate, **options}
    compiled: Callable[..., Any] = torch.compile(model, backend="gpufuse", options=options)
    return compiled


def _check(label: str, ours: Tensor, eager: Tensor, exact: Tensor) -> None:
    error, usual = (float((x.double() - exact).norm() / exact.norm()) for x in (ours, eager))
    print(f"{label}: error {error:.2g}, eager's {usual:.2g}")
    if not error <= WORST_ERROR_RATIO * usual:
        raise AssertionError(f"{label} is off by {error:.2g}, and eager PyTorch by {usual:.2g}")


def _require_regions(reports: Sequence[gpufuse.pytorch.GraphReport]) -> None:
    print(*reports, sep="\n")
    if not any(region.declined is None for report in reports for region in report.regions):
        raise AssertionError("the back end took no region")


def _make_models(device: str, layers: int, *sizes: int) -> tuple[nn.Module, nn.Module]:
    """The same weights in bf16 and in float64."""
    model = nn.Sequential(*(LlamaBlock(*sizes) for _ in range(layers))).to(device, torch.bfloat16)
    return model, copy.deepcopy(model).double()


def _call_on_streams(function: Callable[[Tensor], Tensor], inputs: list[Tensor]) -> list[Tensor]:
    """A kernel on the wrong stream reads its input before it is written, or is read too soon."""
    for x in inputs:
        function(x)
    late = [torch.full_like(x, torch.nan) for x in inputs]
    torch.cuda.synchronize()
    results = []
    for x, copied in zip(inputs, late, strict=True):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(STALL_CYCLES)
            results.append(function(copied.copy_(x)).clone())
    torch.cuda.synchronize()
    return results


@torch.no_grad()
def try_streams(settings: Settings) -> Iterable[Record]:
    if settings.simulate:
        raise Skip("PyTorch has no streams without a GPU")
    model, exact = _make_models(_get_device(settings), 1, 1024, 4096, 8, 2)
    # One token splits the depth, so those runs need workspace of their own.
    shapes = [(2, 1), (3, 77), (2, 1), (2, 640)]
    inputs = [torch.randn(*shape, 1024, device="cuda", dtype=torch.bfloat16) for shape in shapes]
    with gpufuse.pytorch.record() as reports:
        results = _call_on_streams(_compile(settings, model), inputs)
    _require_regions(reports)
    for x, result in zip(inputs, results, strict=True):
        _check(f"{tuple(x.shape)}", result, model(x), exact(x.double()))

    # A compiled module finds its stream by itself.
    layer, exact_layer = (each.get_submodule("0.out") for each in (model, exact))
    rows = [x.flatten(0, 1) for x in inputs]
    program = gpufuse.compile(layer, rows[1], dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    for x, result in zip(rows, _call_on_streams(program, rows), strict=True):
        _check(f"a module on {tuple(x.shape)}", result, layer(x), exact_layer(x.double()))
    return ()


@torch.no_grad()
def try_graphs(settings: Settings) -> Iterable[Record]:
    """Replays must see new tensors, and new scalars from the host."""
    if settings.simulate:
        raise Skip("PyTorch has no graphs without a GPU")
    model, exact = _make_models(_get_device(settings), 1, 1024, 4096, 8, 2)

    def scaled(layers: Any, x: Tensor, factor: Tensor, shift: float, count: int) -> Tensor:
        y: Tensor = layers(x) @ layers[0].out.weight * factor + shift
        return y * count

    # "compare" captures graphs of its own.
    for compare in (False, True):
        torch._dynamo.reset()
        options = {"triton.cudagraphs": True, "compare": compare}
        compiled = _compile(settings, functools.partial(scaled, model), **options)
        with gpufuse.pytorch.record() as reports:
            for step in range(7):
                x = torch.randn(2, 4, 1024, device="cuda", dtype=torch.bfloat16)
                scalars = torch.tensor(1.5 + step), 0.25 * step, step + 2
                ours = compiled(x, *scalars).clone()
                eager = scaled(model, x, *scalars)
                _check(f"step {step}", ours, eager, scaled(exact, x.double(), *scalars))
        if compare:
            print(*reports, sep="\n")
        else:
            _require_regions(reports)

    compiled = _compile(settings, model)
    compiled(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = compiled(x)
    for step in range(2):
        x.normal_()
        graph.replay()
        _check(f"the caller's own graph, replay {step}", result, model(x), exact(x.double()))
    return ()


def _time_steps(step: Callable[[], object], device: str) -> float:
    """Steps follow each other without a pause, as in training. The first let the clock settle."""
    for steps in (1,) if device == "cpu" else (6, 12):
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.get_device_module(device).synchronize()
    return 1e6 * (time.perf_counter() - start) / steps


def time_training(settings: Settings) -> Iterator[Record]:
    """Forward and backward through two layers of Llama 3.2 1B, on 8,192 tokens."""
    device = _get_device(settings)
    layers, batch, length, width, *rest = (
        (1, 2, 8, 64, 128, 2, 1) if settings.toy else (2, 8, 1024, 2048, 8192, 32, 8)
    )
    model, exact = _make_models(device, layers, width, *rest)
    x, tangent = torch.randn(2, batch, length, width, device=device, dtype=torch.bfloat16)
    x.requires_grad_()

    def step(forward: Callable[..., Tensor]) -> list[Tensor]:
        y = forward(x)
        return [y, *torch.autograd.grad(y, [x, *model.parameters()], tangent)]

    wide = x.detach().double().requires_grad_()
    y = exact(wide)
    answers = [y.detach(), *torch.autograd.grad(y, [wide, *exact.parameters()], tangent.double())]
    names = ["the result", "the input's gradient", *(name for name, _ in model.named_parameters())]
    weights = sum(p.numel() for p in model.parameters() if p.dim() == 2)

    contenders: dict[str, Callable[..., Tensor]] = {
        OURS: _compile(settings, model),
        "PyTorch eager": model,
        "torch.compile": torch.compile(model),
    }
    with gpufuse.pytorch.record() as reports:
        results = {name: [x.detach() for x in step(f)] for name, f in contenders.items()}
    _require_regions(reports)
    checked = zip(names, results[OURS], results["PyTorch eager"], answers, strict=True)
    for name, ours, eager, answer in checked:
        _check(name, ours, eager, answer)

    rounds_us: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(2 if settings.simulate else 1 + ROUNDS):
        for name, forward in contenders.items():
            rounds_us[name].append(_time_steps(functools.partial(step, forward), device))
    for name, (_, *times_us) in rounds_us.items():
        yield {
            "workload": "llama1b_training_step",
            "contender": name,
            "flops": 6 * batch * length * weights,
            **summarize(times_us, rounds_us[OURS][1:]),
            "samples": take_samples(results[name][:2]),
            "torch": str(torch.__version__),
        }


TRIALS: dict[str, Callable[[Settings], Iterable[Record]]] = {
    "streams": try_streams,
    "graphs": try_graphs,
    "training": time_training,
}
