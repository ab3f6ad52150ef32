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
from collections.abc import Callable, Iterator
from pathlib import Path

# A link planted in a shared folder must not turn our writes on another file.
_OPEN_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)
_DRAFT = r"\.([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{16}\.draft"
_ABANDONED_AFTER_SECONDS = 3600
_HELD_BY_ANOTHER = (errno.EACCES, errno.EAGAIN, errno.EDEADLK)


class Folder:
    """Makes files that whoever may write to the folder may also write to, and nobody else.

    The umask alone decides who may read an entry. The folder itself is never changed to suit us.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_swept = False

    def make(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def open(self, name: str, flags: int) -> int:
        """A descriptor of the file, which is made first if need be."""
        path, flags = f"{self.path}/{name}", flags | _OPEN_FLAGS
        with contextlib.suppress(FileNotFoundError):
            return os.open(path, flags)
        with contextlib.suppress(FileExistsError):
            return self._create(path, flags | os.O_CREAT | os.O_EXCL)
        return os.open(path, flags)

    @contextlib.contextmanager
    def draft(self, data: bytes) -> Iterator[Callable[[str], None]]:
        """Gives a function that puts `data` under a name, whole or not at all.

        On Linux the file has no name until then. So nobody who lists the folder sees a draft, and
        a killed writer leaves none. There is no fsync: what a power cut tears fails its checksum.
        """
        try:
            flags = vars(os)["O_TMPFILE"] | os.O_WRONLY
            descriptor = self._create(self.path, flags, holds_code=True)
        except (KeyError, OSError):  # Another system, or a file system such as NFS.
            descriptor = None

        def write_as(path: Path) -> None:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _OPEN_FLAGS
            with os.fdopen(self._create(path, flags, holds_code=True), "wb") as file:
                file.write(data)
            mark_used(path)

        def link_as(path: str) -> bool:
            if descriptor is None:
                return False
            try:
                # Only with a folder's descriptor, unused here, does Python follow the link.
                os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
            except OSError:  # The name is taken, or there is no /proc.
                return False
            return True

        def publish(name: str) -> None:
            if not link_as(f"{self.path}/{name}"):
                with self._draft_name() as path:
                    if not link_as(str(path)):
                        write_as(path)
                    path.replace(self.path / name)

        if descriptor is None:
            yield publish
            return
        try:
            unwritten = memoryview(data)
            while unwritten:
                unwritten = unwritten[os.write(descriptor, unwritten) :]
            mark_used(descriptor)
            yield publish
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def locked(self, name: str, patience_seconds: float) -> Iterator[int | None]:
        """The named file, open and locked. The system unlocks it if this process is killed.

        The folder's permissions decide who may write, not this file's. So it may be open for
        reading only, or be None and unlocked.
        """
        # Not time.monotonic, which JAX's tests and its users' replace to fake a compile time.
        deadline, pause = time.perf_counter() + patience_seconds, 0.0002
        while (descriptor := self._open_lock(name)) is not None:
            try:
                if _set_lock(descriptor, True):
                    try:
                        if os.fstat(descriptor).st_nlink:  # Or it has just been trimmed away.
                            yield descriptor
                            return
                    finally:
                        # Closing is not enough: a child forked meanwhile shares the lock.
                        _set_lock(descriptor, False)
            finally:
                os.close(descriptor)
            if time.perf_counter() >= deadline:
                raise TimeoutError(
                    errno.ETIMEDOUT, "another process holds the lock", str(self.path / name)
                )
            time.sleep(pause)
            pause = min(pause * 2, 0.01)
        yield None

    def _open_lock(self, name: str) -> int | None:
        with contextlib.suppress(PermissionError):
            return self.open(name, os.O_RDWR)
        with contextlib.suppress(PermissionError, FileNotFoundError):
            return os.open(self.path / name, os.O_RDONLY | _OPEN_FLAGS)
        return None

    def _create(self, path: Path | str, flags: int, *, holds_code: bool = False) -> int:
        try:
            folder = self.path.stat()
        except FileNotFoundError:
            self.make()
            folder = self.path.stat()
        # In a sticky folder, such as /tmp, users may not change each other's code.
        allowed = 0o044 if holds_code and folder.st_mode & stat.S_ISVTX else 0o066
        # Readable as stock JAX's are, so that opening the folder later is enough to share it.
        descriptor = os.open(path, flags, folder.st_mode & allowed | 0o644)
        _share(descriptor, folder, allowed, holds_code)
        return descriptor

    @contextlib.contextmanager
    def _draft_name(self) -> Iterator[Path]:
        if not self._is_swept:
            self._is_swept = True
            sweep_drafts(self.path)
        path = self.path / f".{_host()}-{os.getpid()}-{os.urandom(8).hex()}.draft"
        try:
            yield path
        finally:
            with contextlib.suppress(OSError):
                path.unlink()


def without_scheme(location: str) -> str:
    """The path in a file:// address. On Windows, file:///C:/x stands for C:/x."""
    scheme = r"\Afile://(/(?=[A-Za-z]:))?" if sys.platform == "win32" else r"\Afile://"
    return re.sub(scheme, "", location)


def mark_used(file: Path | int) -> None:
    """An entry's mtime is its last use."""
    # The system's own "now" advances in ticks, which would blur the order of use.
    now = time.time_ns()
    try:
        os.utime(file, ns=(now, now))
    except OSError:
        # Only the owner may name a time, and in a read-only folder nobody may.
        with contextlib.suppress(OSError):
            os.utime(file)


def list_folder(path: Path) -> Iterator[os.DirEntry[str]]:
    """The regular files in a folder that may not exist."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(path) as listing:
        yield from (found for found in listing if found.is_file(follow_symlinks=False))


def sweep_drafts(folder: Path) -> None:
    with contextlib.suppress(OSError):
        for found in list_folder(folder):
            remove_if_abandoned(found)


def remove_if_abandoned(found: os.DirEntry[str]) -> None:
    """Removes the file only if it is the draft of a writer that was killed."""
    if found.name.endswith(".draft") and (match := re.fullmatch(_DRAFT, found.name)):
        with contextlib.suppress(OSError):
            is_old = time.time() - found.stat().st_mtime > _ABANDONED_AFTER_SECONDS
            if is_old or (match[1] == _host() and _has_ended(int(match[2]))):
                Path(found).unlink()


def _share(descriptor: int, folder: os.stat_result, allowed: int, holds_code: bool) -> None:
    group = 0o070 if folder.st_mode & stat.S_IWGRP else 0
    others = 0o007 if folder.st_mode & stat.S_IWOTH else 0
    if sys.platform == "win32" or not group | others:
        return
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        status = os.fstat(descriptor)
        if not others and status.st_gid != folder.st_gid:
            # If this fails, group access would go to the wrong group, and is not given.
            os.fchown(descriptor, -1, folder.st_gid)
        shared = folder.st_mode & (group | others) & allowed
        if holds_code:  # Those who may read an entry may also date it, which takes write access.
            shared &= (status.st_mode & 0o044) >> 1
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode) | shared)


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
