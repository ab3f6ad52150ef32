"""Finds where a row of builds turns from bad to good: releases, days, commits or dependencies."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

from jaxwright.bisect.builds import Build
from jaxwright.bisect.judge import Judge
from jaxwright.bisect.outcome import Verdict
from jaxwright.frozen import frozen

_T = TypeVar("_T")
# After so many skips in a long row, only the two edges of the skipped stretch are searched.
_SKIPS_BEFORE_EDGES, _SHORT_ROW = 6, 16


@frozen
class Boundary:
    good: Build
    bad: Build
    hidden: Sequence[Build]  # Those between the two, which were skipped.
    is_confirmed: bool


def boundary_in(judge: Judge, row: Sequence[Build]) -> Boundary | None:
    """Return where the bad builds end, in a row that starts with a bad one.

    Each step starts afresh from the verdicts, since a flaky script can overturn an earlier one.
    """
    while True:
        verdicts = [judge.known(build) for build in row]
        if (place := _next_place(judge, row, verdicts)) is not None:
            guesses = ([*verdicts[:place], guess, *verdicts[place + 1 :]] for guess in _EITHER)
            following = (_next_place(judge, row, guess) for guess in guesses)
            judge.trials.upcoming = [row[n] for n in following if n is not None]
            judge.verdict(row[place])
            continue
        if Verdict.GOOD not in verdicts or verdicts[0] != Verdict.BAD:
            return None
        bad, good = _window(verdicts)
        judge.trials.context.console.progress(f"  confirming {row[good]} against {row[bad]}")
        is_confirmed = judge.confirm(row[good], row[bad])
        if (judge.verdict(row[good]), judge.verdict(row[bad])) == _EITHER:
            return Boundary(row[good], row[bad], row[bad + 1 : good], is_confirmed)


_EITHER = (Verdict.GOOD, Verdict.BAD)


def at_doubling_steps(count: int) -> list[int]:
    """Return 1, 2, 4 and so on, and the last place. Most regressions last for one release."""
    return sorted({min(2**power, count - 1) for power in range(count.bit_length() + 1)} - {0})


def _window(verdicts: Sequence[Verdict | None]) -> tuple[int, int]:
    good = verdicts.index(Verdict.GOOD)
    return max((n for n in range(good) if verdicts[n] == Verdict.BAD), default=0), good


def _next_place(
    judge: Judge, row: Sequence[Build], verdicts: Sequence[Verdict | None]
) -> int | None:
    # These passed before the script showed itself to be flaky, and need more runs now.
    for place, build in enumerate(row):
        if verdicts[place] is None and judge.trials.history[build] and Verdict.GOOD not in verdicts:
            return place
    tried = [place for place, verdict in enumerate(verdicts) if verdict]
    gaps = [(low, high) for low, high in itertools.pairwise(tried) if high - low > 1]
    if Verdict.GOOD in verdicts:
        bad, good = _window(verdicts)
        gaps = [(low, high) for low, high in gaps if bad <= low and high <= good]
        window = verdicts[bad:good]
        if window.count(Verdict.SKIP) >= _SKIPS_BEFORE_EDGES and window.count(None) > _SHORT_ROW:
            gaps = [(low, high) for low, high in gaps if low == bad or high == good]
        return sum(max(gaps, key=lambda gap: gap[1] - gap[0])) // 2 if gaps else None

    def failure(place: int) -> object:
        runs = judge.trials.history[row[place]]
        return runs[-1].symptom if runs and verdicts[place] == Verdict.SKIP else verdicts[place]

    # Good builds may lie between two that fail in different ways.
    if unlike := [(low, high) for low, high in gaps if failure(low) != failure(high)]:
        return sum(unlike[0]) // 2
    return next((place for place in at_doubling_steps(len(row)) if not verdicts[place]), None)


def smallest(items: Sequence[_T], is_enough: Callable[[Sequence[_T]], bool]) -> list[_T]:
    """Shrink `items`, which are enough, until none can be left out. Earlier items are preferred."""
    kept, size = list(items), len(items)
    while size > 1:
        size = (min(size, len(kept)) + 1) // 2
        for start in reversed(range(0, len(kept), size)):
            if (rest := kept[:start] + kept[start + size :]) and is_enough(rest):
                kept = rest
    return kept
