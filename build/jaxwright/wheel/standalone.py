"""Wheels that have no base: users' kernels and plugins, and the cache alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from jaxwright.errors import UsageError
from jaxwright.wheel import metadata, names, versions
from jaxwright.wheel.archive import Member, fingerprint_of, write_wheel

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
        payload = list(payload)
        if version is None:
            fingerprint = fingerprint_of([*payload, *self._info(release)])
            version = versions.with_fingerprint(release, fingerprint)
        prefix = self._prefix(version)
        path = folder / f"{prefix}-{self._tag}.whl"
        write_wheel(path, [*payload, *self._info(version)], f"{prefix}.dist-info", timestamp)
        return path

    @property
    def _tag(self) -> str:
        return f"py3-none-{self.platform}"

    def _prefix(self, version: Version) -> str:
        return f"{names.module_of(self.name)}-{version}"

    def _info(self, version: Version) -> list[Member]:
        core = f"Metadata-Version: 2.4\nName: {self.name}\nVersion: {version}\n"
        core += f"Summary: {self.summary}\n"
        is_pure = "true" if self.platform == "any" else "false"
        files = {
            "METADATA": metadata.with_requirements(core, self.requirements),
            "WHEEL": (
                f"Wheel-Version: 1.0\nGenerator: jaxwright\nRoot-Is-Purelib: {is_pure}\n"
                f"Tag: {self._tag}\n"
            ),
            "entry_points.txt": metadata.format_entry_points(
                {"jax_plugins": {names.module_of(self.name): self.start_up}}
            ),
        }
        folder = f"{self._prefix(version)}.dist-info"
        return [
            Member.from_bytes(f"{folder}/{name}", text.encode()) for name, text in files.items()
        ]
