"""Writes the locks of a JAX release, or of Bazel and the compilers."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel import cross, locate
from jaxwright.bazel.workspace import BUNDLED_LOCKS, Workspace
from jaxwright.downloads import conda, emulator, nightlies, pins, releases
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks, ReleaseLock
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.wheel.distributions import DISTRIBUTIONS


def pin_release(context: Context, version: Version | None) -> Path:
    """With no `version`, pin the newest."""
    return _pin(
        context, lambda locks: pins.merged_with_earlier(releases.look_up(context, version), locks)
    )


def pin_nightly(context: Context, version: Version | None) -> Path:
    """With no `version`, pin the newest of the last days that have the most projects."""
    index = nightlies.Index.read(context)
    projects = {day: {w.file.partition("-")[0] for w in index.wheels_of(day)} for day in index.days}
    if not (version or projects):
        raise UsageError("The nightly index lists no nightly.")
    day = version or max(list(projects)[-7:], key=lambda day: (len(projects[day]), day))
    if "jaxlib" not in projects.get(day, ()):
        raise index.lacks(day, "jaxlib")
    for file in index.unhashed(day):
        context.console.warn(f"{file} is left out: the index gives no SHA-256 for it.")
    return _pin(context, lambda locks: index.pin(day, locks))


def _pin(context: Context, look_up: Callable[[Locks], ReleaseLock]) -> Path:
    workspace = Workspace.find(context)
    lock = look_up(Locks.read([*pins.folders(context), *workspace.lock_folders]))
    path = _save(lock, workspace, Locks.read(workspace.lock_folders))
    context.console.say(
        f"Pinned {len(lock.wheels)} wheels in {path}",
        f"Build on them with --base_version={lock.version}",
    )
    held = {wheel.project for wheel in lock.wheels}
    if lacking := [project.name for project in DISTRIBUTIONS if project not in held]:
        context.console.warn(f"The index has no {', '.join(lacking)} for JAX {lock.version}.")
    return path


def pin_toolchains(context: Context) -> list[Path]:
    workspace = Workspace.find(context)
    locks, version = Locks.read(workspace.lock_folders), workspace.bazel_version
    bazel = replace(locks.toolchain("bazel"), version=version, specs=(f"bazel=={version}",))
    names = [locate.FOR_GRPC, "ccache", "gcc", cross.GCC, emulator.LOCK]
    names += [f"cuda{major}{part}" for major in cuda.MAJORS for part in ("", "-libraries")]
    paths = []
    solved = {old.name: conda.solve(context, old) for old in (bazel, *map(locks.toolchain, names))}
    runtimes = cross.pin_runtimes(context, [solved[f"cuda{major}"] for major in cuda.MAJORS])
    for lock in solved.values():
        paths.append(_save(lock, workspace, locks))
        context.console.say(f"Pinned {len(lock.packages)} packages in {paths[-1]}")
    write_if_changed(path := workspace.lock_folder / cross.RUNTIMES_FILE, runtimes)
    context.console.say(f"Pinned CUDA's runtimes for aarch64 in {path}")
    return [*paths, path]


def _save(lock: ReleaseLock | CondaLock, workspace: Workspace, locks: Locks) -> Path:
    path = workspace.lock_folder / lock.file_name
    if workspace.lock_folder == BUNDLED_LOCKS and lock.file_name in locks.files:
        path = locks.files[lock.file_name][0]  # One in the older folder would hide the new one.
    write_if_changed(path, lock.dumps())
    return path
