"""The lock formats. They hold names, versions and hashes; the user's settings say where from."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from jaxwright.errors import UsageError
from jaxwright.files import dump_document, load_document, short_digest, write_if_changed
from jaxwright.wheel.kinds import Project

SCHEMA = 1
BUNDLED = Path(__file__).resolve().parents[1] / "locks"

_T = TypeVar("_T")


@dataclass(frozen=True)
class _LockedFile:
    file: str
    sha256: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.+!-]*", self.file):
            raise ValueError(f"{self.file!r} is not a file name")
        if not re.fullmatch(r"[0-9a-f]{64}", self.sha256):
            raise ValueError(f"{self.file} has no SHA-256")


@dataclass(frozen=True)
class LockedWheel(_LockedFile):
    def __post_init__(self) -> None:
        super().__post_init__()
        parse_wheel_filename(self.file)

    @cached_property
    def project(self) -> Project | None:
        return Project.named(self.file.partition("-")[0])

    @property
    def tags(self) -> frozenset[Tag]:
        return parse_wheel_filename(self.file)[3]


@dataclass(frozen=True)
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

    def dumps(self) -> str:
        wheels = dict(sorted((wheel.file, wheel.sha256) for wheel in self.wheels))
        return dump_document(SCHEMA, asdict(self) | {"wheels": wheels})


@dataclass(frozen=True)
class CondaPackage(_LockedFile):
    subdir: str
    size: int

    @property
    def name(self) -> str:
        return self.file.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return self.file.rsplit("-", 2)[1]


@dataclass(frozen=True)
class CondaLock:
    name: str
    version: str
    specs: tuple[str, ...]  # What `lock --toolchains` solves.
    packages: tuple[CondaPackage, ...]
    with_dependencies: bool = True  # False keeps only the packages that `specs` names.

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "CondaLock":
        packages = tuple(CondaPackage(**package) for package in fields["packages"])
        specs, with_dependencies = tuple(fields["specs"]), fields.get("with_dependencies", True)
        return cls(fields["name"], fields["version"], specs, packages, with_dependencies)

    def dumps(self) -> str:
        return dump_document(SCHEMA, asdict(self))

    @property
    def folder_name(self) -> str:
        return f"{self.name}-{self.version}-{short_digest(*(p.sha256 for p in self.packages))}"


@dataclass(frozen=True)
class Locks:
    """The locks in `folder`, and behind them those that come with jaxwright."""

    folder: Path = BUNDLED

    def find_release(self, version: Version) -> ReleaseLock | None:
        path = self._path(f"jax-{version}")
        return _read(path, ReleaseLock.from_fields) if path.exists() else None

    def release_versions(self) -> list[str]:
        paths = (*self.folder.glob("jax-*.json"), *BUNDLED.glob("jax-*.json"))
        return sorted({path.stem.removeprefix("jax-") for path in paths})

    def toolchain(self, name: str) -> CondaLock:
        return read_toolchain(self._path(f"conda-{name}"))

    def save(self, lock: ReleaseLock | CondaLock) -> Path:
        name = f"jax-{lock.version}" if isinstance(lock, ReleaseLock) else f"conda-{lock.name}"
        path = self.folder / f"{name}.json"
        write_if_changed(path, lock.dumps())
        return path

    def _path(self, name: str) -> Path:
        own = self.folder / f"{name}.json"
        return own if own.exists() else BUNDLED / own.name


def read_toolchain(path: Path) -> CondaLock:
    return _read(path, CondaLock.from_fields)


def _read(path: Path, convert: Callable[[dict[str, Any]], _T]) -> _T:
    try:
        return convert(load_document(path.read_bytes(), SCHEMA, path))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"The lock {path} is damaged: {error}.", "Restore it, or write it again with `lock`."
        ) from None
