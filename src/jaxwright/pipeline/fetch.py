"""Gathers all that a plan downloads into a folder, for a later build with `--offline`."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path

from jaxwright.bazel import locate
from jaxwright.bazel.program import BazelRelease
from jaxwright.bazel.workspace import IS_CHECKOUT, SOURCE
from jaxwright.downloads import conda, offline, pins, pip, wheels
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.failures import download_failure
from jaxwright.downloads.locks import LockedWheel, ReleaseLock
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.files import copy_file, sha256_of, write_if_changed
from jaxwright.pipeline.plan import Plan
from jaxwright.pipeline.steps import AnyKind

#: What they are for, the Python that they go into, and pip's arguments for them.
Packages = tuple[str, Python | Path, list[str]]


@frozen
class Downloads:
    pythons: Sequence[Python] = ()  # That the wheels are for.
    wheels: Sequence[LockedWheel] = ()
    releases: Sequence[ReleaseLock] = ()  # They may have been pinned on this machine alone.
    toolchains: Sequence[CondaLock] = ()
    bazels: Mapping[str, BazelRelease | None] = field(default_factory=dict)  # By version.
    packages: Iterable[Packages] = ()  # Read last, since it may need the others.


def fetch(context: Context, kind: AnyKind, plan: Plan) -> None:
    folder = plan.output_path
    with context.locked(folder / ".lock", folder):
        offline.mark(folder)
        (folder / offline.WHEELS).mkdir(exist_ok=True)
        wanted = kind.downloads(context, plan)
        for release in wanted.releases:
            pins.save(release, folder)

        def download_toolchains() -> None:
            for lock in (lock for lock in wanted.toolchains if lock.is_made_on_first_use):
                pins.save(lock, folder)
            # One at a time, here and for pip below: they share files.
            for lock in dict.fromkeys([*wanted.toolchains, *_bazels(context, plan, wanted)]):
                conda.download(context, lock, folder / offline.CHANNEL)

        copies = [functools.partial(_copy_base, context, w, folder) for w in set(wanted.wheels)]
        context.children.in_parallel([download_toolchains, *copies])
        for what, python, requirements in (*_build_tools(plan, wanted), *wanted.packages):
            if isinstance(python, Path):  # pip runs under it, and so reads markers as it would.
                command = [*pip.PIP, f"--python={python}", "download", *requirements]
            else:
                command = [*pip.PIP, "download", "--only-binary=:all:", *requirements]
                if python != plan.tools.python:
                    command += [f"--python-version=3.{python.minor}", f"--abi={python.abi}"]
            with context.console.step(f"Downloading {what}"), context.scratch() as scratch:
                command.append(f"--dest={folder / offline.WHEELS}")
                settings = pip.Settings.of(context).for_pip_download()
                result = pip.run(context, command, scratch, settings)
                if result.status:
                    raise download_failure(context, what, result.output, folder)


def _bazels(context: Context, plan: Plan, wanted: Downloads) -> Iterator[CondaLock]:
    """The other machine may have no Bazel, whatever this one has."""
    for version, release in sorted(wanted.bazels.items()):
        try:
            bazel = locate.downloadable(context, version, plan.locks, release)
        except UsageError as error:
            context.console.warn(f"{error.message} Copy that Bazel to the other machine yourself.")
            continue
        if bazel.lock:
            write_if_changed(locate.lock_file(plan.output_path, version), bazel.lock.dumps())
            yield bazel.lock
        elif release:
            bazel.install(context)
            copy_file(bazel.executable, plan.output_path / offline.BAZEL / release.file)


def _copy_base(context: Context, wheel: LockedWheel, folder: Path) -> None:
    final = folder / offline.WHEELS / wheel.file
    if not (final.exists() and sha256_of(final) == wheel.sha256):
        wheels.prepare(context, wheel)
        copy_file(wheels.path_of(context, wheel), final)


def _build_tools(plan: Plan, wanted: Downloads) -> Iterator[Packages]:
    tools = ["--require-hashes", "--no-deps", f"-r{SOURCE}/build/requirements.txt"]
    for python in sorted({plan.tools.python, plan.python, *wanted.pythons}) if IS_CHECKOUT else ():
        yield f"the build tools for Python {python}", python, tools
