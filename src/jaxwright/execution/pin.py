"""Writes the locks of a JAX release, or of Bazel and the compilers."""

from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel.workspace import BUNDLED_LOCKS, Workspace
from jaxwright.downloads import conda, releases
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks, ReleaseLock
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed


def pin_release(context: Context, version: Version | None) -> Path:
    """With no `version`, pin the newest."""
    workspace = Workspace.find(context)
    locks = Locks.read(workspace.lock_folders)
    lock = merged_with_earlier(releases.look_up(context, version), locks)
    path = _save(lock, workspace, locks)
    context.console.say(
        f"Pinned {len(lock.wheels)} wheels in {path}",
        f"Build on them with --base_version={lock.version}",
    )
    return path


def merged_with_earlier(lock: ReleaseLock, locks: Locks) -> ReleaseLock:
    """Add to the earlier pins, and change none: one that moved with the index protects nothing."""
    earlier = locks.find_release(Version(lock.version))
    wheels = {wheel.file: wheel for wheel in (earlier.wheels if earlier else ())}
    for wheel in lock.wheels:
        if wheels.setdefault(wheel.file, wheel) != wheel:
            raise JaxwrightError(
                f"The package index's {wheel.file} is not the file that is pinned already.",
                "If you trust the new one, delete the lock and run this again.",
            )
    return replace(lock, wheels=tuple(wheels.values()))


def pin_toolchains(context: Context) -> list[Path]:
    workspace = Workspace.find(context)
    locks, version = Locks.read(workspace.lock_folders), workspace.bazel_version
    bazel = replace(locks.toolchain("bazel"), version=version, specs=(f"bazel=={version}",))
    names = ["gcc", *(f"cuda{major}{part}" for major in cuda.MAJORS for part in ("", "-libraries"))]
    paths = []
    for lock in [conda.solve(context, lock) for lock in (bazel, *map(locks.toolchain, names))]:
        paths.append(_save(lock, workspace, locks))
        context.console.say(f"Pinned {len(lock.packages)} packages in {paths[-1]}")
    return paths


def _save(lock: ReleaseLock | CondaLock, workspace: Workspace, locks: Locks) -> Path:
    path = workspace.lock_folder / lock.file_name
    if workspace.lock_folder == BUNDLED_LOCKS and lock.file_name in locks.files:
        path = locks.files[lock.file_name][0]  # One in the older folder would hide the new one.
    write_if_changed(path, lock.dumps())
    return path
