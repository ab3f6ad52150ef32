"""Tries settings in groups, within a time budget, and keeps only those that were seen to pass."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from jaxwright.bisect import switches
from jaxwright.bisect.builds import Build
from jaxwright.bisect.judge import Judge
from jaxwright.bisect.outcome import HANG, Verdict
from jaxwright.bisect.search import smallest
from jaxwright.bisect.switches import Switch

_GROUP, _ENOUGH = 8, 3
_LEAST_LIMIT, _PATIENCE = 10, 4  # A setting that makes the command far slower is no cure.


@dataclass
class WorkaroundSearch:
    judge: Judge
    bad: Build
    good: Build | None
    found: list[dict[str, str]] = field(default_factory=list)
    tried: int = 0
    ran_out_of_time: bool = False
    _cures: set[str] = field(default_factory=set)  # One value for each of these is enough.

    def run(self, component: str | None, seconds: float) -> None:
        """Stop after the first list of switches that has a cure."""
        deadline = time.monotonic() + seconds
        for tier in switches.tiers(self.judge.trials, self.bad, self.good, component):
            pending = list(_groups(tier))
            while pending and len(self.found) < _ENOUGH:
                if time.monotonic() > deadline:
                    self.ran_out_of_time = True
                    return
                pending[:1] = self._try(pending[0])
            if tier:
                self.judge.trials.context.console.progress(f"  tried {self.tried} settings")
            if self.found:
                return

    def _try(self, group: Sequence[Switch]) -> list[Sequence[Switch]]:
        """Return the parts of the group that are still to be tried."""
        if not (group := [switch for switch in group if switch.name not in self._cures]):
            return []
        verdict = self._verdict(group)
        if verdict == Verdict.SKIP and len(group) > 1:  # One switch may hide another's cure.
            return [group[: len(group) // 2], group[len(group) // 2 :]]
        self.tried += len(group)
        if verdict == Verdict.GOOD:
            needed = smallest(group, lambda some: self._verdict(some) == Verdict.GOOD)
            cure = self._with(needed)
            if self.judge.holds(cure, self._limit) and self._has_finished(cure):
                self.found.append(dict(cure.settings))
                self._cures |= {switch.name for switch in needed}
        return []

    def _verdict(self, group: Sequence[Switch]) -> Verdict:
        verdict = self.judge.verdict(build := self._with(group), self._limit)
        if self._has_finished(build):
            return verdict
        is_as_slow_as_before = self._seconds(self.bad) > self._limit
        return Verdict.BAD if is_as_slow_as_before else Verdict.SKIP

    def _has_finished(self, build: Build) -> bool:
        return all(outcome.symptom != HANG for outcome in self.judge.trials.history[build])

    def _with(self, group: Sequence[Switch]) -> Build:
        return self.bad.setting(switches.variables_for(group, self.judge.trials.context.environ))

    @property
    def _limit(self) -> float:
        limit = max(_LEAST_LIMIT, _PATIENCE * self._seconds(self.good)) if self.good else math.inf
        return min(limit, 0.9 * self.judge.trials.time_limit)

    def _seconds(self, build: Build) -> float:
        return min(outcome.seconds for outcome in self.judge.trials.history[build])


def _groups(tier: Sequence[Switch]) -> Iterator[Sequence[Switch]]:
    groups: list[list[Switch]] = []
    for switch in tier:
        roomy = (g for g in groups if len(g) < _GROUP and not any(map(switch.clashes_with, g)))
        if (group := next(roomy, None)) is None:
            groups.append(group := [])
        group.append(switch)
    yield from groups
