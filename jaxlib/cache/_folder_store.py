"""Cache entries in a folder."""

import contextlib
import os
import time
from pathlib import Path

from . import _entry
from ._entry import Entry
from ._files import Area


class FolderStore:
    """Safe for any number of threads, processes and users. `cap` is in bytes."""

    def __init__(self, folder: Path, cap: int | None = None) -> None:
        self.area = Area(folder)
        self.cap = cap

    def read(self, key: str) -> Entry | None:
        """Takes no lock. Raises DamagedEntryError rather than return other bytes than were put."""
        path = self.area.entries / _entry.file_name(key)
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            return None
        entry = _entry.decode(path.name, data)
        _mark_used(path)
        return entry

    def write(self, entry: Entry) -> None:
        """Replaces any entry of the same key. Nothing is evicted unless the write succeeds."""
        from . import _ledger  # A start that only reads is spared this import.

        name, data = _entry.file_name(entry.label.key), _entry.encode(entry)
        _entry.check_fits(data, self.cap)
        self.area.make_folder(self.area.entries)
        self.area.sweep_drafts()
        # No fsync: what a power cut tears fails its checksum, and is compiled again.
        with self.area.draft(data, is_entry=True) as draft:
            _mark_used(draft)
            if self.cap is None and not _ledger.is_kept(self.area):
                draft.replace(self.area.entries / name)
                return
            with _ledger.locked_ledger(self.area) as ledger:
                ledger.admit(draft, name)
                if self.cap is not None:
                    ledger.shrink_to(self.cap, keep=name)

    def discard(self, key: str) -> None:
        (self.area.entries / _entry.file_name(key)).unlink(missing_ok=True)


def _mark_used(path: Path) -> None:
    # The system's own "now" advances in ticks, which would blur the order of use.
    now = time.time_ns()
    try:
        os.utime(path, ns=(now, now))
    except OSError:
        # Only the owner may name a time, and in a read-only folder nobody may.
        with contextlib.suppress(OSError):
            os.utime(path)
