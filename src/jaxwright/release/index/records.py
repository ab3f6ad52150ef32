"""What an index records of each release. Its pages are made from these records alone."""

import hashlib
import re
import time
from collections.abc import Iterable
from dataclasses import asdict, field, replace
from functools import cached_property
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import HashedFile, dump_document, load_document
from jaxwright.pipeline.publish import INDEX_MARKER
from jaxwright.wheel.info import WheelInfo

#: Version 2 added the upload times, the official wheels of a set, and what is yanked.
SCHEMA = 2
RECORD = "release.json"
PAGES, RELEASES = "simple", "releases"


@frozen
class ListedWheel:
    file: str
    sha256: str
    requires_python: str
    metadata_sha256: str
    fingerprint: str  # Of what it holds, whatever its label and dates.

    @classmethod
    def of(cls, file: HashedFile, fingerprint: str) -> "ListedWheel":
        wheel = WheelInfo.of(file.path)
        metadata = hashlib.sha256(wheel.archive.required_info("METADATA").read()).hexdigest()
        return cls(file.path.name, file.sha256, wheel.requires_python, metadata, fingerprint)

    @property
    def project(self) -> str:
        return self.file.partition("-")[0].replace("_", "-")

    @property
    def version(self) -> str:
        return self.file.split("-")[1]


@frozen
class Release:
    folder: str  # In releases/. It is named after the version.
    base_version: str  # The version of JAX that it is built on.
    wheels: tuple[ListedWheel, ...]
    official: tuple[str, ...] = ()  # The projects whose official wheels complete its sets.
    uploaded: str = field(default="", compare=False)  # In UTC, as ISO 8601.
    yanked: str | None = field(default=None, compare=False)  # Why, if it is withdrawn.

    @cached_property
    def version(self) -> Version:
        return Version(self.wheels[0].version)

    @property
    def projects(self) -> set[str]:
        return {wheel.project for wheel in self.wheels}

    def dumps(self) -> str:
        wheels = [asdict(wheel) for wheel in self.wheels]
        fields = {"base_version": self.base_version, "uploaded": self.uploaded}
        return dump_document(SCHEMA, {**fields, "wheels": wheels, "official": self.official})


def timestamp(seconds: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def dump_marker(releases: Iterable[Release]) -> str:
    """A release's own folder never changes, so what is yanked stands at the top of the index."""
    yanked = {str(r.version): r.yanked for r in releases if r.yanked is not None}
    return dump_document(SCHEMA, {"yanked": yanked})


def in_service(releases: Iterable[Release]) -> list[Release]:
    return [release for release in releases if release.yanked is None]


def read(index: Path) -> list[Release]:
    """Return the releases, lowest version first."""
    if not (marker := index / INDEX_MARKER).exists():
        return []
    path, releases = marker, []
    try:
        yanked = dict(load_document(marker.read_bytes(), SCHEMA, marker).get("yanked", {}))
        for path in index.glob(f"{RELEASES}/*/{RECORD}"):
            release = _release(path)
            releases.append(replace(release, yanked=yanked.get(str(release.version))))
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is damaged ({error}), so we cannot tell what is published.",
            "Restore it from a copy of the index.",
        ) from None
    return in_order(releases)


def in_order(releases: Iterable[Release]) -> list[Release]:
    return sorted(releases, key=lambda release: (release.version, release.folder))


def _release(path: Path) -> Release:
    document = load_document(path.read_bytes(), SCHEMA, path)
    wheels = tuple(ListedWheel(**fields) for fields in document["wheels"])
    if not (wheels and all(re.fullmatch(r"[\w.+!-]+", wheel.file) for wheel in wheels)):
        raise ValueError("it does not list wheels by name")
    parse_wheel_filename(wheels[0].file)
    return Release(
        path.parent.name,
        str(Version(document["base_version"])),
        wheels,
        tuple(document.get("official", ())),
        document.get("uploaded") or timestamp(path.stat().st_mtime),
    )
