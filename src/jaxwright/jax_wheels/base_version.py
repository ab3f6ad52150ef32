"""Settles which release or nightly the prebuilt bases are of, and pins it if it is new to us."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from packaging.version import InvalidVersion, Version

from jaxwright.downloads import offline, pins, wheels
from jaxwright.downloads.locks import LockedWheel, Locks, ReleaseLock
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter
from jaxwright.jax_wheels.bases import default_version
from jaxwright.jax_wheels.checkout.comparison import Comparison
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.wheel.distributions import CUDA_KINDS, Distribution, Kind
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.machines import Machine

if TYPE_CHECKING:  # Most builds ask no index, and these are slow to import.
    from jaxwright.downloads.nightlies import Index
    from jaxwright.jax_wheels.nightly_search import Search

_PINS_READ, _ON_DISK_TRIED = 30, 5


def _with_a_way_on(error: JaxwrightError) -> JaxwrightError:
    """An index that fails stops the build, or a build of seconds would become one of hours."""
    way_on = "To compile everything instead, which takes hours, pass --from_source=all."
    error.hint = "\n".join(filter(None, [error.hint, way_on]))
    return error


def installed_release(environment: Interpreter, *, builds_jax: bool) -> Version | None:
    """Return the release of the environment's jaxlib, or else the one that its jax asks for."""
    from packaging.requirements import Requirement  # It is slow to import.

    installed, versions = environment.importable(), {}
    for name in installed.keys() & {"jax", "jaxlib"}:
        with contextlib.suppress(InvalidVersion):
            versions[name] = Version(Version(installed[name].version).public)
    jax, jaxlib = versions.get("jax"), versions.get("jaxlib")
    if not (jax and jaxlib) or builds_jax:
        return jax or jaxlib
    lines = (line for line in installed["jax"].requires or () if line.startswith("jaxlib"))
    wanted = next((r.specifier for r in map(Requirement, lines) if not r.marker), None)
    return jaxlib if wanted is None or wanted.contains(jaxlib, prereleases=True) else jax


