"""A wheel's files apart from its version, so that it can be written under any version."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from pathlib import Path

from packaging.tags import Tag
from packaging.version import Version

from jaxwright.frozen import frozen
from jaxwright.wheel import metadata, names, versions
from jaxwright.wheel.archive import Archive, Member, write_wheel
from jaxwright.wheel.distributions import JAX, Distribution, Kind


@frozen
class Contents:
    payload: dict[str, Member]
    info: dict[str, Member]  # By path within the .dist-info folder.
    data_folder: str = ""  # As `payload` spells it. Its name holds the version too.
    #: Projects that it is to require at one exact version, if it requires them at all.
    pins: Mapping[str, Version] = field(default_factory=dict)

    @classmethod
    def of(cls, wheel: Archive) -> "Contents":
        prefix = f"{wheel.dist_info}/"
        info = {n.removeprefix(prefix): m for n, m in wheel.members.items() if n.startswith(prefix)}
        return cls(wheel.payload(), info, wheel.dist_info.removesuffix("dist-info") + "data/")

    @functools.cached_property
    def name(self) -> str:
        return metadata.read(self.info["METADATA"].text())["name"]

    def with_info(self, name: str, text: str) -> "Contents":
        return replace(self, info=self.info | {name: Member.from_bytes(name, text.encode())})

    def with_tags(self, tags: Iterable[Tag]) -> "Contents":
        """For a wheel with native code."""
        text = re.sub(r"(?im)^(Tag|Root-Is-Purelib):.*\n?", "", self.info["WHEEL"].text()).strip()
        lines = [text, "Root-Is-Purelib: false", *sorted(f"Tag: {tag}" for tag in tags)]
        return self.with_info("WHEEL", "".join(f"{line}\n" for line in lines))

    def dist_info(self, version: Version) -> str:
        return f"{self._prefix(version)}.dist-info"

    def stamped(self, version: Version) -> list[Member]:
        payload, info = dict(self.payload), dict(self.info)
        core = metadata.edit(info["METADATA"].text(), "Version", lambda _: str(version))
        if project := JAX if self.name == JAX.name else Distribution.named(self.name):
            name = project.version_file
            payload[name] = payload[name].with_text(
                versions.stamp(payload[name].text(), version, name)
            )
            if project.kind is Kind.KERNELS:
                # No fingerprint in the pin: a kernel edit must not make anyone reinstall PJRT.
                pjrt = Distribution(Kind.PJRT, project.cuda_major)
                core = metadata.repin(core, pjrt.name, version.public)
        for required, exact in self.pins.items():
            core = metadata.repin(core, required, str(exact))
        info["METADATA"] = info["METADATA"].with_text(core)

        folder = self.dist_info(version)
        members = [replace(member, name=f"{folder}/{name}") for name, member in info.items()]
        for name, member in payload.items():
            if self.data_folder and name.startswith(self.data_folder):
                name = f"{self._prefix(version)}.data/{name.removeprefix(self.data_folder)}"
            members.append(member if member.name == name else replace(member, name=name))
        return members

    def write(self, folder: Path, version: Version, timestamp: int = 0) -> Path:
        found = [
            (t.interpreter, t.abi, t.platform) for t in metadata.tags_in(self.info["WHEEL"].text())
        ]
        tags = "-".join(".".join(sorted(set(column))) for column in zip(*found, strict=True))
        path = folder / f"{self._prefix(version)}-{tags}.whl"
        write_wheel(path, self.stamped(version), self.dist_info(version), timestamp)
        return path

    def _prefix(self, version: Version) -> str:
        return f"{names.module_of(self.name)}-{version}"
