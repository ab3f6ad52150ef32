"""Looks for the nightly that leaves least to compile. Dates guide the search; commits decide it."""

import datetime
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from packaging.version import Version

from jaxwright.downloads.locks import ReleaseLock
from jaxwright.frozen import frozen
from jaxwright.jax_wheels.checkout.comparison import Comparison
from jaxwright.jax_wheels.checkout.git import CannotCompare
from jaxwright.wheel.distributions import Kind

#: The other two hold XLA.
_COST = {Kind.JAXLIB: 10, Kind.PJRT: 10, Kind.KERNELS: 1}
_NEIGHBOURS = 2  # Tried on each side of the tree's own place, since a day may be out of order.
_BY_DATE = 3  # The date is nearly always right to within a day. If it is not, the search bisects.


@frozen
class Match:
    lock: ReleaseLock
    to_compile: frozenset[Kind]  # What differs from it, and what it lacks.
    upstream_files: Sequence[str] | None  # That need a compile. None if the commit is not here.

    @property
    def rank(self) -> tuple[int, bool, int]:
        cost = sum(_COST[kind] for kind in self.to_compile)
        return cost, self.upstream_files is None, len(self.upstream_files or ())


class Search:
    def __init__(self, comparison: Comparison, kinds: Collection[Kind], forced: Collection[Kind]):
        """`kinds` are the wheels that matter, and `forced` are compiled whatever the base."""
        self._comparison, self._git = comparison, comparison.git
        self._kinds, self._forced = frozenset(kinds), frozenset(forced)
        self._matches: dict[str, Match] = {}

    @property
    def best(self) -> Match | None:
        """Of equals, the one that was tried first."""
        return min(self._matches.values(), key=lambda match: match.rank, default=None)

    @property
    def is_done(self) -> bool:
        """Whether the best base leaves only what the user's own work reaches.

        If that is everything, their commits may be upstream's, newer than their last fetch.
        """
        best = self.best
        if best is None or best.upstream_files is None:
            return False
        return not best.to_compile or self._kinds != best.to_compile <= self.unavoidable

    @property
    def is_futile(self) -> bool:
        """Whether flags and changes that are not even committed reach every wheel."""
        return self.to_compile("HEAD") == self._kinds

    @property
    def unavoidable(self) -> frozenset[Kind]:
        """What flags and the user's own changes reach."""
        return self.to_compile(self._comparison.fork_point)

    def consider(self, lock: ReleaseLock, lacking: Collection[Kind] = ()) -> None:
        files: list[str] | None = []
        if differing := self.to_compile(lock.commit):
            self._comparison.learn_upstream_has(lock.commit)
            try:
                files = self._comparison.upstream_files(lock.commit, self._kinds)
            except CannotCompare:
                files = None
        self._matches[lock.version] = Match(lock, differing.union(lacking), files)

    def nearest_first(self, days: Iterable[Version]) -> list[Version]:
        return sorted(days, key=lambda day: (abs(_date_of(day) - self._date), day))

    @functools.cached_property
    def _date(self) -> datetime.date:
        return self._git.date_of(self._comparison.fork_point)

    def among(self, days: Sequence[Version], try_day: Callable[[Version], str]) -> None:
        """Find where the tree lies among `days`, which are in order, by their commits' ancestry.

        `try_day` has a day considered and returns its commit.
        """
        is_before: dict[Version, bool] = {}
        while not self.is_done and (day := next(self._to_try(days, is_before), None)):
            commit = try_day(day)
            if self._git.is_shallow:  # It has no ancestry to go by.
                is_before[day] = _date_of(day) <= self._date
            else:
                is_before[day] = self._git.is_ancestor(commit, "HEAD")

    def _to_try(self, days: Sequence[Version], is_before: dict[Version, bool]) -> Iterator[Version]:
        low = max((days.index(day) + 1 for day in is_before if is_before[day]), default=0)
        high = next((n for n in range(low, len(days)) if days[n] in is_before), len(days))
        if between := days[low:high]:
            is_early = len(is_before) < _BY_DATE
            yield self.nearest_first(between)[0] if is_early else between[len(between) // 2]
        neighbours = days[max(low - _NEIGHBOURS, 0) : high + _NEIGHBOURS]
        yield from (day for day in neighbours if day not in is_before)

    def to_compile(self, commit: str) -> frozenset[Kind]:
        return (self._comparison.to_compile(commit) | self._forced) & self._kinds


def _date_of(day: Version) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(day.dev))
    except ValueError:
        return datetime.date.min
