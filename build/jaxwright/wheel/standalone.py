"""Wheels that have no base: users' kernels and plugins, and the cache alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from jaxwright.errors import UsageError
from jaxwright.wheel import metadata, names, versions
from jaxwright.wheel.archive import Member, fingerprint_of
from jaxwright.wheel.contents import Contents

_UNVERSIONED = Version("0.0.0")


def parse_version(text: str | None) -> Version | None:
    try:
        return None if text is None else Version(text)
    except InvalidVersion:
        raise UsageError(f"--version={text} is not a version such as 1.2.0.") from None


@dataclass(frozen=True)
class Standalone:
    name: str
    summary: str
    platform: str
    start_up: str  # The module whose initialize() JAX calls.
    requirements: Sequence[str] = ()

    def write(
        self,
        payload: Iterable[Member],
        folder: Path,
        version: Version | None = None,
        timestamp: int = 0,
        *,
        release: Version = _UNVERSIONED,
    ) -> Path:
        """With no `version` it is `release` and a fingerprint, so that pip sees each change."""
        contents = Contents({member.name: member for member in payload}, self._info())
        if version is None:
            version = versions.with_fingerprint(release, fingerprint_of(contents.stamped(release)))
        return contents.write(folder, version, timestamp)

    def _info(self) -> dict[str, Member]:
        core = f"Metadata-Version: 2.4\nName: {self.name}\nVersion: 0\nSummary: {self.summary}\n"
        is_pure = "true" if self.platform == "any" else "false"
        files = {
            "METADATA": metadata.with_requirements(core, self.requirements),
            "WHEEL": (
                f"Wheel-Version: 1.0\nGenerator: jaxwright\nRoot-Is-Purelib: {is_pure}\n"
                f"Tag: py3-none-{self.platform}\n"
            ),
            "entry_points.txt": metadata.format_entry_points(
                {"jax_plugins": {names.module_of(self.name): self.start_up}}
            ),
        }
        return {name: Member.from_bytes(name, text.encode()) for name, text in files.items()}
