"""Answers "why did it compile again?" from the journal and the labels of the entries."""

import contextlib
import datetime
import heapq
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import _entry, _names
from ._journal import Event, Journal, Removal
from ._nearest import Candidates
from ._operations import first_changes

_SHOWN = 20
_REMOVALS = {
    "pruned": ("pruned", "Its entry was pruned at {}."),
    "evicted": (
        "removed",
        "Its entry was evicted at {}. Raise jax_compilation_cache_max_size to keep more.",
    ),
}


def explain(folder: Path, *, last: int | None = None, program: str = "") -> dict[str, Any]:
    """The costliest misses, costliest first; or the `last` ones, oldest first.

    Only programs whose names hold `program` count.
    """
    journal, count, seconds = Journal(folder), 0, 0.0

    def every_miss() -> Iterator[tuple[int, Event, float | None]]:
        nonlocal count, seconds
        last_seen: dict[str, float] = {}  # When each key was last known to have an entry.
        for event in journal.events():
            if not event.hit and program in event.key.rpartition("-")[0]:
                count, seconds = count + 1, seconds + event.seconds
                yield count, event, last_seen.get(event.key)
            if not event.unwritten:
                last_seen[event.key] = event.time

    if last:
        chosen = heapq.nlargest(last, every_miss())[::-1]
    else:
        # Of misses that cost about the same, the latest: last month's must not hide today's.
        chosen = heapq.nlargest(_SHOWN, every_miss(), lambda m: (_magnitude(m[1].seconds), m[0]))
        chosen.sort(key=lambda miss: -miss[1].seconds)
        chosen = [miss for miss in chosen if miss[1].seconds >= chosen[0][1].seconds / 100]
    misses = [(miss, seen) for _, miss, seen in chosen]
    removals = journal.removals(miss.key for miss, _ in misses)
    causes = [(miss, _known_cause(miss, seen, removals[miss.key])) for miss, seen in misses]
    candidates = Candidates(folder, [miss for miss, cause in causes if not cause])
    return {
        "misses": [_report(folder, miss, cause, candidates) for miss, cause in causes],
        "earlier_misses": count - len(misses),
        "seconds_left_out": round(abs(seconds - sum(miss.seconds for miss, _ in misses)), 3),
    }


def _magnitude(seconds: float) -> int:
    return math.floor(math.log10(seconds)) if 0 < seconds < math.inf else -99


def _outline(folder: Path, key: str) -> bytes:
    path = folder / _names.entry_name(key)
    with contextlib.suppress(OSError, _entry.DamagedEntryError), path.open("rb") as file:
        return _entry.read_outline(file)
    return b""


def _known_cause(
    miss: Event, seen: float | None, removals: list[Removal]
) -> tuple[str, str] | None:
    """For a key that has had an entry. Any other is compared with the entries."""
    if miss.unusable:
        return "unusable", miss.unusable
    if miss.is_check:
        return "checked", "jax_compilation_cache_check_contents is on, so its entry was not used"
    for when, reason in reversed(removals):
        if (seen or 0) <= when <= miss.time and reason in _REMOVALS:
            cause, detail = _REMOVALS[reason]
            return cause, detail.format(_clock(when))
    if seen is None:
        return None
    if seen > miss.time - miss.seconds:
        return "concurrent", "Another process was compiling it at the same time."
    return "removed", "Another user or program removed its entry."


def _report(
    folder: Path, miss: Event, known: tuple[str, str] | None, candidates: Candidates
) -> dict[str, Any]:
    nearest, differences = (None if known else candidates.nearest_to(miss)) or (None, [])
    if known:
        cause, detail = known
    elif nearest:
        cause, detail = "changed", "It differs from the nearest entry."
    else:
        cause, detail = "new", "The cache had no entry for a program of this name."
    changes = []
    if nearest and any(found[:2] == ("computation", "program") for found in differences):
        changes = first_changes(_outline(folder, nearest), _outline(folder, miss.key))
    return {
        "time": _clock(miss.time),
        "program": miss.key.rpartition("-")[0],
        "key": miss.key,
        "compile_seconds": miss.seconds,
        "cause": cause,
        "detail": detail,
        "nearest": nearest,
        "differences": [difference._asdict() for difference in differences],
        "operations": [change._asdict() for change in changes],
        "not_written": miss.unwritten or None,
    }


def _clock(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat("T", "seconds")
