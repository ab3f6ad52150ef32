"""Moves the files of layout 1, which were in the subfolder `jaxlib-v1`, into today's layout.

Each entry is one rename, so the move can be interrupted, and several processes can share it.
"""

import contextlib
import logging
import os
import time
from pathlib import Path
from typing import Any

from . import _entry, _names
from ._files import Folder, list_folder
from ._journal import Journal

SUBFOLDER = "jaxlib-v1"

_RECORDS = ("journal.previous", "journal", "totals", "journal.lock", "queue", "ledger")


def migrate(folder: Path) -> None:
    if os.path.isdir(old := folder / SUBFOLDER) and not old.is_symlink():  # noqa: PTH112
        try:
            _move(old, folder)
        except OSError as error:
            logging.getLogger(__name__).warning(
                "The entries in %s are not used, because they cannot be moved: %s. Run "
                "`jaxwright cache stats` once, as a user who can write to that folder.",
                old,
                error.strerror,
            )


def _move(old: Path, folder: Path) -> None:
    for found in list(list_folder(old / "entries")):
        with contextlib.suppress(FileNotFoundError):  # Another process was first.
            if name := new_name(Path(found)):
                # JAX 0.10 fails every capped write if it finds an entry with no such file.
                if (folder / _names.LOCK).exists() or (old / "ledger").exists():
                    _write_atime(folder, name, found.stat().st_mtime_ns)
                Path(found).replace(folder / name)
    with contextlib.suppress(OSError):
        Journal(folder).take_over(old)
        for name in _RECORDS:
            (old / name).unlink(missing_ok=True)
    for emptied in (old / "entries", old / "drafts", old):
        with contextlib.suppress(OSError):  # Files that are not ours stay.
            emptied.rmdir()


def new_name(path: Any) -> str | None:
    """None if the file, which may be in a bucket, is not an entry."""
    name = str(path.name).removesuffix(".entry") + _names.ENTRY_SUFFIX
    if not (path.name.endswith(".entry") and _names.parse(name)):
        return None
    # Layout 1 shortened more keys than today's does.
    with contextlib.suppress(_entry.DamagedEntryError), path.open("rb") as file:
        return _names.entry_name(_entry.read_label(file).key)
    return name


def _write_atime(folder: Path, name: str, used_ns: int) -> None:
    with os.fdopen(Folder(folder).open(_names.atime_name(name), os.O_WRONLY), "wb") as file:
        file.write(used_ns.to_bytes(8, "little"))
    os.utime(folder / _names.atime_name(name), ns=(time.time_ns(), used_ns))
