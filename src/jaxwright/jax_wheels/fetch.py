"""Gathers all that a plan downloads into a folder, for a later build with `--offline`."""

import functools
import shutil
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel import caches, locate
from jaxwright.bazel.program import BazelRelease
from jaxwright.bazel.workspace import IS_CHECKOUT, SOURCE
from jaxwright.checks.smoke.install import EXPORT_TOOLS
from jaxwright.downloads import conda, offline, pins, pip, wheels
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.failures import download_failure
from jaxwright.downloads.locks import LockedWheel
from jaxwright.errors import UsageError
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.files import naming, sha256_of, write_if_changed
from jaxwright.jax_wheels.bases import Released
from jaxwright.jax_wheels.checkout_build import CheckoutBuilder
from jaxwright.jax_wheels.plan import JaxWheel, Layered, Plan, SetPlan
from jaxwright.kernels import offline_packages as kernel_requirements
from jaxwright.kernels.workspace_build import WorkspaceBuilder
from jaxwright.wheel.distributions import Kind


def fetch(context: Context, plan: Plan, folder: Path) -> None:
    with context.locked(folder / ".lock", folder):
        offline.mark(folder)
        (folder / offline.WHEELS).mkdir(exist_ok=True)
        for one in (one for one in plan.sets if one.checkout_targets):
            # A server of the offline network may be out of reach, and nothing is compiled.
            CheckoutBuilder(context, plan, one, remote_options=[]).fetch_into(folder)

        def download_packages() -> None:
            toolchains = [lock for one in plan.sets for lock in one.kernels.locks]
            toolchains += [lock for one in plan.sets for b in one.projects for lock in b.locks]
            for lock in (lock for lock in toolchains if lock.is_made_on_first_use):
                pins.save(lock, folder)
            # One at a time, here and for pip below: they share files.
            for lock in dict.fromkeys([*toolchains, *_bazels(context, plan, folder)]):
                conda.download(context, lock, folder / offline.CHANNEL)

        origins = {base.origin for one in plan.sets for base in one.bases}
        pinned = [origin.wheel for origin in origins if isinstance(origin, Released)]
        pinned += {one.nightly.jax for one in plan.sets if one.nightly and one.nightly.jax}
        for version in {base.version.public for one in plan.sets for base in one.bases}:
            if lock := plan.facts.locks.find_release(Version(version)):
                pins.save(lock, folder)  # It may have been pinned on this machine alone.
        copies = [functools.partial(_copy_base, context, wheel, folder) for wheel in pinned]
        context.children.in_parallel([download_packages, *copies])
        for what, python, wanted in _requirements(context, plan):
            if isinstance(python, Path):  # pip runs under it, and so reads markers as it would.
                command = [*pip.PIP, f"--python={python}", "download", *wanted]
            else:
                command = [*pip.PIP, "download", "--only-binary=:all:", *wanted]
                if python != plan.facts.tools.python:
                    command += [f"--python-version=3.{python.minor}", f"--abi={python.abi}"]
            with context.console.step(f"Downloading {what}"), context.scratch() as scratch:
                command.append(f"--dest={folder / offline.WHEELS}")
                settings = pip.Settings.of(context).for_pip_download()
                result = pip.run(context, command, scratch, settings)
                if result.status:
                    raise download_failure(context, what, result.output, folder)


def _bazels(context: Context, plan: Plan, folder: Path) -> Iterator[CondaLock]:
    """The other machine may have no Bazel, whatever this one has."""
    wanted: dict[str, BazelRelease | None] = {}
    for one in plan.sets:
        if one.workspace_targets:
            remote = caches.remote_options(plan.request.remote_cache, plan.request.remote_executor)
            wanted[plan.facts.workspace.bazel_version] = None
            wanted[WorkspaceBuilder(context, plan, one, remote).bazel_version] = None
        if build := one.checkout_build:
            wanted[build.checkout.bazel_version] = build.checkout.bazel_release
    for version, release in sorted(wanted.items()):
        try:
            bazel = locate.downloadable(context, version, plan.facts.locks, release)
        except UsageError as error:
            context.console.warn(f"{error.message} Carry one over yourself.")
            continue
        if bazel.lock:
            write_if_changed(locate.lock_file(folder, version), bazel.lock.dumps())
            yield bazel.lock
        elif release:
            bazel.install(context)
            _copy(bazel.executable, folder / offline.BAZEL / release.file)


def _copy_base(context: Context, wheel: LockedWheel, folder: Path) -> None:
    final = folder / offline.WHEELS / wheel.file
    if final.exists() and sha256_of(final) == wheel.sha256:
        return
    wheels.prepare(context, wheel)
    _copy(wheels.path_of(context, wheel), final)


def _copy(source: Path, final: Path) -> None:
    final.parent.mkdir(exist_ok=True)
    partial = final.with_name(f".{final.name}.part")
    try:
        with naming(final):
            shutil.copyfile(source, partial)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def _requirements(context: Context, plan: Plan) -> Iterator[tuple[str, Python | Path, list[str]]]:
    if IS_CHECKOUT:
        tools = ["--require-hashes", "--no-deps", f"-r{SOURCE}/build/requirements.txt"]
        for python in sorted({plan.facts.tools.python, *(one.python for one in plan.sets)}):
            yield f"the build tools for Python {python}", python, tools
    for one in plan.sets if plan.request.smoke and not plan.facts.project else ():
        yield "what --smoke installs", one.python, [*_for_smoke(context, one), *EXPORT_TOOLS]
    for what, program, exact in kernel_requirements.of(context, plan):
        yield what, program, ["--no-deps", *exact]


def _for_smoke(context: Context, one: SetPlan) -> Iterator[str]:
    bases = [recipe.base for recipe in one.wheels if isinstance(recipe, Layered | JaxWheel)]
    is_published = one.accepted_by_jax or any(base.project.kind is Kind.JAX for base in bases)
    pin = f"=={bases[0].version.base_version}" if bases and is_published and not one.nightly else ""
    yield (
        str(wheels.path_of(context, one.nightly.jax))
        if one.nightly and one.nightly.jax
        else f"jax{pin}"
    )
    for project in (base.project for base in bases):
        if project.kind is Kind.KERNELS and project.cuda_major:
            yield from (f"{project.name}[with-cuda]{pin}", *cuda.COMPILE_TOOLS[project.cuda_major])
