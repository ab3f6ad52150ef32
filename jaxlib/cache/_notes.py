"""Where this user's notes on a cache folder are: outside it, since programs count its files."""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import struct
from collections.abc import Callable
from pathlib import Path

#: Another version of the format of any note gets another folder.
_FOLDERS = "folders-v1"
#: Test suites use a new cache folder for each test, and their notes must not pile up.
_MOST_FOLDERS = 500

_AT_CURRENT_FOLDER, _STATX_BTIME = -100, 0x800
# Of Linux's struct statx: the mask, the inode, and the seconds and nanoseconds of birth.
_STATX = struct.Struct("=I28xQ40xqI164x")


def notes_home() -> Path:
    """Raises OSError for a user who has no home."""
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxlib")
    except RuntimeError as error:
        raise FileNotFoundError(str(error)) from None


def notes_of(folder: Path) -> Path:
    """The folder of the notes, which may not exist. Raises OSError if there can be none."""
    identity = _birth(folder) or os.fsencode(folder.resolve(strict=True))
    return _place(identity, os.environ.get("XDG_CACHE_HOME"), os.environ.get("HOME"))


@functools.lru_cache(maxsize=16)
def _place(identity: bytes, *_environment: str | None) -> Path:
    """Remembered, since each capped write asks twice."""
    return notes_home() / _FOLDERS / hashlib.sha256(identity).hexdigest()[:32]


def make_notes_of(folder: Path) -> Path:
    notes = notes_of(folder)
    if not notes.is_dir():
        notes.mkdir(0o700, parents=True, exist_ok=True)
        with contextlib.suppress(OSError):  # Another process may be at it too.
            _forget_the_oldest(notes.parent)
    return notes


def _forget_the_oldest(parent: Path) -> None:
    all_notes = [path for path in parent.iterdir() if re.fullmatch("[0-9a-f]{32}", path.name)]
    if len(all_notes) > _MOST_FOLDERS:
        # A tenth at a time, so that few new folders pay for this.
        for notes in sorted(all_notes, key=_last_use)[: -_MOST_FOLDERS * 9 // 10]:
            for file in notes.iterdir():
                file.unlink()
            notes.rmdir()


def _last_use(notes: Path) -> int:
    return max(path.lstat().st_mtime_ns for path in (notes, *notes.iterdir()))


def _birth(folder: Path) -> bytes | None:
    """Unlike its path, this stays with a folder that moves, and not with one made in its place."""
    answer = ctypes.create_string_buffer(_STATX.size)
    statx = _statx()
    if not statx or statx(_AT_CURRENT_FOLDER, os.fsencode(folder), 0, _STATX_BTIME, answer):
        return None
    mask, inode, seconds, nanoseconds = _STATX.unpack(answer.raw)
    return b"%d %d %d" % (inode, seconds, nanoseconds) if mask & _STATX_BTIME and seconds else None


@functools.cache
def _statx() -> Callable[..., int] | None:
    try:
        return ctypes.CDLL(None).statx
    except (AttributeError, OSError, TypeError):  # Not Linux, or glibc before 2.28.
        return None
