"""Wheels that have no base: users' kernels and plugins, and the cache alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from pathlib import Path

from packaging.tags import Tag
from packaging.version import Version

from jaxwright.frozen import frozen
from jaxwright.wheel import jax_requirements, metadata, names, tags, versions
from jaxwright.wheel.archive import Member, fingerprint_of
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.kernel_pack import PackedKernels

GENERATOR = "Generator: jaxwright"
_UNVERSIONED = Version("0.0.0")


@frozen
class Standalone:
    name: str
    summary: str
    platform: str
    start_up: str  # The module whose initialize() JAX calls.
    payload: Sequence[Member]
    requirements: Sequence[str] = ()
    release: Version = _UNVERSIONED
    info: Mapping[str, bytes] = field(default_factory=dict)  # A project's own .dist-info files.

    @classmethod
    def of_kernels(
        cls,
        name: str,
        packs: Sequence[PackedKernels],
        *,
        start_up: bytes,
        python: Sequence[Member],
        python_needs: Iterable[str | None],
        oldest_jaxlib: Version,
        info: Mapping[str, bytes] = {},
        machine: str = tags.ARCHITECTURE,
    ) -> "Standalone":
        """`start_up` registers the handlers. `python_needs` has a tag for each native file."""
        package = names.plugin_package(name)
        needs = [*filter(None, python_needs), *(pack.library.platform_needed for pack in packs)]
        # jax too, or pip would upgrade jaxlib alone.
        of_jax = [f"{name}>={oldest_jaxlib}" for name in jax_requirements.NAMES]
        of_nvidia = [requirement for pack in packs for requirement in pack.library.requires]
        return cls(
            name,
            summary="XLA FFI kernels for JAX",
            platform=tags.for_own_wheel(needs, machine),
            start_up=package.replace("/", "."),
            payload=[
                *python,
                Member.from_bytes(f"{package}/__init__.py", start_up),
                *(member for pack in packs for member in pack.members.values()),
            ],
            requirements=[] if info else [*of_jax, *of_nvidia],  # A project declares its own.
            info=info,
        )

    def write(
        self, folder: Path, version: Version | None = None, timestamp: int = 0, label: str = ""
    ) -> Path:
        """With no `version` it is `release` and a fingerprint, so that pip sees each change."""
        contents = Contents({member.name: member for member in self.payload}, self._info())
        if version is None:
            fingerprint = fingerprint_of(contents.stamped(self.release))
            version = versions.with_fingerprint(self.release, fingerprint)
        return contents.write(folder, versions.with_label(version, label), timestamp)

    def _info(self) -> dict[str, Member]:
        core = f"Metadata-Version: 2.4\nName: {self.name}\nVersion: 0\nSummary: {self.summary}\n"
        core = self.info["METADATA"].decode() if self.info else core
        groups = metadata.parse_entry_points(self.info.get("entry_points.txt", b"").decode())
        groups.setdefault("jax_plugins", {})[names.module_of(self.name)] = self.start_up
        found = tags.for_files(
            [Tag("py3", "none", "any")], (m.name for m in self.payload), self.platform
        )
        is_pure = "true" if self.platform == "any" else "false"
        files = {
            "METADATA": metadata.with_requirements(core, self.requirements),
            "WHEEL": (
                f"Wheel-Version: 1.0\n{GENERATOR}\nRoot-Is-Purelib: {is_pure}\n"
                + "".join(sorted(f"Tag: {tag}\n" for tag in found))
            ),
            "entry_points.txt": metadata.format_entry_points(groups),
        }
        contents = {**self.info, **{name: text.encode() for name, text in files.items()}}
        return {name: Member.from_bytes(name, content) for name, content in contents.items()}
