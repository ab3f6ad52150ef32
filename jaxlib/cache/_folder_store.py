"""Cache entries in a folder, laid out as stock JAX lays them out."""

import contextlib
import functools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from . import _entry, _names
from ._entry import Entry
from ._files import Folder, mark_used
from ._journal import Journal
from ._migration import migrate

if TYPE_CHECKING:
    from ._queue import Queue


class FolderStore:
    """Safe for any number of threads, processes and users. `cap` is in bytes."""

    def __init__(self, path: Path, cap: int | None = None) -> None:
        self.path = path
        self.cap = cap
        self.folder = Folder(path)
        self._is_migrated = False

    def read(self, key: str) -> Entry | None:
        """Takes no lock. Raises DamagedEntryError rather than return other bytes than were put."""
        if not self._is_migrated:
            self._is_migrated = True
            migrate(self.path)
        try:
            data = (self.path / (name := _names.entry_name(key))).read_bytes()
        except FileNotFoundError:
            return None
        entry = _entry.decode(name, data)
        mark_used(self.path / name)
        if self.cap is not None:
            with contextlib.suppress(OSError):
                self._write_atime(name)
        return entry

    def write(self, entry: Entry) -> None:
        """Replaces any entry of the same key. Nothing is evicted unless the write succeeds."""
        name, data = _names.entry_name(entry.label.key), _entry.encode(entry)
        _entry.check_fits(data, self.cap)
        try:
            with self.folder.draft(data) as publish:
                if self.cap is None:
                    publish(name)
                else:
                    self._admit(name, len(data), publish, self.cap)
        except PermissionError:
            # In a sticky folder, another user may have compiled the same program meanwhile.
            if self.read(entry.label.key) is None:
                raise

    def discard(self, key: str) -> None:
        from . import _ledger, _listing

        # Stock JAX's eviction fails if an entry goes while it holds the lock.
        with contextlib.nullcontext() if self.cap is None else _ledger.locked(self.folder):
            _listing.remove(self.path, _names.entry_name(key))

    def _admit(self, name: str, size: int, publish: Callable[[str], None], cap: int) -> None:
        from . import _ledger, _listing  # A start that only reads is spared these imports.

        with _ledger.open_ledger(self.folder, self._queue) as ledger:
            replaced = _listing.look_at(self.path, name)
            try:
                # First: JAX 0.10 fails every capped write if it finds an entry with no such file.
                with contextlib.suppress(PermissionError):  # It is there, and another user's.
                    self._write_atime(name)
                publish(name)
            except OSError:
                if not replaced:
                    with contextlib.suppress(OSError):
                        (self.path / _names.atime_name(name)).unlink()
                raise
            ledger.total += size - (replaced.size if replaced else 0)
            evicted = ledger.shrink_to(cap, keep=name)
        Journal(self.path).record_removals(evicted, "evicted")

    def _write_atime(self, name: str) -> None:
        """In place, so that stock JAX never reads an empty one."""
        descriptor = self.folder.open(_names.atime_name(name), os.O_WRONLY)
        try:
            os.write(descriptor, time.time_ns().to_bytes(8, "little"))
        finally:
            os.close(descriptor)

    @functools.cached_property
    def _queue(self) -> "Queue":
        from ._queue import Queue

        return Queue(self.path)
