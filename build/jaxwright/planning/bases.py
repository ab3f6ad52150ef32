"""Chooses the base of each wheel: a file that the user named, or else a pinned release."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from jaxwright.errors import BadWheelError, JaxwrightError, UsageError
from jaxwright.fetch import wheels
from jaxwright.fetch.locks import Locks
from jaxwright.wheel.identity import Identity, wheel_paths
from jaxwright.wheel.kinds import Kind, Project
from jaxwright.wheel.tags import Python
from jaxwright.wheel.targets import NATIVE, Target
from jaxwright.wheel.versions import commit_in

_JAXLIB = Project(Kind.JAXLIB)
_FIRST_WITH_STABLE_FFI = Version("0.6.0")


class NoBaseError(UsageError):
    """No release has the wheel. A checkout could still compile it."""


@dataclass(frozen=True)
class Base:
    project: Project
    version: Version
    source: wheels.Source | None  # None if the checkout is to compile it.
    reason: str = ""  # What decided the origin, when there was a choice.
    commit: str | None = None  # The commit of JAX that a prebuilt base is from.
    compiled: Path | None = None

    @property
    def origin(self) -> str:
        if self.source is None:
            return "source"
        return "file" if isinstance(self.source, Path) else "release"

    @property
    def path(self) -> Path:
        path = wheels.path_of(self.source) if self.source else self.compiled
        assert path is not None
        return path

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


def check_any_is_for(files: Sequence[Identity], projects: Sequence[Project]) -> None:
    if files and not any(file.project in (*projects, _JAXLIB) for file in files):
        raise BadWheelError(
            f"{files[0].archive.path} is {files[0].name or 'nameless'}, which is not being built.",
            f"This build takes bases for {', '.join(project.name for project in projects)}.",
        )


def choose(
    projects: Sequence[Project],
    python: Python,
    target: Target,
    files: Sequence[Identity],
    asked_version: Version | None,
    locks: Locks,
) -> dict[Project, Base]:
    bases = {}
    for project in projects:
        if candidates := [file for file in files if file.project == project]:
            file = _one_that_fits(candidates, python, target)
            file.check_is_whole(project)
            bases[project] = Base(project, file.base_version, file.archive.path)

    version = _common_version(bases.values(), asked_version) or default_version(python)
    # The PJRT wheel records no commit, so it is taken to be from that of the rest of its set.
    commits = {_commit(file) for file in files if file.base_version.public == version.public} - {
        None
    }
    commit = commits.pop() if len(commits) == 1 else None
    bases = {project: replace(base, commit=commit) for project, base in bases.items()}
    return {p: bases.get(p) or _released(p, version, python, locks, target) for p in projects}


def for_headers(
    release: Version, python: Python, files: Sequence[Identity], locks: Locks, can_compile: bool
) -> Base:
    """A jaxlib to take FFI headers from. An older one serves, since handlers run on newer ones."""
    reason = "only for its FFI headers"
    if candidates := [file for file in files if file.project == _JAXLIB]:
        file = _one_that_fits(candidates, python)
        if file.base_version.release > release.release:
            raise BadWheelError(f"{file.archive.path} is newer than the kernels' base, {release}.")
        return Base(_JAXLIB, file.base_version, file.archive.path, reason)
    for version in sorted(map(Version, locks.release_versions()), reverse=True):
        if version <= release:
            with contextlib.suppress(NoBaseError):
                return replace(_released(_JAXLIB, version, python, locks), reason=reason)
    if can_compile:
        return Base(_JAXLIB, release, None, reason)
    return _released(_JAXLIB, release, python, locks)


def for_standalone_headers(oldest: str, python: Python, locks: Locks) -> Base:
    """Headers are alike in all wheels of a release. That for `python` may be here already."""
    try:
        version = Version(oldest)
    except InvalidVersion:
        raise UsageError(f"--min_jaxlib={oldest} is not a version such as 0.6.0.") from None
    if version < _FIRST_WITH_STABLE_FFI:
        raise UsageError(
            f"--min_jaxlib={oldest} is too old: the oldest is {_FIRST_WITH_STABLE_FFI}."
        )
    lock = locks.find_release(version)
    if lock is None:
        raise UsageError(
            f"--min_jaxlib={oldest} is not pinned: {', '.join(locks.release_versions())} are.",
            f"Run `jaxwright lock {version}` to pin it.",
        )
    listed = [w for w in lock.wheels if w.project == _JAXLIB and NATIVE.runs(w.tags)]
    if not listed:
        raise UsageError(f"JAX {version} has no jaxlib wheel for Linux x86-64.")
    return Base(_JAXLIB, version, max(listed, key=lambda wheel: python.runs(wheel.tags)))


def unused(files: Iterable[Identity], bases: Iterable[Base]) -> list[str]:
    used = {base.source for base in bases}
    return [
        f"{file.archive.path} is not used: it is not the base of any wheel in this build."
        for file in files
        if file.archive.path not in used
    ]


def check_compiled(path: Path, project: Project, python: Python, version: Version) -> None:
    """A checkout's own rc files can make it build something other than what was asked for."""
    wheel = Identity.of(path)
    is_right = wheel.project == project and wheel.version.base_version == str(version)
    if not (is_right and python.runs(wheel.tags) and NATIVE.runs(wheel.tags)):
        raise JaxwrightError(
            f"The checkout made {path.name}, and not {project.name} {version} for Python {python}."
        )
    wheel.check_is_whole(project)


