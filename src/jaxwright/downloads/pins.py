"""Locks that are made on first use, and kept in the cache folder or an offline one."""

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
