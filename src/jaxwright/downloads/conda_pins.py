"""conda-forge packages that are solved on first use, and then stay as they were pinned."""

from collections.abc import Sequence
from pathlib import Path

from jaxwright.downloads import conda, offline, pins
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks
from jaxwright.host.abi import Python
from jaxwright.host.cache import python_in
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, write_if_changed


def python(context: Context, locks: Locks, wanted: Python) -> CondaLock:
    abi = f"python_abi 3.{wanted.minor}.* *_{wanted.abi}"
    unsolved = CondaLock(f"python{wanted}", str(wanted), (f"python=3.{wanted.minor}", abi), ())
    return _pinned(context, locks, unsolved)


def program_of(context: Context, interpreter: Path | CondaLock) -> Path:
    """Return a Python's program. One that is only a lock so far is installed first."""
    if isinstance(interpreter, Path):
        return interpreter
    conda.install(context, interpreter)
    return python_in(conda.prefix_of(context, interpreter))


def packages(
    context: Context,
    locks: Locks,
    specs: Sequence[str],
    file: Path | None,
    download_context: Context,
) -> CondaLock:
    """`file` is a lock that the user keeps. A dry run has a `download_context` of its own."""
    specs = tuple(sorted(specs))
    unsolved = CondaLock(f"packages-{short_digest(*specs)}", "1", specs, ())
    if file is None:
        return _pinned(download_context, locks, unsolved)
    if file.exists() and (kept := CondaLock.read(file)).specs == specs:
        return kept
    if file.exists():
        context.console.note(f"{file} pins {' '.join(kept.specs)}, so it is solved again.")
    lock = _solved(download_context, unsolved)
    if download_context is context:
        write_if_changed(file, lock.dumps())
        context.console.say(f"Pinned {len(lock.packages)} packages in {file}")
    return lock


def _pinned(context: Context, locks: Locks, unsolved: CondaLock) -> CondaLock:
    if unsolved.file_name in locks.files:
        return locks.toolchain(unsolved.name)
    pins.save(lock := _solved(context, unsolved), context.cache)
    return lock


def _solved(context: Context, unsolved: CondaLock) -> CondaLock:
    if context.offline:
        raise offline.missing(context, f"a lock of {' '.join(unsolved.specs)}")
    return conda.solve(context, unsolved)
