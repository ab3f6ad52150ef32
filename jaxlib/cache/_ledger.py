"""Keeps a folder under its size cap, at a cost per write that does not depend on its size.

We hold the lock that stock JAX holds, and keep the running total in the lock's file, with the
folder's own times as we left them. Whoever else adds or removes a file changes those times: stock
JAX, a process with no cap, a script that trims, or a writer that was killed half-way. The total is
then not believed, and a survey of the folder makes it again.
"""

import contextlib
import os
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from . import _listing, _names
from ._files import Folder
from ._queue import Queue

_MAGIC = b"total\0\0\2"
_RECORD = struct.Struct(f">{len(_MAGIC)}sQI")
_PATIENCE_SECONDS = 10.0


def locked(folder: Folder) -> contextlib.AbstractContextManager[int | None]:
    return folder.locked(_names.LOCK, _PATIENCE_SECONDS)


@contextlib.contextmanager
def open_ledger(folder: Folder, queue: Queue) -> Iterator["Ledger"]:
    with locked(folder) as descriptor:
        ledger = Ledger(folder.path, queue, descriptor)
        yield ledger
        ledger.save()


class Ledger:
    def __init__(self, folder: Path, queue: Queue, descriptor: int | None) -> None:
        self._folder = folder
        self._queue = queue
        self._descriptor = descriptor
        self._is_exact = True
        record = b"" if descriptor is None else os.read(descriptor, _RECORD.size)
        self.total: int = _RECORD.unpack(record)[1] if len(record) == _RECORD.size else 0
        if record != self._record():
            self._recount()

    def shrink_to(self, cap: int, *, keep: str) -> list[str]:
        """Returns the names of the entries that it removed."""
        removed = self._evict(cap, keep) if self.total > cap else []
        if self.total > cap:
            self._recount()
            removed += self._evict(cap, keep)
        return removed

    def save(self) -> None:
        if self._descriptor is None or not self._is_exact:
            return
        # The system dates changes by ticks. A time between two ticks shows even the very next one.
        with contextlib.suppress(OSError):
            now = time.time_ns()
            os.utime(self._folder, ns=(now, now))
        with contextlib.suppress(OSError):
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, self._record())

    def _record(self) -> bytes:
        total = max(self.total, 0)
        return _RECORD.pack(_MAGIC, total, zlib.crc32(repr((total, self._state())).encode()))

    def _state(self) -> list[int]:
        """Changes whenever a file is added, removed or renamed."""
        with contextlib.suppress(OSError):
            status = os.stat(self._folder)  # noqa: PTH116 - pathlib is slow for each write.
            return [status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
        return []

    def _recount(self) -> None:
        _listing.tidy(self._folder)
        before, entries = self._state(), []
        with contextlib.suppress(PermissionError):  # A folder that may be written, but not listed.
            for entry in _listing.survey(self._folder):
                entries.append(entry)
        self._is_exact = self._state() == before
        self.total = sum(entry.size for entry in entries)
        self._queue.refill(_listing.oldest_first(entries))

    def _evict(self, cap: int, keep: str) -> list[str]:
        removed = []
        with contextlib.closing(self._queue.take()) as queue:
            while self.total > cap and (listed := next(queue, None)):
                # It may be another user's in a sticky folder, or open on Windows.
                with contextlib.suppress(PermissionError):
                    found = _listing.look_at(self._folder, listed.name)
                    if found and found.used_ns == listed.used_ns and found.name != keep:
                        _listing.remove(self._folder, found.name)
                        self.total -= found.size
                        removed.append(found.name)
        return removed