def accepted_by_jax(version: Version, locks: Locks, *, is_from_checkout: bool) -> bool:
    """Whether the published jax of that release takes this jaxlib."""
    lock = locks.find_release(Version(version.base_version))
    if lock is None and is_from_checkout:
        return False  # Between releases, a checkout has the number of the next.
    accepted = lock.jax_requires_jaxlib if lock else f"=={version.base_version}"
    return SpecifierSet(accepted).contains(version, prereleases=True)


def _commit(file: Identity) -> str | None:
    member = file.project and file.archive.members.get(file.project.version_file)
    return commit_in(member.text()) if member else None


def _one_that_fits(
    candidates: Sequence[Identity], python: Python, target: Target = NATIVE
) -> Identity:
    fitting = [c for c in candidates if target.runs(c.tags) and python.runs(c.tags)]
    if len(fitting) > 1:
        names = " and ".join(str(file.archive.path) for file in fitting[:2])
        raise UsageError(f"Both {names} could be the base of {fitting[0].name}. Name one.")
    if fitting:
        return fitting[0]
    file = max(candidates, key=lambda candidate: target.runs(candidate.tags))
    if not target.runs(file.tags):
        platforms = ", ".join(sorted({tag.platform for tag in file.tags})) or "none"
        raise BadWheelError(
            f"{file.archive.path} is for the platform {platforms}, not {target.title}."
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


def _released(
    project: Project, version: Version, python: Python, locks: Locks, target: Target = NATIVE
) -> Base:
    lock = locks.find_release(version)
    if lock is None:
        pin = "" if version.is_devrelease else f" Or run `jaxwright lock {version}` to pin it."
        raise NoBaseError(
            f"There is no base for {project.name} {version}: the pinned releases are "
            f"{', '.join(locks.release_versions())}.",
            f"Pass your own wheel in --base_wheels.{pin}",
        )
    listed = [w for w in lock.wheels if w.project == project and target.runs(w.tags)]
    if not listed:
        raise NoBaseError(f"JAX {version} has no {project.name} wheel for {target.title}.")
    for wheel in listed:
        if python.runs(wheel.tags):
            return Base(project, version, wheel, commit=lock.commit or None)
    pythons = sorted({needed for w in listed if (needed := Python.required_by(w.tags))})
    raise NoBaseError(
        f"{project.name} {version} has no base for Python {python}, only for "
        f"{', '.join(map(str, pythons))}.",
        "Choose another --python_version or --base_version, or pass --base_wheels.",
    )
