"""Finds and removes the entries of a cache folder: ours and stock JAX's."""

# ruff: noqa: PTH108 - pathlib would double the time of a survey or of an eviction.

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from . import _names
from ._files import list_folder, remove_if_abandoned

_DAY_NS = 86_400 * 10**9


class Stored(NamedTuple):
    used_ns: int
    size: int
    name: str


def entry_names(folder: Path) -> Iterator[str]:
    """In no order, and in constant memory."""
    return (found.name for found in list_folder(folder) if _names.parse(found.name))


def look_at(folder: Path, name: str) -> Stored | None:
    """None if it has gone. A hit of ours dates the entry, and one of stock JAX's its -atime."""
    try:
        status = os.lstat(f"{folder}/{name}")
    except FileNotFoundError:
        return None
    try:
        noted_ns = os.lstat(f"{folder}/{_names.atime_name(name)}").st_mtime_ns
    except OSError:
        noted_ns = 0
    return Stored(max(status.st_mtime_ns, noted_ns), status.st_size, name)


def survey(folder: Path) -> Iterator[Stored]:
    return filter(None, (look_at(folder, name) for name in entry_names(folder)))


def oldest_first(entries: Iterable[Stored]) -> list[Stored]:
    # An entry dated by a clock that was far ahead would otherwise outlive all others.
    future = time.time_ns() + _DAY_NS
    return sorted(entries, key=lambda entry: entry.used_ns if entry.used_ns < future else 0)


def remove(folder: Path, name: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{folder}/{name}")
    # Second: JAX 0.10 fails every capped write if it finds an entry with no such file.
    with contextlib.suppress(OSError):
        os.unlink(f"{folder}/{_names.atime_name(name)}")


def tidy(folder: Path) -> None:
    """Removes abandoned drafts, and the -atime files of entries that have gone. Hold the lock."""
    with contextlib.suppress(OSError):
        files = {found.name: found for found in list_folder(folder)}
        for name, found in files.items():
            if not name.endswith(_names.ATIME_SUFFIX):
                remove_if_abandoned(found)
                continue
            entry = name.removesuffix(_names.ATIME_SUFFIX) + _names.ENTRY_SUFFIX
            if entry not in files and _names.parse(entry) and not os.path.lexists(folder / entry):
                with contextlib.suppress(OSError):
                    Path(found).unlink()
