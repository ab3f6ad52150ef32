"""What building a plan gives back."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from jaxwright.frozen import frozen
from jaxwright.host.files import HashedFile
from jaxwright.pipeline.plan import Origin, WheelKey


@frozen
class BuiltWheel:
    output: HashedFile
    origin: Origin = field(default_factory=Origin)
    symbols: HashedFile | None = None
    details: tuple[str, ...] = ()  # What the summary says of a wheel that has no base.

    def copied_to(self, folder: Path) -> "BuiltWheel":
        def copy(file: HashedFile) -> HashedFile:
            return HashedFile(shutil.copyfile(file.path, folder / file.path.name), file.sha256)

        return replace(self, output=copy(self.output), symbols=self.symbols and copy(self.symbols))


@frozen
class MatchingJax:
    """Where the user gets the `jax` that goes with the wheels, if it is not among them."""

    is_published: bool = True
    nightly: Path | None = None  # The `jax` wheel of the nightly that they are built on.
    checkout: Path | None = None
    oldest_jaxlib: Version | None = None  # That the checkout's setup.py accepts.


@dataclass
class Built:
    wheels: dict[WheelKey, BuiltWheel] = field(default_factory=dict)
    jax: MatchingJax = field(default_factory=MatchingJax)

    @property
    def paths(self) -> dict[WheelKey, Path]:
        return {key: wheel.output.path for key, wheel in self.wheels.items()}
