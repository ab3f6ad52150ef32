"""What to evict next: all entries, oldest first, as the last survey of the folder found them.

Whatever was written or read since is newer than all that are unchanged, so the first unchanged one
is exactly the least recently used. A survey of n entries thus serves for n evictions or hits.

The file is the position of the next line, in 8 bytes, and then a line for each entry. It is among
the user's notes, and may be lost or damaged at any time. Use it under the cache folder's lock.
"""

import contextlib
import io
import os
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import BinaryIO

from . import _names
from ._listing import Stored
from ._notes import make_notes_of, notes_of

_FILE = "queue"
_START = 8


class Queue:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        #: In place of the file, for a user whose home is missing, full or read-only.
        self._unsaved: io.BytesIO | None = None

    def refill(self, entries: Iterable[Stored]) -> None:
        lines = "".join(f"{used_ns} {size} {name}\n" for used_ns, size, name in entries)
        content = _START.to_bytes(_START) + os.fsencode(lines)
        try:
            (make_notes_of(self._folder) / _FILE).write_bytes(content)
            self._unsaved = None
        except OSError:
            self._unsaved = io.BytesIO(content)

    def take(self) -> Generator[Stored, None, None]:
        """Close it, so that the next call goes on from where this one stopped."""
        with contextlib.suppress(OSError), self._opened() as file:
            file.seek(0)
            file.seek(min(max(int.from_bytes(file.read(_START)), _START), 1 << 40))
            try:
                while line := file.readline(512):
                    if listed := _parse(line):
                        yield listed
            finally:
                position = file.tell()
                file.seek(0)
                file.write(position.to_bytes(_START))

    def _opened(self) -> contextlib.AbstractContextManager[BinaryIO]:
        if self._unsaved:
            return contextlib.nullcontext(self._unsaved)
        return open(f"{notes_of(self._folder)}/{_FILE}", "r+b", buffering=1024)  # noqa: PTH123


def _parse(line: bytes) -> Stored | None:
    try:
        used_ns, size, name = os.fsdecode(line).removesuffix("\n").split(" ", 2)
        is_entry = _names.parse(name) and "\0" not in name
        return Stored(int(used_ns), int(size), name) if is_entry else None
    except ValueError:
        return None
