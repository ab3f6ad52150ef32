"""Keeps a folder under its size cap, at a cost per write that does not depend on its size.

An entry's mtime is its last use, so a read needs no lock. The *ledger* holds the running total.
The *queue* lists all entries, oldest first, as the last survey of the folder found them. Whatever
was written or read since is newer than all that are unchanged, so the first unchanged one is
exactly the least recently used. A survey of n entries thus serves for n evictions or hits.

Both files can be lost at any time: a survey makes them again. The total goes up before a file
appears and down after one goes, so a kill can only leave it too high, until the next survey.
"""

import contextlib
import os
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ._entry import program_of
from ._files import Area, list_folder

_LEDGER = "ledger"
_QUEUE = "queue"
_NUMBERS = struct.Struct(">QQ")
_PATIENCE_SECONDS = 10.0
_DAY_NS = 86_400 * 10**9


class Stored(NamedTuple):
    used_ns: int
    size: int
    name: str


def survey(area: Area) -> list[Stored]:
    """Every entry, least recently used first."""
    entries = []
    for found in list_folder(area.entries):
        if program_of(found.name) is not None:
            try:
                status = found.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            entries.append(Stored(status.st_mtime_ns, status.st_size, found.name))
    # An entry dated by a clock that was far ahead would otherwise outlive all others.
    future = time.time_ns() + _DAY_NS
    return sorted(entries, key=lambda entry: entry.used_ns if entry.used_ns < future else 0)


def is_kept(area: Area) -> bool:
    """Whether some process has used this folder with a cap."""
    return (area.path / _LEDGER).exists()


@contextlib.contextmanager
def locked_ledger(area: Area) -> Iterator["Ledger"]:
    with area.locked(_LEDGER, _PATIENCE_SECONDS) as descriptor:
        yield Ledger(area, descriptor)


class Ledger:
    def __init__(self, area: Area, descriptor: int) -> None:
        self._area = area
        self._descriptor = descriptor
        self._total = self._position = 0
        record = os.read(descriptor, _NUMBERS.size + 4)
        if len(record) > _NUMBERS.size and record == _sealed(record[: _NUMBERS.size]):
            self._total, self._position = _NUMBERS.unpack_from(record)
        else:
            self.recount()

    def admit(self, draft: Path, name: str) -> None:
        target = self._area.entries / name
        try:
            replaced = target.lstat().st_size
        except FileNotFoundError:
            replaced = 0
        self._total += draft.stat().st_size
        self._save()
        draft.replace(target)
        if replaced:
            self._total -= replaced
            self._save()

    def shrink_to(self, cap: int, *, keep: str) -> None:
        if self._total > cap:
            self._evict(cap, keep)
        if self._total > cap:
            self.recount()
            self._evict(cap, keep)

    def recount(self) -> None:
        entries = survey(self._area)
        queue = "".join(f"{used_ns} {size} {name}\n" for used_ns, size, name in entries)
        self._total, self._position = sum(entry.size for entry in entries), 0
        # First: the old queue from its start is harmless, and a new one from its middle is not.
        self._save()
        # In place, as in a sticky folder only its owner could replace it. A part of it is enough.
        descriptor = self._area.open(self._area.path / _QUEUE, os.O_WRONLY | os.O_TRUNC)
        with os.fdopen(descriptor, "wb") as file:
            file.write(queue.encode())

    def _evict(self, cap: int, keep: str) -> None:
        try:
            queue = (self._area.path / _QUEUE).open("rb")
        except FileNotFoundError:
            return
        with queue:
            queue.seek(self._position)
            while self._total > cap and (line := queue.readline(512)):
                self._position += len(line)
                if (listed := _parse(line)) and listed.name != keep:
                    outcome = self._remove_if_unused(listed)
                    if outcome is None:
                        break
                    self._total -= outcome
        self._save()

    def _remove_if_unused(self, listed: Stored) -> int | None:
        """The bytes freed. None if the entry has gone, and so the total is not to be trusted."""
        path = self._area.entries / listed.name
        try:
            status = path.lstat()
            if status.st_mtime_ns != listed.used_ns:
                return 0
            path.unlink()
        except FileNotFoundError:
            return None
        except PermissionError:  # Another user's in a sticky folder, or open on Windows.
            return 0
        return status.st_size

    def _save(self) -> None:
        # In place, which needs no space on a full disk.
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        os.write(self._descriptor, _sealed(_NUMBERS.pack(max(self._total, 0), self._position)))


def _sealed(numbers: bytes) -> bytes:
    return numbers + zlib.crc32(numbers).to_bytes(4)


def _parse(line: bytes) -> Stored | None:
    try:
        used_ns, size, name = line.decode().split()
        return None if program_of(name) is None else Stored(int(used_ns), int(size), name)
    except ValueError:
        return None
