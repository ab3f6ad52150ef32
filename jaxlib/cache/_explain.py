"""Answers "why did it compile again?" from the journal and the labels of the entries."""

import collections
import datetime
from pathlib import Path
from typing import Any

from ._journal import Event, Journal, Removal
from ._nearest import Candidates

_REMOVALS = {
    "pruned": ("pruned", "its entry was pruned at {}"),
    "evicted": (
        "removed",
        "its entry was evicted at {}; raise jax_compilation_cache_max_size to keep more",
    ),
}


def explain(folder: Path, *, last: int, program: str = "") -> dict[str, Any]:
    """The latest misses of programs whose names hold `program`, oldest first."""
    journal, count = Journal(folder), 0
    last_seen: dict[str, float] = {}  # When each key was last known to have an entry.
    misses: collections.deque[tuple[Event, float | None]] = collections.deque(maxlen=last)
    for event in journal.events():
        if not event.hit and program in event.key.rpartition("-")[0]:
            misses.append((event, last_seen.get(event.key)))
            count += 1
        if not event.unwritten:
            last_seen[event.key] = event.time
    removals = journal.removals(miss.key for miss, _ in misses)
    causes = [(miss, _known_cause(miss, seen, removals[miss.key])) for miss, seen in misses]
    candidates = Candidates(folder, [miss for miss, cause in causes if not cause])
    reports = [_report(miss, cause, candidates) for miss, cause in causes]
    return {"misses": reports, "earlier_misses": count - len(reports)}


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
        return "concurrent", "another process was compiling it at the same time"
    return "removed", "its entry was removed, by another user or program"


def _report(miss: Event, known: tuple[str, str] | None, candidates: Candidates) -> dict[str, Any]:
    nearest, differences = (None if known else candidates.nearest_to(miss)) or (None, [])
    if known:
        cause, detail = known
    elif nearest:
        cause, detail = "changed", "it differs from the nearest entry"
    else:
        cause, detail = "new", "the cache had no entry for a program of this name"
    return {
        "time": _clock(miss.time),
        "program": miss.key.rpartition("-")[0],
        "key": miss.key,
        "compile_seconds": miss.seconds,
        "cause": cause,
        "detail": detail,
        "nearest": nearest,
        "differences": [difference._asdict() for difference in differences],
        "not_written": miss.unwritten or None,
    }


def _clock(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat("T", "seconds")
