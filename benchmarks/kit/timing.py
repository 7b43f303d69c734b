"""The one way in which every contender is timed."""

import statistics
import struct
import time
from collections.abc import Callable

from benchmarks.support.driver import CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, Driver, Launch
from benchmarks.support.paths import INSTRUMENTS

# The power limit takes about this long to settle on a clock.
WARM_UP_S = 0.7
MEASURE_S = 0.5
FEWEST_RUNS = 11
MOST_RUNS = 1001
FILLER_IN_L2_SIZES = 3


class Timer:
    """Times a graph's replay between two events, with a cold and clean L2.

    The time of an empty kernel's replay, which is mostly that of the events, is taken off.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        empty, checksum = (
            driver.load_kernel(INSTRUMENTS, INSTRUMENTS, name, 0) for name in ("empty", "checksum")
        )
        # Reading this much also keeps the GPU busy while Python enqueues the run behind it.
        l2_bytes = driver.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
        size = 16 if driver.simulated else FILLER_IN_L2_SIZES * l2_bytes
        filler = driver.allocate(size)
        driver.fill(filler, 0, size)
        arguments = [struct.pack("Q", value) for value in (filler, size // 16, 0)]
        self._flush = Launch(
            checksum, (1 if driver.simulated else 8 * driver.sm_count,), 256, 0, arguments
        )
        self._empty_us = 0.0
        nothing = self.capture(lambda: driver.launch(Launch(empty, (1,), 1, 0, ())))
        self._empty_us = statistics.median(self.sample_us(nothing, 1 if driver.simulated else 51))

    def sample_us(self, replay: Callable[[], object], runs: int) -> list[float]:
        """`replay` must enqueue its work on the driver's stream."""
        driver, events = self._driver, []
        for _ in range(runs):
            driver.launch(self._flush)
            start = driver.record_event()
            replay()
            events.append((start, driver.record_event()))
        driver.synchronize()
        return [max(driver.elapsed_us(*pair) - self._empty_us, 0) for pair in events]

    def measure(self, replay: Callable[[], object]) -> dict[str, float]:
        if self._driver.simulated:
            return summarize(self.sample_us(replay, 2))
        start, warm_ups = time.monotonic(), 0
        while (elapsed := time.monotonic() - start) < WARM_UP_S:
            warm_ups += len(self.sample_us(replay, FEWEST_RUNS))
        runs = int(MEASURE_S * warm_ups / elapsed)
        return summarize(self.sample_us(replay, min(max(runs, FEWEST_RUNS), MOST_RUNS)))

    def capture(self, enqueue: Callable[[], object]) -> Callable[[], None]:
        """Runs once first, since loading a kernel is not allowed during a capture."""
        enqueue()
        self._driver.synchronize()
        return self._driver.capture(enqueue)


def summarize(samples_us: list[float]) -> dict[str, float]:
    low, median, high = statistics.quantiles(samples_us, n=4, method="inclusive")
    return {"time_us": median, "p25_us": low, "p75_us": high, "runs": len(samples_us)}
