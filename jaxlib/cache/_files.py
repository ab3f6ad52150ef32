"""Files in a folder that other processes and other users write to at the same time."""

import contextlib
import errno
import os
import platform
import re
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from ._entry import SUBFOLDER

# A link planted in a shared folder must not turn our writes on another file.
_OPEN_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)
_DRAFT = r"([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{16}\.draft"
_ABANDONED_AFTER_SECONDS = 3600
_HELD_BY_ANOTHER = (errno.EACCES, errno.EAGAIN, errno.EDEADLK)


class Area:
    """Our subfolder of a cache folder.

    What is made here is open to those who may write to the cache folder, whatever the umask, so
    that one user's files do not lock out the next. It is never more open than that folder.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / SUBFOLDER
        self.entries = self.path / "entries"
        self._drafts = self.path / "drafts"

    def open(self, path: Path, flags: int, *, is_entry: bool = False) -> int:
        """A descriptor of `path`, which is made first if need be."""
        if not flags & os.O_EXCL:
            with contextlib.suppress(FileNotFoundError):
                return os.open(path, flags | _OPEN_FLAGS)
        self.make_folder(path.parent)
        folder = self.folder.stat()
        creating = flags | _OPEN_FLAGS | os.O_CREAT | os.O_EXCL
        try:
            descriptor = os.open(path, creating, folder.st_mode & 0o066 | 0o600)
        except FileExistsError:
            if flags & os.O_EXCL:
                raise
            return os.open(path, flags | _OPEN_FLAGS)
        # In a sticky folder, such as /tmp, users may not change each other's code.
        guarded = is_entry and folder.st_mode & stat.S_ISVTX
        _share(descriptor, folder, 0o044 if guarded else 0o066)
        return descriptor

    def make_folder(self, path: Path) -> None:
        if path.is_dir():
            return
        if path == self.folder:
            path.mkdir(parents=True, exist_ok=True)
            return
        self.make_folder(path.parent)
        folder = self.folder.stat()
        with contextlib.suppress(FileExistsError):
            path.mkdir(folder.st_mode & 0o1077 | 0o700)
            _share(path, folder, 0o077)

    @contextlib.contextmanager
    def draft(self, data: bytes, *, is_entry: bool = False) -> Iterator[Path]:
        """A complete file for the caller to rename into place. If it is not, it is removed."""
        path = self._drafts / f"{_host()}-{os.getpid()}-{os.urandom(8).hex()}.draft"
        try:
            descriptor = self.open(path, os.O_WRONLY | os.O_EXCL, is_entry=is_entry)
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
            yield path
        finally:
            with contextlib.suppress(OSError):
                path.unlink()

    def sweep_drafts(self) -> None:
        """Removes what killed writers left."""
        for found in list_folder(self._drafts):
            with contextlib.suppress(OSError):
                if (match := re.fullmatch(_DRAFT, found.name)) and (
                    (match[1] == _host() and _has_ended(int(match[2])))
                    or time.time() - found.stat().st_mtime > _ABANDONED_AFTER_SECONDS
                ):
                    Path(found).unlink()

    @contextlib.contextmanager
    def locked(self, name: str, patience_seconds: float) -> Iterator[int]:
        """The named file, open and locked. The system unlocks it if this process is killed."""
        descriptor = self.open(self.path / name, os.O_RDWR)
        try:
            deadline, pause = time.monotonic() + patience_seconds, 0.0002
            while not _set_lock(descriptor, True):
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"another process holds {self.path / name}")
                time.sleep(pause)
                pause = min(pause * 2, 0.01)
            try:
                yield descriptor
            finally:
                # Closing is not enough: a child forked meanwhile shares the lock.
                _set_lock(descriptor, False)
        finally:
            os.close(descriptor)


def list_folder(path: Path) -> Iterator[os.DirEntry[str]]:
    """The regular files in a folder that may not exist."""
    with contextlib.suppress(FileNotFoundError), os.scandir(path) as listing:
        yield from (found for found in listing if found.is_file(follow_symlinks=False))


def _share(target: Path | int, folder: os.stat_result, allowed: int) -> None:
    group = 0o070 if folder.st_mode & stat.S_IWGRP else 0
    others = 0o007 if folder.st_mode & stat.S_IWOTH else 0
    if sys.platform == "win32" or not group | others:
        return
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        status = os.stat(target)  # noqa: PTH116 - it may be a descriptor.
        if not others and status.st_gid != folder.st_gid:
            # If this fails, group access would go to the wrong group, and is not given.
            os.chown(target, -1, folder.st_gid)
        shared = folder.st_mode & (group | others) & allowed
        os.chmod(target, stat.S_IMODE(status.st_mode) | shared)  # noqa: PTH101


def _host() -> str:
    """Names the set of processes that this one can see."""
    try:
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    except OSError:
        namespace = 0
    return f"{zlib.crc32(os.fsencode(f'{platform.node()} {namespace}')):08x}"


def _has_ended(pid: int) -> bool:
    if sys.platform == "win32":  # Where signal 0 is no mere question.
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _set_lock(descriptor: int, held: bool) -> bool:
    """False if another has the lock. On a file system that has no locks, everyone gets it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(descriptor, 0, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)
    except OSError as error:
        return error.errno not in _HELD_BY_ANOTHER
    return True
