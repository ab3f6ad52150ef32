"""Makes builds take turns at what they share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from jaxwright.console import Console


@contextlib.contextmanager
def exclusive(console: Console, lock_file: Path, what: object) -> Iterator[None]:
    """The system lets go of the lock when its holder dies, so none is ever stale."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        console.say(f"Waiting for another jaxwright to finish with {what} ...")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
