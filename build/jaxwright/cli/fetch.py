"""The `fetch` command."""

import argparse
import functools
import shlex
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxwright import process
from jaxwright.bazel import locate
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.fetch import conda, offline, wheels
from jaxwright.fetch.failures import download_failure
from jaxwright.fetch.locks import CondaLock, LockedWheel, Locks
from jaxwright.files import naming, sha256_of
from jaxwright.job import Job
from jaxwright.locking import exclusive
from jaxwright.smoke.install import COMPILE_TOOLS, EXPORT_TOOLS
from jaxwright.wheel.kinds import Kind
from jaxwright.wheel.tags import Python


def run(args: argparse.Namespace, console: Console) -> int:
    for flag in ("offline", "dry_run", "configure_only", "install"):
        if getattr(args, flag) not in (None, False):
            raise UsageError(f"`fetch` does not take --{flag}.")
    folder: Path = args.output_path
    with Job.planned(console, args, folder) as job, exclusive(console, folder / ".lock", folder):
        offline.mark(folder)
        (folder / offline.WHEELS).mkdir(exist_ok=True)
        if compiler := job.compiler:
            compiler.fetch_into(console, job.configure_checkout(compiler), folder)
        process.in_parallel(list(_downloads(job, folder)))
        # One at a time: they share files.
        for what, python, requirements in _requirements(job):
            _pip_download(job, what, python, requirements, folder / offline.WHEELS)
    console.say(f"Carry {folder} over, and build with the same flags and:")
    console.say(f"  {shlex.quote(f'--offline={folder.name}')}")
    return 0


def _downloads(job: Job, folder: Path) -> Iterator[Callable[[], None]]:
    for base in {*job.plan.bases, *job.plan.unread}:
        if isinstance(base.source, LockedWheel):
            yield functools.partial(_copy_base, job.console, base.source, folder / offline.WHEELS)
    locks = [*job.plan.kernels.toolchains.values(), *_bazels(job, folder)]
    yield functools.partial(_download_packages, job.console, locks, folder / offline.CHANNEL)


def _bazels(job: Job, folder: Path) -> Iterator[CondaLock]:
    """The other machine may have no Bazel, whatever this one has."""
    versions = {job.workspace.bazel_version} if job.plan.wheels else set()
    versions |= {job.plan.source.checkout.bazel_version} if job.plan.source else set()
    for version in sorted(versions):
        try:
            lock = locate.conda_lock(job.console, version, job.locks)
        except UsageError as error:
            job.console.warn(f"{error.message} Carry one over yourself.")
        else:
            Locks(folder / offline.LOCKS / version).save(lock)
            yield lock


def _download_packages(console: Console, locks: list[CondaLock], channel: Path) -> None:
    for lock in locks:  # One at a time: they share packages.
        conda.download(console, lock, channel)


def _copy_base(console: Console, wheel: LockedWheel, folder: Path) -> None:
    final = folder / wheel.file
    if final.exists() and sha256_of(final) == wheel.sha256:
        return
    wheels.prepare(console, wheel)
    partial = folder / f".{wheel.file}.part"
    try:
        with naming(final):
            shutil.copyfile(wheels.path_of(wheel), partial)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def _requirements(job: Job) -> Iterator[tuple[str, Python, list[str]]]:
    plan = job.plan
    if job.workspace.is_checkout:
        pins = ["--require-hashes", "--no-deps", f"-r{job.workspace.root}/build/requirements.txt"]
        for python in sorted({job.tools.python, plan.python}):
            yield f"the build tools for Python {python}", python, pins
    if plan.options.smoke and plan.wheels:
        release = plan.wheels[0].base.version.base_version
        wanted = [f"jax=={release}" if plan.accepted_by_jax else "jax", *EXPORT_TOOLS]
        for project in (wheel.project for wheel in plan.wheels):
            if project.kind is Kind.KERNELS and project.cuda_major:
                pin = f"=={release}" if plan.accepted_by_jax else ""
                wanted += [f"{project.name}[with-cuda]{pin}", *COMPILE_TOOLS[project.cuda_major]]
        yield "what --smoke installs", plan.python, wanted


def _pip_download(job: Job, what: str, python: Python, wanted: list[str], folder: Path) -> None:
    command = [*wheels.PIP, "download", "--only-binary=:all:", f"--dest={folder}", *wanted]
    if python != job.tools.python:
        command += [f"--python-version=3.{python.minor}", f"--abi={python.abi}"]
    with job.console.step(f"Downloading {what}"):
        result = process.run(job.console, [*command, "--no-cache-dir"])
        if result.status:
            raise download_failure(what, result.output, folder)
