"""The `lock` command."""

import argparse
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from jaxwright.console import Console
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.fetch import conda, releases
from jaxwright.fetch.locks import Locks, ReleaseLock
from jaxwright.wheel.kinds import CUDA_MAJORS
from jaxwright.workspace import Workspace


def run(args: argparse.Namespace, console: Console) -> int:
    workspace = Workspace.find()
    locks = Locks(workspace.lock_folder)
    if args.toolchains:
        if args.version:
            raise UsageError("--toolchains takes no version. Edit `specs` in a lock to change one.")
        _lock_toolchains(console, locks, workspace.bazel_version)
        return 0

    try:
        version = Version(args.version) if args.version else None
    except InvalidVersion:
        raise UsageError(f"{args.version!r} is not a version such as 0.12.1.") from None
    lock = _merged_with_earlier(releases.look_up(console, version), locks)
    console.say(f"Pinned {len(lock.wheels)} wheels in {locks.save(lock)}")
    console.say(f"Build on them with --base_version={lock.version}")
    return 0


def _merged_with_earlier(lock: ReleaseLock, locks: Locks) -> ReleaseLock:
    """A pin that moved with the index would protect nothing."""
    earlier = locks.find_release(Version(lock.version))
    wheels = {wheel.file: wheel for wheel in (earlier.wheels if earlier else ())}
    for wheel in lock.wheels:
        if wheels.setdefault(wheel.file, wheel) != wheel:
            raise JaxwrightError(
                f"The package index's {wheel.file} is not the file that is pinned already.",
                "If you trust the new one, delete the lock and run this again.",
            )
    return replace(lock, wheels=tuple(wheels.values()))


def _lock_toolchains(console: Console, locks: Locks, bazel_version: str) -> None:
    bazel = replace(
        locks.toolchain("bazel"), version=bazel_version, specs=(f"bazel=={bazel_version}",)
    )
    cuda = [f"cuda{major}{part}" for major in CUDA_MAJORS for part in ("", "-libraries")]
    compilers = [locks.toolchain(name) for name in ("gcc", *cuda)]
    for lock in [conda.solve_again(console, lock) for lock in (bazel, *compilers)]:
        console.say(f"Pinned {len(lock.packages)} packages in {locks.save(lock)}")
