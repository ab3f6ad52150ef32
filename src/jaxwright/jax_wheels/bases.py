"""Bases and their origins. A prebuilt one is a file of the user's, or else a pinned release."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from jaxwright.downloads.locks import LockedWheel, Locks
from jaxwright.errors import BadWheelError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.wheel.archive import Archive
from jaxwright.wheel.distributions import Distribution, Kind
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.machines import Machine
from jaxwright.wheel.versions import commit_in

JAXLIB = Distribution(Kind.JAXLIB)


class NoBaseError(UsageError):
    """No release has the wheel. A checkout could still compile it."""


@frozen
class Released:
    """An official wheel, pinned by a lock."""

    wheel: LockedWheel
    name: ClassVar[str] = "release"


class Nightly(Released):
    name = "nightly"


@frozen
class UsersFile:
    wheel: Path
    name: ClassVar[str] = "file"


@frozen
class Compiled:
    """What a target of the JAX checkout makes."""

    target: str
    name: ClassVar[str] = "source"


Origin = Released | UsersFile | Compiled


@frozen
class Base:
    project: Distribution
    version: Version
    origin: Origin
    reason: str = ""  # What decided the origin, when there was a choice.
    commit: str | None = None  # The commit of JAX that a prebuilt base is from.
    is_stale: bool = False  # The checkout differs from it, and --from_source keeps it.

    @property
    def prebuilt(self) -> LockedWheel | Path | None:
        """What to download or check before the build."""
        return None if isinstance(self.origin, Compiled) else self.origin.wheel

    def __str__(self) -> str:
        which = self.origin.wheel if isinstance(self.origin, UsersFile) else self.version
        return f"{self.origin.name} {which}"


def default_version(python: Python) -> Version:
    """0.10.2 is the last release for Python 3.11."""
    return Version("0.10.2" if python.minor <= 11 else "0.12.1")


def cuda_major_of(files: Iterable[WheelInfo]) -> int | None:
    """The CUDA release that the user's files are for, if they agree on one."""
    majors = {file.project.cuda_major for file in files if file.project} - {None}
    return majors.pop() if len(majors) == 1 else None


def check_any_is_for(files: Sequence[WheelInfo], projects: Sequence[Distribution]) -> None:
    if files and not any(file.project in (*projects, JAXLIB) for file in files):
        raise BadWheelError(
            f"{files[0].archive.path} is {files[0].name or 'nameless'}, which is not being built.",
            f"This build takes bases for {', '.join(project.name for project in projects)}.",
        )


def find_prebuilt(
    projects: Sequence[Distribution],
    python: Python,
    machine: Machine,
    files: Sequence[WheelInfo],
    asked_version: Version | None,
    locks: Locks,
) -> tuple[dict[Distribution, Base], NoBaseError | None]:
    """Return the bases that there are, and why the first of the others has none."""
    bases = {}
    for project in projects:
        if candidates := [file for file in files if file.project == project]:
            file = _one_that_fits(candidates, python, machine)
            file.check_is_whole(project)
            bases[project] = Base(
                project,
                file.base_version,
                UsersFile(file.archive.path),
                commit=_commit_among(file, files),
            )

    version = _common_version(bases.values(), asked_version) or default_version(python)
    errors = []
    for project in (project for project in projects if project not in bases):
        try:
            bases[project] = _released(project, version, python, locks, machine)
        except NoBaseError as error:
            errors.append(error)
    return {p: bases[p] for p in projects if p in bases}, next(iter(errors), None)


def _commit_among(file: WheelInfo, files: Sequence[WheelInfo]) -> str | None:
    """An official wheel that records no commit, as PJRT's, is from that of the rest of its set.

    One that was compiled with changes records none on purpose, so it is given none.
    """
    if commit := commit_of(file.archive, file.project):
        return commit
    others = [
        f for f in files if f.project and f.base_version == file.base_version and f is not file
    ]
    commits = {commit_of(other.archive, other.project) for other in others}
    if not file.base_version.local:
        commits.discard(None)
    elif file.project and file.project.kind is not Kind.PJRT:
        return None
    return commits.pop() if len(commits) == 1 else None


def compiled(checkout: Checkout, project: Distribution, reason: str) -> Base:
    labels = [f"//jaxlib/tools:{project.stem}_wheel"]
    if project.cuda_major == 12:  # Before CUDA 13, the targets had no number.
        labels.append(labels[0].replace("cuda12", "cuda"))
    return Base(project, checkout.version, Compiled(checkout.target(project.name, labels)), reason)


