"""Settles which release or nightly the prebuilt bases are of, and pins it if it is new to us."""

import itertools
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from packaging.version import Version

from jaxwright.checkout.comparison import Comparison
from jaxwright.downloads import offline, pins, wheels
from jaxwright.downloads.locks import LockedWheel, Locks, ReleaseLock
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.planning.bases import default_version
from jaxwright.planning.nightly_search import Match, Search
from jaxwright.request.request import Request
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.projects import CUDA_KINDS, Kind, Project

if TYPE_CHECKING:  # Most builds ask no index, and these are slow to import.
    from jaxwright.downloads.nightlies import Index

_ON_DISK_TRIED = 5


@dataclass
class VersionChooser:
    """Afterwards, `locks` has what was pinned, and the last two fields what was learnt."""

    context: Context  # In a dry run, one whose cache folder is thrown away.
    on_disk: Context  # The one whose cache folder has the bases.
    request: Request
    locks: Locks
    comparison: Comparison | None
    wanted: Sequence[tuple[Project, Python]]  # Every wheel of every set.
    forced: Collection[Kind]  # Those that flags send to the compiler.
    warnings: list[str] = field(default_factory=list)
    #: What compiled wheels are labelled, unless a prebuilt one in their set decides that.
    compiled_version: Version | None = None

    def choose(self, files: Sequence[WheelInfo]) -> Version | None:
        """Return None if the user's files, or else each set's Python, are to decide."""
        request, projects = self.request, [project for project, _ in self.wanted]
        version, given = request.base_version, [f for f in files if f.project in projects]
        if self.comparison:
            self.compiled_version = self._version_of_the_tree()
        if given:
            self.wanted = [w for w in self.wanted if w[0] not in (file.project for file in given)]
            if self.wanted and (public := Version(given[0].base_version.public)).is_devrelease:
                self._tolerating(lambda: self._pin_exactly(public))
            return version
        if version and version.is_devrelease and self._reusable():
            self._pin_exactly(version)
        if version or not self.wanted:
            return version
        if self.comparison:
            return self._for_the_checkout(self.comparison)
        if request.nightly:
            return self._newest_nightly()
        # The oldest Python's, so that a release has one version.
        return default_version(min(request.pythons)) if request.pythons else None

    def _for_the_checkout(self, comparison: Comparison) -> Version | None:
        request, number = self.request, comparison.checkout.version
        search = Search(comparison, self._kinds, self.forced)
        if not request.nightly:
            if comparison.git.has(f"refs/tags/jax-v{number}") and self._reusable():
                self._pin_release(number)
            if release := self.locks.find_release(number):
                if self.compiled_version == number:
                    return number
                search.consider(release)

        is_auto = request.from_source is None and not request.nightly
        if self._reusable() and not search.is_done:
            self._search_nightlies(search, is_auto)
        is_open = self._reusable() and not (search.is_done or request.nightly)
        if is_open and not (is_auto and search.is_futile) and self._pin_release(number):
            search.consider(self.locks.release(number))  # A clone may have no tags.
            if self.compiled_version == number:
                return number

        if not (best := search.best):
            if request.nightly:
                raise UsageError("No nightly can be had for this build.", "\n".join(self.warnings))
            return None if request.from_source == () else number
        version = Version(best.lock.version)
        if version.is_devrelease and not search.is_done:
            self.warnings.append(_moved_past(comparison, best))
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

    def _search_nightlies(self, search: Search, is_auto: bool) -> None:
        assert self.comparison is not None
        checkout = self.comparison.checkout
        if not (self.context.nightly_index or self.context.offline or self.request.nightly):
            return
        pinned = [d for d in self.locks.nightlies() if d.release <= checkout.version.release]
        here = (
            lock
            for lock in map(self.locks.release, search.nearest_first(pinned))
            if self._has(lock)
        )
        for lock in itertools.islice(here, _ON_DISK_TRIED):
            if self._has_all(lock, search.to_compile(lock.commit)):
                search.consider(lock)
                if search.is_done:
                    return
        is_supported = all(checkout.supports(python) for _, python in self.wanted)
        if is_supported and not (self.context.offline or (is_auto and search.is_futile)):
            self._tolerating(lambda: self._search_index(search, checkout.version))

    def _search_index(self, search: Search, number: Version) -> None:
        index = self._index()
        days = [day for day in index.days if day.release <= number.release]
        complete = [day for day in days if not self._lacking(index.wheels_of(day))]

        def pin(day: Version) -> ReleaseLock | None:
            is_pinned = self._tolerating(lambda: self._keep(index.pin(day, self.locks)))
            return self.locks.release(day) if is_pinned else None

        search.among(complete, pin)
        if not days:
            self.warnings.append(f"The nightly index has no nightly of JAX {number}.")
        elif not search.is_done:
            for day in (day for day in search.nearest_first(days)[:2] if day not in complete):
                self.warnings.append(index.lacks(day, self._lacking(index.wheels_of(day))).message)

    def _newest_nightly(self) -> Version:
        pinned = map(self.locks.release, reversed(self.locks.nightlies()))
        here = next((lock for lock in pinned if self._has_all(lock, ())), None)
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
            self.warnings.append(error.message)
            return False
        self.compiled_version = self._version_of_the_tree()
        return True

    def _index(self) -> "Index":
        from jaxwright.downloads.nightlies import Index

        return Index.read(self.context)

    def _keep(self, lock: ReleaseLock) -> None:
        pins.save(lock, self.context.cache)
        self.locks = self.locks.including(lock, pins.folders(self.context)[0])

    def _tolerating(self, step: Callable[[], object]) -> bool:
        """Without a nightly the wheels are compiled, which is slow but right."""
        try:
            step()
        except JaxwrightError as error:
            self.warnings.append(f"{error.message} The build goes on without it.")
            return False
        return True

    @property
    def _kinds(self) -> set[Kind]:
        """A compiled CUDA wheel must have the other's version, even if that is not asked for."""
        kinds = {project.kind for project, _ in self.wanted}
        return kinds | CUDA_KINDS if kinds & CUDA_KINDS else kinds

    def _reusable(self) -> bool:
        return not self._kinds.issubset(self.forced)

    def _needed(
        self, listed: Iterable[LockedWheel], compiled: Collection[Kind] = ()
    ) -> Iterator[tuple[str, LockedWheel | None]]:
        listed, machine = list(listed), self.request.machine
        for project, python in self.wanted:
            if project.kind not in (*compiled, *self.forced):
                fitting = (w for w in listed if w.fits(project, python, machine))
                yield f"{project.name} for Python {python} on {machine.title}", next(fitting, None)

    def _lacking(self, listed: Sequence[LockedWheel]) -> str:
        """Name a wheel that the build needs and that is not listed."""
        if not any(wheel.is_jax for wheel in listed):
            return "jax"
        return next((what for what, wheel in self._needed(listed) if wheel is None), "")

    def _has(self, lock: ReleaseLock) -> bool:
        return any(wheels.is_here(self.on_disk, wheel) for wheel in lock.wheels)

    def _has_all(self, lock: ReleaseLock, compiled: Collection[Kind]) -> bool:
        needed = self._needed(lock.wheels, compiled if self.request.from_source is None else ())
        return all(wheel and wheels.is_here(self.on_disk, wheel) for _, wheel in needed)


def _moved_past(comparison: Comparison, nearest: Match) -> str:
    lock, git = nearest.lock, ["git", "-C", str(comparison.checkout.root)]
    if nearest.upstream_files is None:
        fetch = shlex.join([*git, "fetch", "origin", lock.commit])
        return (
            f"No nightly is from a commit that the checkout has. The nearest is {lock.version}. "
            f"To compare with it:\n  {fetch}"
        )
    files = nearest.upstream_files
    listing = ", ".join(files[:5]) + f" and {len(files) - 5} more" * (len(files) > 5)
    # On a new branch, so that the one that the user is on keeps all of its commits.
    switch = [*git, "switch", "--create", f"nightly-{Version(lock.version).dev}"]
    rebase = [*git, "rebase", "--autostash", "--onto", lock.commit, comparison.fork_point]
    return (
        f"The checkout has moved past every nightly. The nearest is {lock.version}, and upstream "
        f"differs from it in {listing}. To compile only your own changes, put them on its commit:\n"
        f"  {shlex.join(switch)} && {shlex.join(rebase)}"
    )
