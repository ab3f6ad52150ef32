"""Answers "why did it compile again?" from the journal and the labels of the entries."""

import collections
import contextlib
import datetime
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from . import _entry
from ._entry import DamagedEntryError, Description, Label
from ._files import Area, list_folder
from ._journal import Event, Journal

# Items that are digests over much else, and add nothing once a named cause is known.
_ECHOES: dict[tuple[str, str], Callable[[str, str], bool]] = {
    ("compile options", "other debug options"): lambda part, item: part == "flags",
    ("computation", "program"): lambda part, item: item == "signature",
    ("backend", "topology"): lambda part, item: item in ("CPU features", "devices"),
    ("JAX's key", "digest"): lambda part, item: part != "JAX's key" or item != "digest",
}


class Difference(NamedTuple):
    part: str
    item: str
    was: str | None
    now: str | None


def explain(folder: Path, *, last: int, program: str = "") -> dict[str, Any]:
    """The latest misses of programs whose names hold `program`, oldest first."""
    area = Area(folder)
    names = collections.defaultdict(list)
    for found in list_folder(area.entries):
        names[_entry.program_of(found.name)].append(found.name)

    @functools.cache
    def labels_of(program: str | None) -> list[Label]:
        return list(_labels(area, names.get(program, []) if program is not None else []))

    stored: set[str] = set()
    misses = []
    for event in Journal(area).events():
        if not event.hit and program in event.key.rpartition("-")[0]:
            misses.append((event, event.key in stored))
        if not event.unwritten:
            stored.add(event.key)
    reports = [
        _report(event, was_stored, labels_of(_entry.program_of(_entry.file_name(event.key))))
        for event, was_stored in misses[-last:]
    ]
    return {"misses": reports, "earlier_misses": len(misses) - len(reports)}


def _labels(area: Area, names: list[str]) -> Iterator[Label]:
    for name in names:
        with contextlib.suppress(OSError, DamagedEntryError), (area.entries / name).open("rb") as f:
            yield _entry.read_label(f)


def _report(miss: Event, was_stored: bool, labels: list[Label]) -> dict[str, Any]:
    nearest = None
    differences: list[Difference] = []
    earlier = [label for label in labels if label.key != miss.key and label.written <= miss.time]
    if miss.unusable:
        cause, detail = "unusable", miss.unusable
    elif was_stored:
        cause = "removed"
        detail = (
            "its entry had been evicted or removed, or was still being compiled elsewhere, "
            "or jax_compilation_cache_check_contents is on"
        )
    elif earlier:
        compared = (
            (label, _compare(label.description, miss.description or {})) for label in earlier
        )
        label, differences = min(compared, key=lambda pair: (_distance(pair[1]), -pair[0].written))
        cause, detail, nearest = "changed", "it differs from the nearest entry", label.key
    else:
        cause, detail = "new", "the cache had no entry for a program of this name"
    return {
        "time": datetime.datetime.fromtimestamp(miss.time, datetime.UTC).isoformat("T", "seconds"),
        "program": miss.key.rpartition("-")[0],
        "key": miss.key,
        "compile_seconds": miss.seconds,
        "cause": cause,
        "detail": detail,
        "nearest": nearest,
        "differences": [difference._asdict() for difference in differences],
        "not_written": miss.unwritten or None,
    }


def _compare(was: Description, now: Description) -> list[Difference]:
    differences = []
    for part in sorted(was.keys() | now.keys()):
        old, new = was.get(part, {}), now.get(part, {})
        if part not in now:  # It could not be worked out, and `not_written` says why.
            differences.append(Difference(part, "all", "known", "unknown"))
            continue
        for item in sorted(old.keys() | new.keys()):
            if old.get(item) != new.get(item):
                differences.append(Difference(part, item, old.get(item), new.get(item)))
    return [
        difference
        for difference in differences
        if not (echoes := _ECHOES.get((difference.part, difference.item)))
        or not any(echoes(other.part, other.item) for other in differences)
    ]


def _distance(differences: list[Difference]) -> tuple[bool, int, int]:
    """Many programs share a name, so the same computation is nearer than any other."""
    parts = {difference.part for difference in differences}
    return "computation" in parts, len(parts), len(differences)
