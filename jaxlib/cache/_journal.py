"""What happened in a cache folder lately, and running totals: the source of `stats` and `explain`.

Each event is one line of JSON, appended without a lock. A full journal becomes the previous one,
and its events are added to the totals. All of it is advisory: a lost line costs only a count.
"""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ._entry import Description, is_description
from ._files import Area

_CURRENT, _PREVIOUS, _TOTALS = "journal", "journal.previous", "totals"
_SMALLEST, _LARGEST = 8 << 10, 2 << 20


class Event(NamedTuple):
    time: float
    key: str
    hit: bool
    #: Saved by a hit, or spent compiling after a miss.
    seconds: float
    #: Why an entry that was there could not be used.
    unusable: str = ""
    #: Why no entry was written after a miss.
    unwritten: str = ""
    description: Description | None = None


class Totals(NamedTuple):
    hits: int = 0
    misses: int = 0
    writes: int = 0
    seconds_saved: float = 0.0
    seconds_compiling: float = 0.0

    def plus(self, events: Iterable[Event]) -> "Totals":
        hits, misses, writes, saved, compiling = self
        for event in events:
            if event.hit:
                hits, saved = hits + 1, saved + event.seconds
            else:
                misses, compiling = misses + 1, compiling + event.seconds
                writes += not event.unwritten
        return Totals(hits, misses, writes, saved, compiling)


class Journal:
    def __init__(self, area: Area, cap: int | None = None) -> None:
        self._area = area
        self._limit = _LARGEST if cap is None else min(max(cap // 50, _SMALLEST), _LARGEST)

    def record(self, event: Event) -> None:
        """Never fails and never waits."""
        fields = {name: value for name, value in event._asdict().items() if value not in ("", None)}
        # The line break comes first, so that a torn line does not spoil the next.
        line = "\n" + json.dumps(fields, separators=(",", ":"))
        with contextlib.suppress(OSError):
            descriptor = self._area.open(self._area.path / _CURRENT, os.O_WRONLY | os.O_APPEND)
            try:
                size = os.fstat(descriptor).st_size
                if size < 2 * _LARGEST:  # In a sticky folder, only its owner can turn it over.
                    size += os.write(descriptor, line.encode())
            finally:
                os.close(descriptor)
            if size > self._limit:
                self._turn_over()

    def events(self) -> list[Event]:
        """Oldest first."""
        return [e for name in (_PREVIOUS, _CURRENT) for e in _events_in(self._area.path / name)]

    def totals(self) -> Totals:
        return self._earlier_totals().plus(_events_in(self._area.path / _CURRENT))

    def _earlier_totals(self) -> Totals:
        try:
            totals = Totals(**json.loads((self._area.path / _TOTALS).read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return Totals()
        return totals if all(isinstance(value, int | float) for value in totals) else Totals()

    def _turn_over(self) -> None:
        current, previous = self._area.path / _CURRENT, self._area.path / _PREVIOUS
        with self._area.locked("journal.lock", patience_seconds=0):
            if current.stat().st_size > self._limit:  # Or another process has just done it.
                current.replace(previous)
                totals = self._earlier_totals().plus(_events_in(previous))
                with self._area.draft(json.dumps(totals._asdict()).encode()) as draft:
                    draft.replace(self._area.path / _TOTALS)


def _events_in(path: Path) -> Iterator[Event]:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            try:
                event = Event(**json.loads(line))
            except (TypeError, ValueError):
                continue
            types = (int | float, str, bool, int | float, str, str)
            if all(map(isinstance, event, types)) and is_description(event.description or {}):
                yield event
