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
from jaxwright.wheel.machines import AARCH64, HOST, X86_64, Machine

#: The machines whose packages we can install, and conda's name for each.
PLATFORMS = {X86_64: "linux-64", AARCH64: "linux-aarch64"}


def python(context: Context, locks: Locks, wanted: Python, machine: Machine = HOST) -> CondaLock:
    specs = [f"python=3.{wanted.minor}", f"python_abi 3.{wanted.minor}.* *_{wanted.abi}"]
    specs += ["libstdcxx"] * (machine == AARCH64)  # jaxlib needs it, and the emulator has none.
    name = f"python{wanted}{_ending(machine)}"
    unsolved = CondaLock(name, str(wanted), tuple(specs), (), platform=PLATFORMS[machine])
    return _pinned(context, locks, unsolved)


def _ending(machine: Machine) -> str:
    return "" if machine == X86_64 else f"-{machine.name}"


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
    machine: Machine = X86_64,
) -> CondaLock:
    """`file` is a lock that the user keeps. A dry run has a `download_context` of its own.

    Another processor has other packages, so its lock is a second file beside that one.
    """
    specs, ending = tuple(sorted(specs)), _ending(machine)
    name, platform = f"packages-{short_digest(*specs)}{ending}", PLATFORMS[machine]
    unsolved = CondaLock(name, "1", specs, (), platform=platform)
    file = file and file.with_stem(file.stem + ending)
    if file is None:
        return _pinned(download_context, locks, unsolved)
    if file.exists() and (kept := CondaLock.read(file)).specs == specs:
        return kept
    if file.exists():
        context.console.note(f"{file} pins {' '.join(kept.specs)}, so it is replaced.")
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
