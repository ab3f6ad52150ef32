"""An exclusive lock on a file. The system releases it if its holder dies."""

import contextlib
import errno
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxwright.errors import JaxwrightError

if sys.platform == "win32":

    @contextlib.contextmanager
    def held(path: Path, before_waiting: Callable[[], None]) -> Iterator[None]:
        import filelock  # The launcher uses this module before there are any packages.

        lock = filelock.FileLock(path)
        try:
            holding = lock.acquire(blocking=False)
        except filelock.Timeout:
            before_waiting()
            holding = lock.acquire()
        with holding:
            yield

else:
    import fcntl

    @contextlib.contextmanager
    def held(path: Path, before_waiting: Callable[[], None]) -> Iterator[None]:
        """This is the lock that filelock takes, and importing that would slow every build."""
        with path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                before_waiting()
                fcntl.flock(file, fcntl.LOCK_EX)
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise
                raise JaxwrightError(
                    f"{path} cannot be locked, because its file system has no file locks.",
                    "Use a folder on a local disk, or mount the file system with locks turned on. "
                    "JAXWRIGHT_CACHE_DIR moves the cache folder.",
                ) from None
            yield
