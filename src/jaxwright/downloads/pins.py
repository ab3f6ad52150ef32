"""Locks that are made on first use, and kept in the cache folder or an offline one."""

import contextlib
from pathlib import Path

from packaging.version import Version

from jaxwright.downloads import offline
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks, ReleaseLock
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed


def folders(context: Context) -> list[Path]:
    return [root / offline.LOCKS for root in (context.cache, context.offline) if root]


def save(lock: ReleaseLock | CondaLock, root: Path) -> None:
    write_if_changed(root / offline.LOCKS / lock.file_name, lock.dumps())


def merged_with_earlier(lock: ReleaseLock, locks: Locks) -> ReleaseLock:
    """Add to the earlier pins, and change none: one that moved with the index protects nothing."""
    earlier = locks.find_release(Version(lock.version))
    wheels = {wheel.file: wheel for wheel in (earlier.wheels if earlier else ())}
    for wheel in lock.wheels:
        if wheels.setdefault(wheel.file, wheel) != wheel:
            raise JaxwrightError(
                f"The package index's {wheel.file} is not the file that is pinned already.",
                f"If you trust the new one, delete {locks.files[lock.file_name][0]} and try again.",
            )
    return lock.with_wheels(wheels.values())


def migrate(old_folder: Path, folder: Path) -> None:
    """Move the locks that jaxwright 0.1 kept in a checkout. A read-only checkout's are copied."""
    old, present = Locks.read([old_folder]), Locks.read([folder])
    for name, (path, content) in old.files.items():
        if name in present.files and name.startswith("jax-"):  # Both keep their pins.
            version = Version(name.removeprefix("jax-").removesuffix(".json"))
            lock = old.release(version)
            wheels = {w.file: w for w in (*present.release(version).wheels, *lock.wheels)}
            content = lock.with_wheels(wheels.values()).dumps().encode()
        write_if_changed(folder / name, content)
        with contextlib.suppress(OSError):
            path.unlink()
    with contextlib.suppress(OSError):
        old_folder.rmdir()
