"""Reads the index of JAX's nightly wheels, and pins a day of it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from packaging.version import Version

from jaxwright import cuda
from jaxwright.downloads import index, pins, releases, wheels
from jaxwright.downloads.index import IndexFile
from jaxwright.downloads.locks import LockedWheel, Locks, ReleaseLock
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.wheel.distributions import DISTRIBUTIONS
from jaxwright.wheel.info import WheelInfo

_FLAG = "--nightly_index"


@frozen
class Index:
    context: Context
    days: dict[Version, list[IndexFile]]  # Oldest first.

    @classmethod
    def read(cls, context: Context, cuda_majors: Iterable[int | None] = cuda.MAJORS) -> "Index":
        """Read the pages of jax, jaxlib and the wheels for `cuda_majors`."""
        if not context.nightly_index:
            raise UsageError(
                "Nightlies are turned off, by an empty --nightly_index or JAXWRIGHT_NIGHTLY_INDEX.",
                "Give the address of a nightly index, or build on a release.",
            )
        majors = {None, *cuda_majors}
        needed = [wheel for wheel in DISTRIBUTIONS if (wheel.cuda_major or None) in majors]
        with context.console.step("Listing the nightlies"):
            names = ["jax", *(project.name for project in needed)]
            listed = index.list_files(context, names, context.nightly_index, _FLAG)
        if not listed["jax"]:
            raise JaxwrightError("The nightly index lists no jax.", f"Check {_FLAG}.")
        days = defaultdict(list)
        for file in (file for files in listed.values() for file in files):
            is_nightly = file.version.is_devrelease and not file.version.local
            if is_nightly and file.name.endswith(".whl") and not file.is_yanked:
                days[file.version].append(file)
        return cls(context, dict(sorted(days.items())))

    def wheels_of(self, version: Version) -> list[LockedWheel]:
        """A link with no hash is left out: nothing would say that the file is the same tomorrow."""
        return list(_with_hashes(self.days.get(version, ())))

    def unhashed(self, version: Version) -> list[str]:
        hashed = {wheel.file for wheel in self.wheels_of(version)}
        return [file.name for file in self.days.get(version, ()) if file.name not in hashed]

    def pin(self, version: Version, locks: Locks) -> ReleaseLock:
        """Lock that day. Only its `jax` wheel is downloaded, which is small and has the commit."""
        found = self.wheels_of(version)
        jax = next((wheel for wheel in found if wheel.is_jax), None)
        if jax is None:
            raise self.lacks(version, "jax")
        lock = locks.find_release(version)
        if not (lock and lock.jax == jax):
            path = wheels.path_of(self.context, jax)
            url = next(file.url for file in self.days[version] if file.name == jax.file)
            at = self.context.nightly_index  # It may hold the credentials.
            index.download(self.context, {path: jax.sha256}, url=url, index_url=at, settings=_FLAG)
            lock = releases.lock_of(WheelInfo.of(path))
        return pins.merged_with_earlier(lock.with_wheels(found), locks)

    def lacks(self, version: Version, what: str) -> JaxwrightError:
        if version not in self.days:
            nearby = [str(day) for day in self.days if day < version][-1:]
            nearby += [str(day) for day in self.days if day > version][:1]
            hint = f"It has {' and '.join(nearby)}." if nearby else None
            return UsageError(f"The nightly index has no {version}.", hint)
        if unhashed := self.unhashed(version):
            return JaxwrightError(
                f"The nightly {version} has no {what} that can be pinned: the index gives no "
                f"SHA-256 for {unhashed[0]}."
            )
        return UsageError(f"The nightly {version} has no {what}.")


def _with_hashes(files: Iterable[IndexFile]) -> Iterator[LockedWheel]:
    for file in files:
        with contextlib.suppress(ValueError):
            yield LockedWheel(file.name, file.sha256)
