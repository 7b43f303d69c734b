"""The one way in which every contender is timed."""

import statistics
import time
from collections.abc import Callable

from benchmarks.support.driver import CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, Driver

WARM_UP_S = 0.3
MEASURE_S = 0.4
FEWEST_RUNS = 11
MOST_RUNS = 301


class Timer:
    """Times a graph's replay between two events, with a cold L2."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        # Writing this much also keeps the GPU busy while Python enqueues the run behind it.
        l2_bytes = driver.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
        self._flush_bytes = 4096 if driver.simulated else max(4 * l2_bytes, 256 << 20)
        self._flush = driver.allocate(self._flush_bytes)

    def sample_us(self, replay: Callable[[], object], runs: int) -> list[float]:
        """`replay` must enqueue its work on the driver's stream."""
        driver, events = self._driver, []
        for _ in range(runs):
            driver.fill(self._flush, 0, self._flush_bytes)
            start = driver.record_event()
            replay()
            events.append((start, driver.record_event()))
        driver.synchronize()
        return [driver.elapsed_us(start, end) for start, end in events]

    def measure(self, replay: Callable[[], object]) -> dict[str, float]:
        if self._driver.simulated:
            return summarize(self.sample_us(replay, 2))
        start, warm_ups = time.monotonic(), 0
        while (elapsed := time.monotonic() - start) < WARM_UP_S:
            warm_ups += len(self.sample_us(replay, 3))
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
