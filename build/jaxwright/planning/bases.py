"""Chooses the base of each wheel: a file that the user named, or else a pinned release."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from jaxwright.errors import BadWheelError, UsageError
from jaxwright.fetch.locks import LockedWheel, Locks
from jaxwright.wheel import tags
from jaxwright.wheel.identity import Identity, wheel_paths
from jaxwright.wheel.kinds import Project
from jaxwright.wheel.tags import Python


@dataclass(frozen=True)
class Base:
    project: Project
    version: Version
    source: LockedWheel | Path

    @property
    def origin(self) -> str:
        return "file" if isinstance(self.source, Path) else "release"

    def __str__(self) -> str:
        return f"{self.origin} {self.source if isinstance(self.source, Path) else self.version}"


def default_version(python: Python) -> Version:
    """0.10.2 is the last release for Python 3.11."""
    return Version("0.10.2" if python.minor <= 11 else "0.12.1")


def read_files(paths: Iterable[Path]) -> list[Identity]:
    return [Identity.of(path) for path in wheel_paths(paths)]


def cuda_major_of(files: Iterable[Identity]) -> int | None:
    """The CUDA release that the user's files are for, if they agree on one."""
    majors = {file.project.cuda_major for file in files if file.project} - {None}
    return majors.pop() if len(majors) == 1 else None


def choose(
    projects: Sequence[Project],
    python: Python,
    files: Sequence[Identity],
    asked_version: Version | None,
    locks: Locks,
) -> tuple[dict[Project, Base], list[str]]:
    """The bases, and a note on each of `files` that is left unused."""
    bases = {}
    for project in projects:
        if candidates := [file for file in files if file.project == project]:
            file = _one_that_fits(candidates, python)
            file.check_is_whole(project)
            bases[project] = Base(project, file.base_version, file.archive.path)
    if files and not bases:
        raise BadWheelError(
            f"{files[0].archive.path} is {files[0].name or 'nameless'}, which is not being built.",
            f"This build takes bases for {', '.join(project.name for project in projects)}.",
        )

    version = _common_version(bases.values(), asked_version) or default_version(python)
    used = {base.source for base in bases.values()}
    for project in projects:
        if project not in bases:
            bases[project] = Base(project, version, _released(project, version, python, locks))
    notes = [
        f"{file.archive.path} is not used: it is not the base of any wheel in this build."
        for file in files
        if file.archive.path not in used
    ]
    return bases, notes


def accepted_by_jax(version: Version, locks: Locks) -> bool:
    """Whether the published jax of that release takes this jaxlib."""
    lock = locks.find_release(Version(version.base_version))
    accepted = lock.jax_requires_jaxlib if lock else f"=={version.base_version}"
    return SpecifierSet(accepted).contains(version, prereleases=True)


def _one_that_fits(candidates: Sequence[Identity], python: Python) -> Identity:
    fitting = [c for c in candidates if tags.fits_platform(c.tags) and python.runs(c.tags)]
    if len(fitting) > 1:
        names = " and ".join(str(file.archive.path) for file in fitting[:2])
        raise UsageError(f"Both {names} could be the base of {fitting[0].name}. Name one.")
    if fitting:
        return fitting[0]
    file = max(candidates, key=lambda candidate: tags.fits_platform(candidate.tags))
    if not tags.fits_platform(file.tags):
        platforms = ", ".join(sorted({tag.platform for tag in file.tags})) or "none"
        raise BadWheelError(
            f"{file.archive.path} is for the platform {platforms}, not Linux x86-64."
        )
    needed = Python.required_by(file.tags)
    raise BadWheelError(
        f"{file.archive.path} is for Python {needed or min(file.tags, key=str)}, not {python}.",
        f"Pass --python_version={needed} to build for that." if needed else None,
    )


def _common_version(bases: Iterable[Base], asked: Version | None) -> Version | None:
    claims = {base.version.public: str(base.source) for base in bases}
    if asked:
        claims.setdefault(asked.public, "--base_version")
    if len(claims) > 1:
        listing = ", but ".join(f"{source} is {version}" for version, source in claims.items())
        raise BadWheelError(f"The bases do not match: {listing}.", "Use wheels of one version.")
    return Version(next(iter(claims))) if claims else None


def _released(project: Project, version: Version, python: Python, locks: Locks) -> LockedWheel:
    lock = locks.find_release(version)
    if lock is None:
        pin = "" if version.is_devrelease else f" Or run `jaxwright lock {version}` to pin it."
        raise UsageError(
            f"There is no base for {project.name} {version}: the pinned releases are "
            f"{', '.join(locks.release_versions())}.",
            f"Pass your own wheel in --base_wheels.{pin}",
        )
    wheels = [w for w in lock.wheels if w.project == project and tags.fits_platform(w.tags)]
    if not wheels:
        raise UsageError(f"JAX {version} has no {project.name} wheel for Linux x86-64.")
    for wheel in wheels:
        if python.runs(wheel.tags):
            return wheel
    pythons = sorted({needed for w in wheels if (needed := Python.required_by(w.tags))})
    raise UsageError(
        f"{project.name} {version} has no base for Python {python}, only for "
        f"{', '.join(map(str, pythons))}.",
        "Choose another --python_version or --base_version, or pass --base_wheels.",
    )
