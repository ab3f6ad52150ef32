"""What executing a plan gives back."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.host.files import HashedFile
from jaxwright.jax_wheels.bases import Base
from jaxwright.jax_wheels.plan import NO_BASE, WheelKey
from jaxwright.wheel.provenance import CompiledLibrary


@dataclass(frozen=True)
class BuiltWheel:
    output: HashedFile
    origin: str = NO_BASE  # Of its base, by name.
    reason: str = ""
    symbols: HashedFile | None = None
    libraries: tuple[CompiledLibrary, ...] = ()  # Of a stand-alone wheel, which has no record.
    commit: str | None = None  # Of the nightly that is its base.
    details: tuple[str, ...] = ()  # What else the summary says of it.

    def copied_to(self, folder: Path) -> "BuiltWheel":
        def copy(file: HashedFile) -> HashedFile:
            return HashedFile(shutil.copyfile(file.path, folder / file.path.name), file.sha256)

        return replace(self, output=copy(self.output), symbols=self.symbols and copy(self.symbols))


@dataclass
class Built:
    wheels: dict[WheelKey, BuiltWheel] = field(default_factory=dict)
    #: For a release's provenance: the file that each base was, and each Bazel that we brought.
    bases: list[tuple[Base, HashedFile]] = field(default_factory=list)
    bazel_locks: list[CondaLock] = field(default_factory=list)
    bazel_version: str = ""  # In our own workspace.
