"""Times several contestants in turn, so that a noisy machine slows them all alike."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

_HOT_RUNS, _HOT_SECONDS = 120, 0.3


@dataclass
class Runner:
    """`start` queues the work `repeats` times, `wait` sees it done, and `result` reads it."""

    start: Callable[[], object]
    result: Callable[[], NDArray[Any]]
    wait: Callable[[], object] = lambda: None
    repeats: int = 1
    prepare: Callable[[], object] = lambda: None

    def seconds(self, count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            self.start()
        self.wait()
        return (time.perf_counter() - began) / count


@dataclass(frozen=True)
class Method:
    """The median of `rounds` batches that each last `seconds`, with a `rest` before each."""

    seconds: float = 0.1
    rounds: int = 5
    rest: float = 0
    settling: float = 0

    def _settle(self, runners: dict[str, Runner]) -> None:
        """Each runs enough for its kernels to be hot, and those have `settling` to compile."""
        for runner in runners.values():
            runner.prepare()
            runner.seconds(1)
            runner.seconds(min(_HOT_RUNS, math.ceil(_HOT_SECONDS / runner.seconds(1))))
        time.sleep(self.settling)

    def time(self, runners: dict[str, Runner]) -> dict[str, tuple[float, float]]:
        """Microseconds for one run of each, and the range of the batches as a share of that."""
        if self.settling:
            self._settle(runners)
        counts = {}
        for name, runner in runners.items():
            runner.prepare()
            # The final wait has a cost of its own, so short batches overstate the time of a run.
            runner.seconds(1)
            count = 1
            while (each := runner.seconds(count)) * count < self.seconds / 3:
                count = max(2 * count, round(self.seconds / 2 / each))
            counts[name] = max(1, round(self.seconds / each))
        samples: dict[str, list[float]] = {name: [] for name in runners}
        for _ in range(self.rounds):
            for name, runner in runners.items():
                time.sleep(self.rest)
                runner.prepare()
                runner.seconds(1)
                samples[name].append(runner.seconds(counts[name]) / runner.repeats * 1e6)
        medians = {name: statistics.median(times) for name, times in samples.items()}
        return {
            name: (medians[name], (max(times) - min(times)) / medians[name])
            for name, times in samples.items()
        }
