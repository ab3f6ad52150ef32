"""Opens the bases whose files have to be read before the build, and pins a release if need be."""

from packaging.version import Version

from jaxwright.downloads import offline, pins, wheels
from jaxwright.downloads.locks import LockedWheel, Locks, ReleaseLock
from jaxwright.host.context import Context
from jaxwright.jax_wheels.bases import Base, NoBaseError
from jaxwright.pipeline.local import Local
from jaxwright.wheel.archive import Archive, read_wheel
from jaxwright.wheel.distributions import JAX, Distribution
from jaxwright.wheel.machines import NATIVE


class Archives:
    """Afterwards, `locks` has what was pinned, and `unread` what a dry run did not download."""

    def __init__(self, context: Context, downloads: Context, local: Local, dry_run: bool) -> None:
        self.context, self.download_context, self.dry_run = context, downloads, dry_run
        self.locks, self._lock_folders = local.locks, local.lock_folders
        self.unread: list[Base] = []
        self.notes: list[str] = []

    def of_base(self, base: Base) -> Archive | None:
        assert base.prebuilt is not None
        if (archive := self._open(base.prebuilt)) is None:
            self.unread.append(base)
        return archive

    def of_release(self, project: Distribution, version: Version) -> Archive | None:
        """Return a wheel of another release, for its Python files. They are the same in each."""
        lock = self.lock_with_jax(version, is_base=False)
        listed = [w for w in lock.wheels if w.project == project and NATIVE.runs(w.tags)]
        if project == JAX and lock.jax:
            listed = [lock.jax]
        if not listed:
            raise NoBaseError(f"JAX {version} has no {project.name} wheel.")
        return self._open(max(listed, key=lambda wheel: wheels.is_here(self.context, wheel)))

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
        context = self.context
        if isinstance(source, LockedWheel) and not wheels.is_ready(context, source):
            if self.dry_run and not source.is_jax:  # That one is small.
                return None
            wheels.prepare(context := self.download_context, source)
        return read_wheel(wheels.path_of(context, source))
