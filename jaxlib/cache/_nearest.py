"""Finds the entry that a miss most nearly matched, and says how the two differ."""

import bisect
import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import _entry, _listing, _names
from ._entry import DamagedEntryError, Description, Label
from ._journal import Event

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


class Candidates:
    """The entries that may be nearest to some misses, found in one pass over the folder.

    Entries that share the same values with the misses are equally far from each of them. Only the
    newest of those is kept, so memory depends on the misses and not on the folder.
    """

    def __init__(self, folder: Path, misses: Sequence[Event]) -> None:
        self._times = sorted(miss.time for miss in misses)
        self._keys = {miss.key for miss in misses}
        self._values: dict[str, set[tuple[str, str]]] = collections.defaultdict(set)
        self._items: dict[str, set[str]] = collections.defaultdict(set)
        for miss in misses:
            for part, items in (miss.description or {}).items():
                self._values[part].update(items.items())
                self._items[part].update(items)
        self._newest: dict[str, dict[Hashable, Label]] = collections.defaultdict(dict)
        for label in _labels(folder, self._keys):
            newest, likeness = self._newest[_program(label.key)], self._likeness(label)
            if likeness not in newest or newest[likeness].written < label.written:
                newest[likeness] = label

    def nearest_to(self, miss: Event) -> tuple[str, list[Difference]] | None:
        """The key of the nearest entry that was there at the time, and the differences."""
        compared = (
            (label, _compare(label.description, miss.description or {}))
            for label in self._newest[_program(miss.key)].values()
            if label.key != miss.key and label.written <= miss.time
        )
        best = min(compared, key=lambda pair: (_distance(pair[1]), -pair[0].written), default=None)
        return (best[0].key, best[1]) if best else None

    def _likeness(self, label: Label) -> Hashable:
        parts = frozenset(
            (
                part,
                frozenset(self._values[part].intersection(items.items())),
                frozenset(self._items[part].intersection(items)),
                len(items),
            )
            for part, items in label.description.items()
        )
        # A miss cannot be compared with a later entry, or with its own.
        own = label.key if label.key in self._keys else None
        return parts, bisect.bisect_left(self._times, label.written), own


def _program(key: str) -> str:
    return key.rpartition("-")[0]


def _labels(folder: Path, keys: set[str]) -> Iterator[Label]:
    """Of our entries for the programs of these keys."""
    own_names = map(_names.entry_name, keys)
    programs = {parsed[0] for parsed in map(_names.parse, own_names) if parsed}
    for name in _listing.entry_names(folder) if keys else ():
        if (parsed := _names.parse(name)) and parsed[0] in programs:
            with contextlib.suppress(OSError, DamagedEntryError), (folder / name).open("rb") as f:
                yield _entry.read_label(f)


def _compare(was: Description, now: Description) -> list[Difference]:
    differences = []
    for part in sorted(was.keys() | now.keys()):
        old, new = was.get(part, {}), now.get(part, {})
        if part not in now:  # It could not be worked out, and `not_written` says why.
            differences.append(Difference(part, "all", "known", "unknown"))
            continue
        if old == new:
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
