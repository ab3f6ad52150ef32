"""Judges builds by a number, with a threshold that comes from measuring the two ends."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence

from jaxwright.bisect.builds import Build
from jaxwright.bisect.judge import Judge
from jaxwright.bisect.outcome import HANG, Outcome, Verdict
from jaxwright.bisect.request import BUILT_IN_MEASURES

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 15
# Any two releases differ a little in how long they take to import, and in their size.
_LEAST_RATIO = 1.1
_LEAST_NOISE = 0.005  # Three equal readings do not show that there is no noise.
_FAR = 3  # A ratio that a change in the load on the machine does not explain.
_UNITS = {"time": " s", "memory": " MB"}


class MeasureJudge(Judge):
    """A build's first run compiles bytecode and fills the system's caches, so it is a warm-up."""

    _levels: tuple[float, float] | None = None  # Of the good end and the bad end.
    _warm_up_can_mislead = True

    def calibrate(self, good: Build, bad: Build) -> bool:
        """Set the threshold between the two, if they can be told apart."""
        if not self.confirm(good, bad):
            return False
        self._levels = self.level(good), self.level(bad)
        self._warm_up_can_mislead = self._position(self._values(good)[0]) > 1 / 2
        return True

    def promising(self, builds: Iterable[Build], bad: Build) -> Iterator[Build]:
        """Yield those that seem twice as good as `bad`, and then the best of the others."""
        others = []
        for build in filter(self.sample, builds):
            if self.level(build) < self.level(bad) / 2:
                yield build
            elif self.level(build) < self.level(bad):
                others.append(build)
        yield from sorted(others, key=self.level)[:1]

    def sample(self, build: Build) -> bool:
        """Warm up and measure once. Return whether the build gives a number."""
        while self._can_be_measured(build) and len(self.trials.history[build]) < 2:
            self.trials.run(build)
        if not self._levels:
            self.trials.context.console.progress(f"  {build}: {self.describe(build)}")
        return self._can_be_measured(build)

    def level(self, build: Build) -> float:
        values = self._values(build)
        return statistics.median(values[1:] or values)

    def verdict_on(self, outcome: Outcome) -> Verdict:
        if (value := self._value_of(outcome)) is None:
            return Verdict.SKIP
        return Verdict.BAD if self._position(value) > 1 / 2 else Verdict.GOOD

    def known(self, build: Build) -> Verdict | None:
        if not self._can_be_measured(build):
            return Verdict.SKIP
        if not (count := len(self._values(build))):
            return None
        position = self._position(self.level(build))
        is_clearly_bad = position > 3 / 4 and (count > 2 or not self._warm_up_can_mislead)
        if position < 1 / 4 or is_clearly_bad or count > _FEWEST_ROUNDS:
            return Verdict.BAD if position > 1 / 2 else Verdict.GOOD
        return None

    def confirm(self, good: Build, bad: Build) -> bool:
        if self._levels and self._is_far_below(good, bad):
            return True
        least = _LEAST_RATIO if self.trials.request.measure in BUILT_IN_MEASURES else 1
        values: dict[Build, list[float]] = {good: [], bad: []}
        for number in range(1, _MOST_ROUNDS + 1):
            for build in (good, bad) if number % 2 else (bad, good):
                if (value := self._value_of(self.trials.run(build))) is None:
                    return False
                values[build].append(value)
            if number >= _FEWEST_ROUNDS and is_higher(values[bad], values[good], least):
                return True
        return False

    def _is_far_below(self, good: Build, bad: Build) -> bool:
        """A slow build that has been measured often need not be waited for again."""
        earlier = self._values(bad)
        if len(earlier) <= _FEWEST_ROUNDS or not 0 < self.level(good) < min(earlier) / _FAR:
            return False
        values = (self._value_of(self.trials.run(good)) for _ in range(_FEWEST_ROUNDS + 1))
        return all(value is not None and value < min(earlier) / _FAR for value in values)

    def describe(self, build: Build) -> str:
        if failed := [o for o in self.trials.history[build] if self._value_of(o) is None]:
            return failed[0].symptom or "no number that matches --measure"
        level = float(f"{self.level(build):.3g}")
        return f"{level:g}{_UNITS.get(self.trials.request.measure, '')}"

    def _value_of(self, outcome: Outcome) -> float | None:
        """A run that was stopped took at least as long as it was given."""
        is_slow = outcome.symptom == HANG and self.trials.request.measure == "time"
        return outcome.measurement if is_slow or not outcome.symptom else None

    def _values(self, build: Build) -> list[float]:
        return [v for o in self.trials.history[build] if (v := self._value_of(o)) is not None]

    def _can_be_measured(self, build: Build) -> bool:
        return len(self._values(build)) == len(self.trials.history[build])

    def _position(self, value: float) -> float:
        """Return 0 at the good end's level, and 1 at the bad end's."""
        if not self._levels:
            return 0
        good, bad, scaled = _scaled([*self._levels, value]) if value > 0 else (*self._levels, value)
        return (scaled - good) / (bad - good) if bad > good else 0


def is_higher(bad: Sequence[float], good: Sequence[float], least_ratio: float) -> bool:
    """A one-sided t-test on two samples of one size, which chance passes once in 1,000 times."""
    if statistics.median(bad) <= least_ratio * statistics.median(good):
        return False
    scaled = _scaled([*bad, *good])
    high, low = scaled[: len(bad)], scaled[len(bad) :]
    floor = _LEAST_NOISE * (1 if min(*bad, *good) > 0 else max(map(abs, scaled)))
    variance = max(statistics.variance(high) + statistics.variance(low), 2 * floor**2)
    t = (statistics.mean(high) - statistics.mean(low)) / math.sqrt(variance / len(bad))
    return t > 3.1 + 12 / (2 * len(bad) - 3)  # Within 6% of Student's critical value.


def _scaled(values: Sequence[float]) -> list[float]:
    """Noise in times and sizes grows with them, so they are compared by their logarithms."""
    return list(map(math.log, values)) if min(values) > 0 else list(values)