@dataclass
class VersionChooser:
    """Afterwards, `locks` has what was pinned, and the last three fields what was learnt."""

    context: Context  # In a dry run, one whose cache folder is thrown away.
    on_disk: Context  # The one whose cache folder has the bases.
    request: JaxRequest
    locks: Locks
    comparison: Comparison | None
    wanted: Sequence[tuple[Distribution, Python]]  # Every wheel of every set.
    forced: Collection[Kind]  # Those that flags send to the compiler.
    warnings: list[str] = field(default_factory=list)
    #: What compiled wheels are labelled, unless a prebuilt one in their set decides that.
    compiled_version: Version | None = None
    why_no_nightly: str = ""  # The change that makes every one of them useless.

    def choose(self, files: Sequence[WheelInfo]) -> Version | None:
        """Return None if the user's files, or else each set's Python, are to decide."""
        request, projects = self.request, [project for project, _ in self.wanted]
        version, given = request.base_version, [f for f in files if f.project in projects]
        if self.comparison:
            self.compiled_version = self._version_of_the_tree()
        if given:
            self.wanted = [w for w in self.wanted if w[0] not in (file.project for file in given)]
            if self.wanted and (public := Version(given[0].base_version.public)).is_devrelease:
                try:
                    self._pin_exactly(public)
                except UsageError as error:  # Nightlies are off, or the index lacks that day.
                    self.warnings.append(f"{error.message} The build goes on without it.")
            return version
        if version and version.is_devrelease and self._reusable():
            self._pin_exactly(version)
        if (
            request.nightly
            and not self.wanted
            and "jax" in request.pass_through
            and not self.comparison
        ):
            raise UsageError(
                "--base_version=nightly needs jaxlib in --wheels, to choose the day.",
                "Add jaxlib to --wheels, or give a nightly's whole version.",
            )
        if version or not self.wanted:
            return version
        if self.comparison:
            return self._for_the_checkout(self.comparison)
        if request.nightly:
            return self._newest_nightly()
        # The oldest Python's, so that a release has one version.
        return default_version(min(request.pythons)) if request.pythons else None

    def pin_installed(self, version: Version) -> Version:
        """Build on the JAX of the environment that `--install` names."""
        try:
            if version.is_devrelease:
                self._pin_exactly(version)
            elif not self.locks.find_release(version):
                from jaxwright.downloads import releases

                self._keep(releases.look_up(self.context, version))
        except JaxwrightError as error:
            kind = UsageError if error.exit_status == 2 else JaxwrightError
            raise kind(
                f"The environment has JAX {version}, which cannot be built on. {error.message}",
                "Name the base with --base_version, --base_wheels or --jax_source.",
            ) from None
        return version

    def _for_the_checkout(self, comparison: Comparison) -> Version | None:
        from jaxwright.jax_wheels.nightly_advice import advice_on
        from jaxwright.jax_wheels.nightly_search import Search

        request, number = self.request, comparison.checkout.version
        if not self._reusable():
            return number
        search = Search(comparison, self._kinds, self.forced)
        if not request.nightly:
            if comparison.git.has(f"refs/tags/jax-v{number}"):
                self._pin_release(number)
            if self.compiled_version == number:
                return number
            if release := self.locks.find_release(number):
                search.consider(release)

        may_compile = request.from_source is None
        if not search.is_done:
            self._search_disk(search, number)
        if not search.is_done and may_compile and not request.nightly and search.is_futile:
            self.why_no_nightly = comparison.uncommitted_cause(self._kinds)
        elif not search.is_done:
            failure = None
            if all(comparison.checkout.supports(python) for _, python in self.wanted):
                try:
                    self._search_index(search, number)
                except JaxwrightError as error:
                    failure = error  # The tree may still be a release's, which needs no nightly.
            if not (search.is_done or request.nightly) and self._pin_release(number):
                if self.compiled_version == number:  # A clone may have no tags.
                    return number
                search.consider(self.locks.release(number))
            if failure and not search.is_done:
                raise _with_a_way_on(failure)

        if not (best := search.best):
            if request.nightly:
                raise UsageError(
                    "No nightly is available for this build.", "\n".join(self.warnings)
                )
            return None if request.from_source == () else number
        version = Version(best.lock.version)
        self.locks = self.locks.including(best.lock, pins.folders(self.context)[0])
        is_upstreams = best.upstream_files != [] and best.to_compile - search.unavoidable
        if version.is_devrelease and (is_upstreams or best.upstream_files is None):
            self.warnings.append(advice_on(comparison, best))
        if version.base_version == str(number) and best.to_compile != self._kinds:
            self.compiled_version = version
        return version

    def _version_of_the_tree(self) -> Version:
        """JAX's main branch has the next release's number, and must not outrank that release."""
        assert self.comparison is not None
        number = self.comparison.checkout.version
        release = self.locks.find_release(number)
        is_released = release and self.comparison.may_descend_from(release.commit)
        return number if is_released else Version(f"{number}.dev0")

    def _search_disk(self, search: "Search", number: Version) -> None:
        if not (self.context.nightly_index or self.context.offline or self.request.nightly):
            return
        pinned = search.nearest_first(
            d for d in self.locks.nightlies() if d.release <= number.release
        )
        here = [self._usable(self.locks.release(day)) for day in pinned[:_PINS_READ]]
        for lock in sorted(here, key=lambda lock: -len(lock.wheels))[:_ON_DISK_TRIED]:
            self._consider(search, lock)
            if search.is_done:
                return

    def _search_index(self, search: "Search", number: Version) -> None:
        if self.context.offline or not (self.context.nightly_index or self.request.nightly):
            return
        index = self._index()
        days = [day for day in index.days if day.release <= number.release]

        def try_day(day: Version) -> str:
            self._keep(index.pin(day, self.locks))
            self._consider(
                search, lock := self._usable(self.locks.release(day), index.wheels_of(day))
            )
            return lock.commit

        search.among([day for day in days if any(w.is_jax for w in index.wheels_of(day))], try_day)
        if not days:
            self.warnings.append(f"The nightly index has no nightly of JAX {number}.")
        elif not search.is_done:
            best = [Version(match.lock.version) for match in [search.best] if match]
            for day in (day for day in (*search.nearest_first(days)[:2], *best) if day in days):
                if lacking := self._lacking(index.wheels_of(day)):
                    self.warnings.append(index.lacks(day, lacking).message)

    def _consider(self, search: "Search", lock: ReleaseLock) -> None:
        """What a day lacks can be compiled, if --from_source allows that."""
        lacking = {project.kind for project, *_ in self._missing(lock.wheels)}
        if lacking != self._kinds and not (lacking and self.request.from_source is not None):
            search.consider(lock, lacking)

    def _usable(self, lock: ReleaseLock, listed: Collection[LockedWheel] = ()) -> ReleaseLock:
        """Return the lock with only the wheels that are on disk or `listed` by the index."""
        return lock.with_wheels(
            w for w in lock.wheels if w in listed or wheels.is_here(self.on_disk, w)
        )

    def _newest_nightly(self) -> Version:
        pinned = map(self.locks.release, reversed(self.locks.nightlies()))
        here = next((lock for lock in pinned if not self._missing(self._usable(lock).wheels)), None)
        if self.context.offline and not here:
            raise offline.missing(self.context, "a nightly with these wheels")
        try:
            index = None if self.context.offline else self._index()
        except JaxwrightError as error:
            if isinstance(error, UsageError) or not here:
                raise
            self.warnings.append(f"{error.message} The newest nightly that is here is used.")
            index = None
        if index is None:
            assert here is not None
            return Version(here.version)
        for day in reversed(index.days):
            if not (lacking := self._lacking(index.wheels_of(day))):
                self._keep(index.pin(day, self.locks))
                return day
            if day == max(index.days):
                self.warnings.append(f"{index.lacks(day, lacking).message} It is passed over.")
        raise UsageError("No nightly has every wheel that is asked for.", "\n".join(self.warnings))

    def _pin_exactly(self, version: Version) -> None:
        lock = self.locks.find_release(version)
        if lock and not self._lacking(lock.wheels):
            return
        if self.context.offline:
            raise offline.missing(self.context, f"the nightly {version}")
        index = self._index()
        lacking = self._lacking(index.wheels_of(version))
        if lacking:
            raise index.lacks(version, lacking)
        self._keep(index.pin(version, self.locks))

    def _pin_release(self, number: Version) -> bool:
        """Return whether the package index has a release that we had not pinned."""
        from jaxwright.downloads import releases

        if self.locks.find_release(number) or self.context.offline:
            return False
        try:
            self._keep(releases.look_up(self.context, number))
        except UsageError:  # It is not released yet.
            return False
        except JaxwrightError as error:
            raise _with_a_way_on(error) from None
        self.compiled_version = self._version_of_the_tree()
        return True

    def _index(self) -> "Index":
        from jaxwright.downloads.nightlies import Index

        return Index.read(self.context, (project.cuda_major for project, _ in self.wanted))

    def _keep(self, lock: ReleaseLock) -> None:
        pins.save(lock, self.context.cache)
        self.locks = self.locks.including(lock, pins.folders(self.context)[0])

    @property
    def _kinds(self) -> set[Kind]:
        """A compiled CUDA wheel must have the other's version, even if that is not asked for."""
        kinds = {project.kind for project, _ in self.wanted}
        return kinds | CUDA_KINDS if kinds & CUDA_KINDS else kinds

    def _reusable(self) -> bool:
        return not self._kinds.issubset(self.forced)

    def _missing(self, listed: Sequence[LockedWheel]) -> list[tuple[Distribution, Python, Machine]]:
        return [
            (project, python, machine)
            for machine in self.request.machines
            for project, python in self.wanted
            if project.kind not in self.forced
            and not any(wheel.fits(project, python, machine) for wheel in listed)
        ]

    def _lacking(self, listed: Sequence[LockedWheel]) -> str:
        """Name a wheel that the build needs and that is not listed."""
        names = (
            f"{p.name} for Python {python} on {m.title}" for p, python, m in self._missing(listed)
        )
        return next(names, "") if any(wheel.is_jax for wheel in listed) else "jax"
