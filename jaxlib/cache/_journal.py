"""What happened in a cache folder lately, and running totals: the source of `stats` and `explain`.

Each event is one line of JSON, appended without a lock. A full journal becomes the previous one,
and its events are added to the totals. A second journal has a line for each entry that we removed.
All of it is among the user's notes, and advisory: a lost line costs only a count.
"""

import contextlib
import json
import os
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from . import _names
from ._entry import Description, is_description
from ._files import Folder
from ._notes import make_notes_of, notes_of

_EVENTS, _REMOVALS, _TOTALS = "journal", "removals", "totals"
_LIMIT_BYTES = 2 << 20
_LATEST_TIME = 10**11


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
    #: A sound entry was there, and JAX was told to compile all the same.
    is_check: bool = False


class Removal(NamedTuple):
    time: float
    #: "evicted" or "pruned".
    reason: str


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
    """Of one cache folder. Recording never fails and never waits."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def record(self, event: Event) -> None:
        fields = {name: value for name, value in event._asdict().items() if value not in ("", None)}
        self._append(_EVENTS, [json.dumps(fields, separators=(",", ":"))])

    def record_removals(self, names: Collection[str], reason: str) -> None:
        if names:
            now = time.time()
            self._append(_REMOVALS, (f"{now:.6f} {reason} {_tag(name)}" for name in names))

    def events(self) -> Iterator[Event]:
        """Oldest first."""
        for place in self._places():
            yield from _events_in(_lines_in(place / f"{_EVENTS}.previous", place / _EVENTS))

    def removals(self, keys: Iterable[str]) -> dict[str, list[Removal]]:
        """Of the entries of these keys, oldest first."""
        found: dict[str, list[Removal]] = {key: [] for key in keys}
        by_tag = {_tag(_names.entry_name(key)): found[key] for key in found}
        for place in self._places():
            for line in _lines_in(place / f"{_REMOVALS}.previous", place / _REMOVALS):
                with contextlib.suppress(ValueError):
                    when, reason, tag = line.decode().split()
                    if tag in by_tag:
                        by_tag[tag].append(Removal(float(when), reason))
        return found

    def totals(self) -> Totals:
        each = (_totals_in(p).plus(_events_in(_lines_in(p / _EVENTS))) for p in self._places())
        return next(each, Totals())

    def take_over(self, place: Path) -> None:
        """Moves in the journal and the totals that layout 1 kept in `place`."""
        notes = Folder(make_notes_of(self._folder))
        files = [place / name for name in (f"{_EVENTS}.previous", _EVENTS, _TOTALS)]
        with notes.locked("journal.lock", patience_seconds=5):
            theirs = _totals_in(place).plus(_events_in(_lines_in(files[1])))
            totals = Totals._make(map(sum, zip(theirs, _totals_in(notes.path), strict=True)))
            lines = _lines_in(*files[:2], notes.path / f"{_EVENTS}.previous")
            merged = {
                f"{_EVENTS}.previous": b"\n".join(filter(None, map(bytes.strip, lines))),
                _TOTALS: json.dumps(totals._asdict()).encode(),
            }
            for file in files:  # First, so that nothing is ever counted twice.
                file.unlink(missing_ok=True)
            for name, data in merged.items():
                with notes.draft(data) as publish:
                    publish(name)

    def _places(self) -> Iterator[Path]:
        """None, if the user has no home folder."""
        with contextlib.suppress(OSError):
            yield notes_of(self._folder)

    def _append(self, name: str, lines: Iterable[str]) -> None:
        with contextlib.suppress(OSError):
            notes = Folder(make_notes_of(self._folder))
            descriptor = notes.open(name, os.O_WRONLY | os.O_APPEND)
            try:
                # The line break comes first, so that a torn line does not spoil the next.
                os.write(descriptor, "".join(f"\n{line}" for line in lines).encode())
                is_full = os.lseek(descriptor, 0, os.SEEK_CUR) > _LIMIT_BYTES
            finally:
                os.close(descriptor)
            if is_full:
                _turn_over(notes, name)


def _turn_over(notes: Folder, name: str) -> None:
    current, previous = notes.path / name, notes.path / f"{name}.previous"
    with notes.locked("journal.lock", patience_seconds=0):
        if current.stat().st_size > _LIMIT_BYTES:  # Or another process has just done it.
            current.replace(previous)
            if name == _EVENTS:
                totals = _totals_in(notes.path).plus(_events_in(_lines_in(previous)))
                with notes.draft(json.dumps(totals._asdict()).encode()) as publish:
                    publish(_TOTALS)


def _tag(name: str) -> str:
    """Enough of an entry's name to know it again."""
    parsed = _names.parse(name)
    return parsed[1][-16:] if parsed else ""


def _totals_in(place: Path) -> Totals:
    try:
        totals = Totals(**json.loads(b"".join(_lines_in(place / _TOTALS))))
    except (TypeError, ValueError):
        return Totals()
    return totals if all(isinstance(value, int | float) for value in totals) else Totals()


def _lines_in(*paths: Path) -> Iterator[bytes]:
    for path in paths:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), path.open("rb") as file:
            yield from file


def _events_in(lines: Iterable[bytes]) -> Iterator[Event]:
    types = (int | float, str, bool, int | float, str, str)
    for line in lines:
        try:
            event = Event(**json.loads(line))
        except (TypeError, ValueError):
            continue
        is_sound = all(map(isinstance, event, types)) and 0 <= event.time < _LATEST_TIME
        if is_sound and is_description(event.description or {}):
            yield event
