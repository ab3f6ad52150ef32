"""`jaxwright.json`, the file in which each wheel records its base and what we changed."""

import json
from collections.abc import Iterable
from dataclasses import asdict, field
from typing import Any, ClassVar

from packaging.version import Version

from jaxwright.errors import BadWheelError
from jaxwright.frozen import frozen
from jaxwright.host.files import dump_document, load_document
from jaxwright.wheel.archive import Archive
from jaxwright.wheel.metadata import EntryPoints

FILE_NAME = "jaxwright.json"
SBOM_NAME = "sboms/jaxwright.cdx.json"  # `release` adds it.
BASE_FILES_NAME = "jaxwright-base.json"  # What `smoke` expects to find in the wheel.
SCHEMA = 1


@frozen
class BaseRecord:
    name: str
    version: str
    sha256: str


@frozen
class CompiledLibrary:
    path: str
    platform: str  # "cpu" or "CUDA", as XLA names them.
    targets: list[str]
    architectures: list[str]
    toolchains: list[str]
    debug_symbols: bool
    platform_needed: str
    requires: list[str] = field(default_factory=list)  # Added to the wheel's requirements.


@frozen
class PatchRecord:
    name: str
    sha256: str


@frozen
class PatchNote:
    """What patches do besides changing files. It reaches the splice as a file of the overlay."""

    patches: list[PatchRecord]
    removed: list[str]
    NAME: ClassVar[str] = ".patches.json"  # No overlay folder can give a hidden name at the top.

    def __bool__(self) -> bool:
        return bool(self.patches or self.removed)

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: bytes) -> "PatchNote":
        fields = json.loads(text)
        return cls([PatchRecord(**patch) for patch in fields["patches"]], fields["removed"])


@frozen
class Provenance:
    base: BaseRecord
    layer: list[str]
    entry_points: EntryPoints
    compiled: list[CompiledLibrary]
    overlay: list[str]
    renamed: dict[str, str]
    stamped: list[str]
    stripped: list[str] = field(default_factory=list)
    patches: list[PatchRecord] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)  # Files of the base, by those patches.

    @property
    def requirements(self) -> list[str]:
        return [requirement for library in self.compiled for requirement in library.requires]

    def to_fields(self) -> dict[str, Any]:
        """A wheel with no patches has the record that earlier releases of jaxwright can read."""
        return {k: v for k, v in asdict(self).items() if v or k not in ("patches", "removed")}

    def dumps(self) -> str:
        return dump_document(SCHEMA, self.to_fields())

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Provenance":
        base = BaseRecord(**fields["base"])
        Version(base.version)
        compiled = [CompiledLibrary(**library) for library in fields["compiled"]]
        patches = [PatchRecord(**patch) for patch in fields.get("patches", ())]
        return cls(**{**fields, "base": base, "compiled": compiled, "patches": patches})

    @classmethod
    def of(cls, wheel: Archive) -> "Provenance | None":
        """What `wheel` records, or None if we did not build it."""
        member = wheel.info(FILE_NAME)
        if member is None:
            return None
        name = f"{FILE_NAME} in {wheel.path}"
        try:
            return cls.from_fields(load_document(member.read(), SCHEMA, name))
        except (KeyError, TypeError, ValueError) as error:
            raise BadWheelError(f"{name} is damaged: {error}.") from None


def dump_base_files(names: Iterable[str]) -> str:
    return dump_document(SCHEMA, {"files": sorted(names)})


def base_files_in(text: str, name: str) -> list[str]:
    try:
        return [str(file) for file in load_document(text.encode(), SCHEMA, name)["files"]]
    except (KeyError, TypeError, ValueError) as error:
        raise BadWheelError(f"{name} is damaged: {error}.") from None
