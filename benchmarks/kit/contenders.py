"""Times one workload as gpufuse, cuBLASLt or CUTLASS computes it.

Each contender gets the same random arguments. One that computes the workload's first result, and
not only its GEMMs, records a sample of it, which the report compares with gpufuse's.
"""

import dataclasses
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.kit import cublaslt
from benchmarks.kit.jobs import Record, Skip
from benchmarks.kit.report import OURS
from benchmarks.kit.settings import Settings
from benchmarks.kit.timing import Timer
from benchmarks.kit.workloads import Gemm, Instance
from benchmarks.peers import cutlass
from benchmarks.peers.builds import Build
from benchmarks.support.binding import CallError
from benchmarks.support.driver import Driver
from benchmarks.support.paths import ROOT
from benchmarks.support.runtime import BoundProgram, explain, gpufuse
from benchmarks.support.tensors import ELEMENT_BYTES, TensorType, decode

CUTLASS_BUILDS = ROOT / "cutlass"
# How many elements a sample takes from each end of a result.
SAMPLE = 128


def describe(instance: Instance, contender: str) -> Record:
    return {"workload": instance.workload.name, "contender": contender, "flops": instance.flops}


def _sample(driver: Driver, kind: TensorType, address: int) -> list[float]:
    size = min(SAMPLE, kind.count) * ELEMENT_BYTES[kind.element]
    data = driver.download(address, size) + driver.download(address + kind.size - size, size)
    return decode(data, kind.element)


def _upload_arguments(driver: Driver, instance: Instance) -> list[int]:
    return [driver.upload(instance.argument_data(i)) for i in range(len(instance.arguments))]


def time_gpufuse(
    settings: Settings, instance: Instance, contender: str = OURS, options: Sequence[object] = ()
) -> Iterator[Record]:
    driver = settings.open_driver()
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "program.mlir"), Path(folder, "program.gpf")
        source.write_text(instance.mlir)
        options = [*settings.target_options, *options]
        plan = explain(source, *options)
        gpufuse("compile", source, "-o", binary, *options)
        arguments = list(zip(instance.arguments, _upload_arguments(driver, instance), strict=True))
        results = [(kind, driver.allocate(kind.size)) for kind in instance.results]
        program = BoundProgram(driver, binary, arguments, results)
    timer = Timer(driver)
    yield {
        **describe(instance, contender),
        **timer.measure(timer.capture(program.enqueue)),
        "plan": plan,
        "samples": [_sample(driver, *result) for result in results],
    }


def time_cutlass(
    settings: Settings, instance: Instance, kernel: cutlass.CutlassGemm
) -> Iterator[Record]:
    driver, build = settings.open_driver(), Build(CUTLASS_BUILDS / kernel.name)
    if driver.capability != 90:
        raise Skip("the CUTLASS kernels are for Hopper")
    if not build.folder.exists():
        raise Skip("the kit was packed without this CUTLASS kernel")
    (gemm,), (result,) = instance.gemms, instance.results
    arguments, out = _upload_arguments(driver, instance), driver.allocate(result.size)
    addresses = {name: arguments[index] for name, index in gemm.operands.items()}
    launch = cutlass.prepare_launch(driver, build, (gemm.m, gemm.n, gemm.k), out=out, **addresses)
    timer = Timer(driver)
    yield {
        **describe(instance, f"CUTLASS {kernel.schedule}"),
        **timer.measure(timer.capture(lambda: driver.launch(launch))),
        "samples": [_sample(driver, result, out)],
    }


def _bind_operands(driver: Driver, instance: Instance, gemm: Gemm) -> dict[str, int]:
    """The workload's own arguments where the GEMM names them, else other random data."""
    element = instance.arguments[0].element
    out = TensorType((gemm.m, gemm.n), cublaslt.output_type(element))
    kinds = {
        "a": TensorType((gemm.m, gemm.k), element),
        "b": TensorType((gemm.k, gemm.n), element),
        "bias": TensorType((gemm.n,), out.element),
        **({"residual": out} if gemm.residual else {}),
    }
    addresses = {"out": driver.allocate(out.size)}
    for name, index in gemm.operands.items():
        addresses[name] = driver.upload(instance.argument_data(index))
    for seed, (name, kind) in enumerate(kinds.items()):
        if name not in addresses:
            scale = 3 / gemm.k**0.5 if name == "b" else 1
            addresses[name] = driver.upload(kind.random(seed, scale))
    return addresses


def _fastest(timer: Timer, candidates: Sequence[Callable[[], None]]) -> Callable[[], None]:
    replays = {}
    for enqueue in candidates:
        try:
            replays[enqueue] = timer.capture(enqueue)
        except CallError as error:
            print(f"A suggested algorithm does not run: {error}")
    if not replays:
        raise Skip("cuBLASLt has no algorithm for this GEMM with its epilogue")
    # Raises the clocks, so that the first candidate is not at a disadvantage.
    timer.measure(next(iter(replays.values())))
    return min(replays, key=lambda each: statistics.median(timer.sample_us(replays[each], 5)))


def time_cublaslt(settings: Settings, instance: Instance) -> Iterator[Record]:
    """The best of the suggested algorithms for each GEMM: bare, then with cuBLASLt's epilogues."""
    if settings.simulate:
        raise Skip("cuBLASLt needs a GPU")
    yield from compare_epilogues(settings.open_driver(), instance)


def compare_epilogues(driver: Driver, instance: Instance) -> Iterator[Record]:
    library, timer = cublaslt.CublasLt(driver), Timer(driver)
    element = instance.arguments[0].element
    fused = [(gemm, _bind_operands(driver, instance, gemm)) for gemm in instance.gemms]
    bare = [
        (
            dataclasses.replace(gemm, epilogue="none", residual=False),
            {name: addresses[name] for name in ("a", "b", "out")},
        )
        for gemm, addresses in fused
    ]

    def measure(calls: Sequence[tuple[Gemm, dict[str, int]]]) -> dict[str, float]:
        chosen = [_fastest(timer, library.candidates(g, element, at)) for g, at in calls]
        return timer.measure(timer.capture(lambda: [enqueue() for enqueue in chosen]))

    yield {**describe(instance, "cuBLASLt bare"), **measure(bare)}
    if [gemm for gemm, _ in bare] != instance.gemms:
        record = {**describe(instance, "cuBLASLt epilogues"), **measure(fused)}
        if instance.gemms[0].operands:
            record["samples"] = [_sample(driver, instance.results[0], fused[0][1]["out"])]
        yield record
