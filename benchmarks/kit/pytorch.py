"""Times one workload in PyTorch: eager, then under torch.compile with max-autotune."""

import time
from collections.abc import Callable, Iterator, Sequence

import torch

from benchmarks.kit import torch_models
from benchmarks.kit.contenders import SAMPLE, describe
from benchmarks.kit.jobs import Record, Skip
from benchmarks.kit.settings import Settings
from benchmarks.kit.timing import Timer, summarize
from benchmarks.kit.workloads import Instance

DTYPES = {
    "e4m3": torch.float8_e4m3fn,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "i32": torch.int32,
}
Call = Callable[[], torch_models.Results]


def make_arguments(instance: Instance, device: str) -> list[torch.Tensor]:
    return [
        torch.frombuffer(bytearray(instance.argument_data(index)), dtype=DTYPES[kind.element])
        .reshape(kind.shape)
        .to(device, copy=True)
        for index, kind in enumerate(instance.arguments)
    ]


def take_samples(results: Sequence[torch.Tensor]) -> list[list[float]]:
    flat = [result.flatten() for result in results]
    return [torch.cat((x[:SAMPLE], x[-SAMPLE:])).float().tolist() for x in flat]


def _time_on_cpu(call: Call) -> dict[str, float]:
    def once_us() -> float:
        start = time.perf_counter()
        call()
        return 1e6 * (time.perf_counter() - start)

    return summarize([once_us(), once_us()])


def _gpu_timer(settings: Settings) -> Callable[[Call], dict[str, float]]:
    """Replays a graph, like every other contender, so Python's overhead is not counted."""
    if not torch.cuda.is_available():
        raise Skip("this PyTorch cannot use the GPU")
    driver = settings.open_driver()
    timer, stream = Timer(driver), torch.cuda.ExternalStream(driver.stream)

    def measure(call: Call) -> dict[str, float]:
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            # Gives cuBLAS its workspace on this stream before the capture.
            call()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                call()
            return timer.measure(graph.replay)

    return measure


def time_pytorch(settings: Settings, instance: Instance) -> Iterator[Record]:
    measure = _time_on_cpu if settings.simulate else _gpu_timer(settings)
    arguments = make_arguments(instance, "cpu" if settings.simulate else "cuda")
    eager = getattr(torch_models, instance.workload.model)
    # We capture the graph ourselves, which spares the copies into max-autotune's own.
    compiled = torch.compile(eager, mode="max-autotune-no-cudagraphs", fullgraph=True)

    def run(contender: str, model: Callable[..., torch_models.Results]) -> Record:
        with torch.no_grad():
            samples = take_samples(model(*arguments))
            timing = measure(lambda: model(*arguments))
        version = str(torch.__version__)
        return {**describe(instance, contender), **timing, "samples": samples, "torch": version}

    yield run("PyTorch eager", eager)
    yield run("torch.compile", compiled)
