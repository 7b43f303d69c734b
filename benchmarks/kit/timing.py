"""The one way in which every contender is timed."""

import math
import statistics
import struct
import time
from collections.abc import Callable, Sequence

from utils.harness.driver import CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, Driver, Launch
from utils.harness.paths import INSTRUMENTS

# An H100 that has been idle runs at first above its power limit, and a second later makes up for
# that. Under a steady load, it settles on a clock for each new kernel within 0.1 s.
WARM_UP_S = 1.3
SETTLE_S = 0.1
MEASURE_S = 0.15
ROUNDS = 4
FILLER_IN_L2_SIZES = 3

# It enqueues its work on the driver's stream.
Replay = Callable[[], object]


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

    def sample_us(self, replay: Replay, runs: int) -> list[float]:
        driver, events = self._driver, []
        for _ in range(runs):
            driver.launch(self._flush)
            start = driver.record_event()
            replay()
            events.append((start, driver.record_event()))
        driver.synchronize()
        return [max(driver.elapsed_us(*pair) - self._empty_us, 0) for pair in events]

    def _take_turn(self, replay: Replay, period_s: float) -> float:
        if self._driver.simulated:
            return self.sample_us(replay, 1)[0]
        settling, measured = (math.ceil(seconds / period_s) for seconds in (SETTLE_S, MEASURE_S))
        return statistics.mean(self.sample_us(replay, settling + measured)[settling:])

    def _warm_up(self, replay: Replay, seconds: float) -> float:
        """Returns the time from the start of one run to that of the next."""
        start, runs, batch = time.monotonic(), 0, 1
        while not runs or (not self._driver.simulated and time.monotonic() - start < seconds):
            runs += len(self.sample_us(replay, batch))
            batch = min(2 * batch, 32)
        return (time.monotonic() - start) / runs

    def race(self, replays: Sequence[Replay]) -> list[list[float]]:
        """Each one's time in each round. They take turns with no pause, under the power limit."""
        periods_s = [self._warm_up(replay, WARM_UP_S / len(replays)) for replay in replays]
        times_us: list[list[float]] = [[] for _ in replays]
        order = list(range(len(replays)))
        for _ in range(2 if self._driver.simulated else ROUNDS):
            for index in order:
                times_us[index].append(self._take_turn(replays[index], periods_s[index]))
            order.reverse()
        return times_us

    def capture(self, enqueue: Callable[[], object]) -> Callable[[], None]:
        """Runs once first, since loading a kernel is not allowed during a capture."""
        enqueue()
        self._driver.synchronize()
        return self._driver.capture(enqueue)


def summarize(rounds_us: Sequence[float], ours_us: Sequence[float]) -> dict[str, float]:
    """`ours_us` are gpufuse's rounds of the same race."""
    time_us, base_us = statistics.median(rounds_us), statistics.median(ours_us)
    return {
        "time_us": time_us,
        "low_us": min(rounds_us),
        "high_us": max(rounds_us),
        "ratio": time_us / base_us if base_us else math.nan,
    }
