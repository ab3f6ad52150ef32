"""What a wheel says that it is."""

from collections.abc import Iterable
from pathlib import Path

from packaging.tags import Tag
from packaging.version import Version

from jaxwright.errors import BadWheelError, UsageError
from jaxwright.frozen import frozen
from jaxwright.wheel import metadata
from jaxwright.wheel.archive import Archive, read_wheel
from jaxwright.wheel.distributions import Distribution
from jaxwright.wheel.provenance import Provenance
from jaxwright.wheel.versions import release_in


@frozen
class WheelInfo:
    """A wheel's name, version and tags, read from its metadata since files get renamed."""

    archive: Archive
    name: str
    version: Version
    tags: frozenset[Tag]
    requirements: list[str]
    requires_python: str
    provenance: Provenance | None

    @classmethod
    def of(cls, path: Path) -> "WheelInfo":
        archive = read_wheel(path)
        core = metadata.read(archive.required_info("METADATA").text())
        try:
            version = Version(core.get("version", ""))
            tags = metadata.tags_in(archive.required_info("WHEEL").text())
        except ValueError as error:
            raise BadWheelError(f"{path} has malformed metadata: {error}.") from None
        needs = core.get("requires_dist", []), core.get("requires_python", "")
        return cls(archive, core.get("name", ""), version, tags, *needs, Provenance.of(archive))

    @property
    def project(self) -> Distribution | None:
        return Distribution.named(self.name)

    @property
    def is_plugin(self) -> bool:
        """Whether JAX finds and starts it."""
        entry_points = self.archive.info("entry_points.txt")
        if entry_points and "[jax_plugins]" in entry_points.text():
            return True
        return any(name.startswith("jax_plugins/") for name in self.archive.members)

    @property
    def base_version(self) -> Version:
        """The version of the native code: for a wheel of ours, that of its base."""
        return Version(self.provenance.base.version) if self.provenance else self.version

    def check_is_whole(self, project: Distribution) -> None:
        members, base = self.archive.members, f"The base of {project.name}"
        for name in project.essentials:
            if name not in members:
                raise BadWheelError(f"{base} has no {name}.")
        inside = release_in(members[project.version_file].text())
        if inside not in (None, self.version.base_version):
            raise BadWheelError(f"{base} is labelled {self.version}, but its code is {inside}.")


def wheel_paths(paths: Iterable[Path]) -> list[Path]:
    """The files among `paths`, and the wheels in the folders among them."""
    found: list[Path] = []
    for path in paths:
        if path.is_file():
            found.append(path)
        elif not path.is_dir():
            raise UsageError(f"There is no wheel or folder at {path}.")
        elif wheels := sorted(wheel for wheel in path.glob("*.whl") if wheel.is_file()):
            found += wheels
        else:
            raise UsageError(
                f"There are no wheels in {path}.",
                "Build some first, or name the folder that has them.",
            )
    return list(dict.fromkeys(found))
