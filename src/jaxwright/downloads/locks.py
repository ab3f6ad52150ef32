"""The lock formats. They hold names, versions and hashes; the user's settings say where from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import VERSION_PATTERN, Version

from jaxwright.downloads.conda_locks import SCHEMA, CondaLock, LockedFile, parse_lock
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.host.files import dump_document
from jaxwright.wheel.distributions import Distribution
from jaxwright.wheel.machines import Machine

_parsed = cache(parse_wheel_filename)  # A plan asks about each name many times.


@frozen
class LockedWheel(LockedFile):
    def __post_init__(self) -> None:
        super().__post_init__()
        _parsed(self.file)

    @property
    def project(self) -> Distribution | None:
        return Distribution.named(_parsed(self.file)[0])

    @property
    def is_jax(self) -> bool:
        return self.file.startswith("jax-")

    @property
    def is_nightly(self) -> bool:
        return _parsed(self.file)[1].is_devrelease

    def fits(self, project: Distribution, python: Python, machine: Machine) -> bool:
        return self.project == project and python.runs(self.tags) and machine.runs(self.tags)

    @property
    def tags(self) -> frozenset[Tag]:
        return _parsed(self.file)[3]


@frozen
class ReleaseLock:
    version: str
    commit: str  # Empty if the release does not record one.
    jax_requires_jaxlib: str
    wheels: tuple[LockedWheel, ...]

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "ReleaseLock":
        if not re.fullmatch("[0-9a-f]*", fields["commit"]):
            raise ValueError("its commit is not a hash")
        SpecifierSet(fields["jax_requires_jaxlib"])
        wheels = tuple(LockedWheel(file, sha256) for file, sha256 in fields["wheels"].items())
        return cls(fields["version"], fields["commit"], fields["jax_requires_jaxlib"], wheels)

    @property
    def file_name(self) -> str:
        return f"jax-{self.version}.json"

    @property
    def jax(self) -> LockedWheel | None:
        """The locks that jaxwright 0.1 made do not have it."""
        return next((wheel for wheel in self.wheels if wheel.is_jax), None)

    def with_wheels(self, wheels: Iterable[LockedWheel]) -> "ReleaseLock":
        return replace(self, wheels=tuple(wheels))

    def dumps(self) -> str:
        wheels = dict(sorted((wheel.file, wheel.sha256) for wheel in self.wheels))
        return dump_document(SCHEMA, asdict(self) | {"wheels": wheels})


@cache  # A plan asks for it once for each wheel.
def _release_lock(path: Path, text: bytes) -> ReleaseLock:
    return parse_lock(path, text, ReleaseLock.from_fields)


@frozen
class Locks:
    """Lock files. Each is parsed when it is needed, so a damaged one harms no other."""

    files: Mapping[str, tuple[Path, bytes]]  # By name.

    @classmethod
    def read(cls, folders: Iterable[Path]) -> "Locks":
        """Read the folders in order: a later one wins."""
        paths = (path for folder in folders for path in folder.glob("*.json"))
        return cls({path.name: (path, path.read_bytes()) for path in paths})

    def find_release(self, version: Version) -> ReleaseLock | None:
        return self.release(version) if f"jax-{version}.json" in self.files else None

    def release(self, version: Version) -> ReleaseLock:
        return _release_lock(*self.files[f"jax-{version}.json"])

    def including(self, lock: ReleaseLock, folder: Path) -> "Locks":
        return Locks(
            {**self.files, lock.file_name: (folder / lock.file_name, lock.dumps().encode())}
        )

    def release_versions(self) -> list[str]:
        return [str(version) for version in self._versions() if not version.is_devrelease]

    def nightlies(self) -> list[Version]:
        return [version for version in self._versions() if version.is_devrelease]

    def _versions(self) -> list[Version]:
        names = (
            re.fullmatch(rf"jax-({VERSION_PATTERN})\.json", name, re.VERBOSE) for name in self.files
        )
        return sorted(Version(name[1]) for name in names if name)

    def toolchain(self, name: str) -> CondaLock:
        return parse_lock(*self.files[f"conda-{name}.json"], CondaLock.from_fields)
