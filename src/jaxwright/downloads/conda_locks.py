"""The lock of a toolchain. Standard library only, so that `clean` needs no set-up."""

import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import dump_document, load_document, short_digest

SCHEMA = 1
_T = TypeVar("_T")


@frozen
class LockedFile:
    file: str
    sha256: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.+!-]*", self.file):
            raise ValueError(f"{self.file!r} is not a file name")
        if not re.fullmatch(r"[0-9a-f]{64}", self.sha256):
            raise ValueError(f"{self.file} has no SHA-256")


@frozen
class CondaPackage(LockedFile):
    subdir: str
    size: int

    @property
    def name(self) -> str:
        return self.file.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return self.file.rsplit("-", 2)[1]


@frozen
class CondaLock:
    name: str
    version: str
    specs: tuple[str, ...]  # What `lock --toolchains` solves.
    packages: tuple[CondaPackage, ...]
    with_dependencies: bool = True  # False keeps only the packages that `specs` names.
    platform: str = "linux-64"  # What the packages run on, as conda calls it.

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "CondaLock":
        packages = tuple(CondaPackage(**package) for package in fields["packages"])
        specs, with_dependencies = tuple(fields["specs"]), fields.get("with_dependencies", True)
        platform = fields.get("platform", cls.platform)
        return cls(fields["name"], fields["version"], specs, packages, with_dependencies, platform)

    @classmethod
    def read(cls, path: Path) -> "CondaLock":
        return parse_lock(path, path.read_bytes(), cls.from_fields)

    @property
    def file_name(self) -> str:
        return f"conda-{self.name}.json"

    @property
    def is_made_on_first_use(self) -> bool:
        """Those of a Python or of the user's packages are. The others come with jaxwright."""
        return self.name.startswith(("packages-", "python"))

    @property
    def title(self) -> str:
        return " ".join(self.specs) if self.is_made_on_first_use else f"{self.name} {self.version}"

    def dumps(self) -> str:
        return dump_document(SCHEMA, asdict(self))

    @property
    def folder_name(self) -> str:
        return f"{self.name}-{self.version}-{short_digest(*(p.sha256 for p in self.packages))}"


def parse_lock(path: Path, text: bytes, convert: Callable[[dict[str, Any]], _T]) -> _T:
    try:
        return convert(load_document(text, SCHEMA, path))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"The lock {path} is damaged: {error}.", "Restore it, or write it again with `lock`."
        ) from None
