"""Opens the bases whose files have to be read before the build, and pins a release if need be."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from packaging.version import Version

from jaxwright.downloads import offline, pins, wheels
from jaxwright.downloads.locks import LockedWheel, Locks, ReleaseLock
from jaxwright.host.context import Context
from jaxwright.jax_wheels.bases import Base, NoBaseError
from jaxwright.pipeline.local import Local
from jaxwright.wheel.archive import Archive, read_wheel
from jaxwright.wheel.distributions import DISTRIBUTIONS, JAX, Distribution
from jaxwright.wheel.machines import HOST, X86_64

if TYPE_CHECKING:  # A build with only an overlay does without them.
    from jaxwright.jax_wheels.patches.applying import Elsewhere
    from jaxwright.jax_wheels.patches.reading import FileDiff, Patch

_RELEASES_TRIED = 8


class Archives:
    """Afterwards, `locks` has what was pinned, and `unread` what a dry run did not download."""

    def __init__(self, context: Context, downloads: Context, local: Local, dry_run: bool) -> None:
        self.context, self.download_context, self.dry_run = context, downloads, dry_run
        self.locks, self._lock_folders = local.locks, local.lock_folders
        self.python = local.python  # Its wheels are preferred, since a build may need them.
        self._opened: dict[wheels.Source, Archive] = {}
        self.unread: list[Base] = []
        self.notes: list[str] = []

    def of_base(self, base: Base) -> Archive | None:
        assert base.prebuilt is not None
        if (archive := self._open(base.prebuilt)) is None:
            self.unread.append(base)
        return archive

    def of_release(self, project: Distribution, version: Version) -> Archive | None:
        """Return a wheel of any release, for its Python files. They are the same in each."""
        wheel = self._wheel(project, self.lock_with_jax(version, is_base=False))
        if wheel is None:
            raise NoBaseError(f"JAX {version} has no {project.name} wheel.")
        return self._open(wheel)

    def other_releases(self, base: Version) -> list[Version]:
        """List the pinned releases but `base`: the earlier ones, latest first, then the later."""
        versions = [*map(Version, self.locks.release_versions())]
        earlier = sorted((version for version in versions if version < base), reverse=True)
        return [*earlier, *(version for version in versions if version > base)]

    def elsewhere(self, base: Version, may_download: bool) -> "Elsewhere":
        """Return what finds a patch's file in the releases that it may have been written for."""
        from jaxwright.jax_wheels.patches.shipped import file_in, kind_of

        def find(patch: "Patch", diff: "FileDiff") -> Iterator[tuple[str, bytes]]:
            path, named = diff.paths[0], patch.base_version
            project = next(p for p in (JAX, *DISTRIBUTIONS) if p.kind is kind_of(diff.path))
            others = self.other_releases(Version(base.public))[:_RELEASES_TRIED]
            for version in dict.fromkeys([named, *others] if named and named != base else others):
                lock = self.locks.find_release(version)
                wheel = self._wheel(project, lock) if lock else None
                # A release's jax is small. Its other wheels are fetched only for a known reason.
                is_wanted = version == named or (may_download and bool(wheel and wheel.is_jax))
                is_here = wheel and wheels.is_here(self.context, wheel)
                if not (is_here or (is_wanted and not self.context.offline)):
                    continue
                if file := file_in({project: self.of_release(project, version)}, path):
                    yield f"JAX {version}", file.content

        return find

    def _wheel(self, project: Distribution, lock: ReleaseLock) -> LockedWheel | None:
        machine = HOST if HOST.has_cuda else X86_64  # Only its Python is read.
        listed = [w for w in lock.wheels if w.project == project and machine.runs(w.tags)]
        return max(
            filter(None, [lock.jax]) if project == JAX else listed,
            key=lambda wheel: (wheels.is_here(self.context, wheel), self.python.runs(wheel.tags)),
            default=None,
        )

    def lock_with_jax(self, version: Version, *, is_base: bool = True) -> ReleaseLock:
        """A lock with no `jax` takes it from a lock that it hides, or from the index."""
        lock, context = self.locks.find_release(version), self.download_context
        if lock and lock.jax:
            return lock
        hidden = (Locks.read([folder]).find_release(version) for folder in self._lock_folders)
        other = next((other for other in hidden if other and other.jax), None)
        if other is None:
            if version.is_devrelease:
                raise NoBaseError(
                    f"There is no base for jax {version}.", "Pass one in --base_wheels."
                )
            if context.offline:
                raise offline.missing(context, f"a lock that has jax {version}")
            from jaxwright.downloads import releases

            other = releases.look_up(context, version)
            pins.save(other, context.cache)
            if is_base:
                self.notes.append(
                    f"jax {version} is pinned on this machine alone. To add it to your lock, run: "
                    f"jaxwright lock {version}"
                )
        lock = lock.with_wheels(filter(None, (*lock.wheels, other.jax))) if lock else other
        self.locks = self.locks.including(lock, self._lock_folders[0])
        return lock

    def _open(self, source: wheels.Source) -> Archive | None:
        if source in self._opened:
            return self._opened[source]
        context = self.context
        if isinstance(source, LockedWheel) and not wheels.is_ready(context, source):
            if self.dry_run and not source.is_jax:  # That one is small.
                return None
            wheels.prepare(context := self.download_context, source)
        return self._opened.setdefault(source, read_wheel(wheels.path_of(context, source)))