def for_headers(
    release: Version,
    python: Python,
    machine: Machine,
    files: Sequence[WheelInfo],
    locks: Locks,
    checkout: Checkout | None,
) -> Base:
    """Find a jaxlib for its FFI headers. An older one serves, since handlers run on newer ones."""
    reason = "only for its FFI headers"
    if candidates := [file for file in files if file.project == JAXLIB]:
        file = _one_that_fits(candidates, python, machine)
        if file.base_version.release > release.release:
            raise BadWheelError(
                f"{file.archive.path} is newer than the kernels' base, {release}.",
                "Use wheels of one version.",
            )
        return Base(JAXLIB, file.base_version, UsersFile(file.archive.path), reason)
    for version in sorted(map(Version, locks.release_versions()), reverse=True):
        if version <= release:
            with contextlib.suppress(NoBaseError):
                return replace(_released(JAXLIB, version, python, locks, machine), reason=reason)
    if checkout:
        return compiled(checkout, JAXLIB, reason)
    return _released(JAXLIB, release, python, locks, machine)


def accepted_by_jax(version: Version, base: Version, locks: Locks, has_checkout: bool) -> bool:
    """Whether the published jax of the base's release or nightly takes a jaxlib of `version`."""
    lock = locks.find_release(Version(base.public))
    if lock is None and has_checkout:
        return False  # Between releases, a checkout has the number of the next.
    lock = lock or locks.find_release(Version(base.base_version))
    accepted = lock.jax_requires_jaxlib if lock else f"=={version.base_version}"
    return SpecifierSet(accepted).contains(version, prereleases=True)


def commit_of(wheel: Archive, project: Distribution | None) -> str | None:
    member = project and wheel.members.get(project.version_file)
    return commit_in(member.text()) if member else None


def _one_that_fits(candidates: Sequence[WheelInfo], python: Python, machine: Machine) -> WheelInfo:
    fitting = [c for c in candidates if machine.runs(c.tags) and python.runs(c.tags)]
    if len(fitting) > 1:
        names = " and ".join(str(file.archive.path) for file in fitting[:2])
        raise UsageError(f"Both {names} could be the base of {fitting[0].name}. Name one.")
    if fitting:
        return fitting[0]
    file = max(candidates, key=lambda candidate: machine.runs(candidate.tags))
    if not machine.runs(file.tags):
        platforms = ", ".join(sorted({tag.platform for tag in file.tags})) or "none"
        raise BadWheelError(
            f"{file.archive.path} is for the platform {platforms}, not {machine.title}."
        )
    needed = Python.required_by(file.tags)
    raise BadWheelError(
        f"{file.archive.path} is for Python {needed or min(file.tags, key=str)}, not {python}.",
        f"Pass --python_version={needed} to build for that." if needed else None,
    )


def _common_version(bases: Iterable[Base], asked: Version | None) -> Version | None:
    claims = {base.version.public: str(base.prebuilt) for base in bases}
    if asked:
        claims.setdefault(asked.public, "--base_version")
    if len(claims) > 1:
        listing = ", but ".join(f"{source} is {version}" for version, source in claims.items())
        raise BadWheelError(f"The bases do not match: {listing}.", "Use wheels of one version.")
    return Version(next(iter(claims))) if claims else None


def _released(
    project: Distribution, version: Version, python: Python, locks: Locks, machine: Machine
) -> Base:
    lock = locks.find_release(version)
    if lock is None:
        pin = "" if version.is_devrelease else f" Or run `jaxwright lock {version}` to pin it."
        raise NoBaseError(
            f"There is no base for {project.name} {version}: the pinned releases are "
            f"{', '.join(locks.release_versions())}.",
            f"Pass your own wheel in --base_wheels.{pin}",
        )
    listed = [w for w in lock.wheels if w.project == project and machine.runs(w.tags)]
    if not listed:
        raise NoBaseError(f"JAX {version} has no {project.name} wheel for {machine.title}.")
    for wheel in listed:
        if python.runs(wheel.tags):
            origin = Nightly(wheel) if version.is_devrelease else Released(wheel)
            return Base(project, version, origin, commit=lock.commit or None)
    pythons = sorted({needed for w in listed if (needed := Python.required_by(w.tags))})
    raise NoBaseError(
        f"{project.name} {version} has no base for Python {python}, only for "
        f"{', '.join(map(str, pythons))}.",
        "Choose another --python_version or --base_version, or pass --base_wheels.",
    )
