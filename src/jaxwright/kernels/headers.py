"""Finds the jaxlib whose FFI headers a user's own kernels are compiled with."""

from packaging.version import Version

from jaxwright.downloads.locks import LockedWheel, Locks
from jaxwright.errors import UsageError
from jaxwright.host.abi import Python
from jaxwright.wheel.ffi import OLDEST_JAXLIB
from jaxwright.wheel.machines import X86_64


def jaxlib_of(version: Version, python: Python, locks: Locks) -> LockedWheel:
    """All of a release's jaxlibs have the same headers, and `python`'s may be here already."""
    if version < OLDEST_JAXLIB:
        raise UsageError(f"--min_jaxlib={version} is too old: the oldest is {OLDEST_JAXLIB}.")
    lock = locks.find_release(version)
    if lock is None:
        raise UsageError(
            f"--min_jaxlib={version} is not pinned: {', '.join(locks.release_versions())} are.",
            f"Run `jaxwright lock {version}` to pin it.",
        )
    listed = [w for w in lock.wheels if w.file.startswith("jaxlib-") and X86_64.runs(w.tags)]
    if not listed:
        raise UsageError(f"JAX {version} has no jaxlib wheel for Linux x86-64.")
    return max(listed, key=lambda wheel: python.runs(wheel.tags))
