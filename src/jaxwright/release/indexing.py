"""The steps that `--index` adds to a release."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from jaxwright.jax_wheels.plan import JaxPlan
from jaxwright.pipeline.built import Built, BuiltWheel
from jaxwright.pipeline.plan import WheelKey
from jaxwright.release import stamp
from jaxwright.release.index import labels, recipes, records, store
from jaxwright.release.index.records import PAGES, ListedWheel, Release
from jaxwright.release.index.store import Index
from jaxwright.wheel.archive import fingerprint_of
from jaxwright.wheel.contents import Contents


def published_projects(folder: Path | None) -> frozenset[str]:
    return (
        frozenset(page.parent.name for page in (folder / PAGES).glob("*/index.html"))
        if folder
        else frozenset()
    )


def check_destination(plan: JaxPlan, folder: Path) -> None:
    """Refuse before the build whatever can be refused without the wheels."""
    store.check_folder(folder, plan.output_path)
    releases, one = records.read(folder), plan.sets[0]
    if one.version and one.bases:
        labels.check_order(releases, one.version, one.bases[0].version.public)


@dataclass(frozen=True)
class PendingRelease:
    """A release that the index can take, or has."""

    index: Index
    release: Release
    is_new: bool
    wheels: Mapping[WheelKey, BuiltWheel]

    @classmethod
    def of(
        cls, index: Index, plan: JaxPlan, built: Built, found: stamp.Wheels, scratch: Path
    ) -> "PendingRelease":
        """Label the wheels. One that is published already is taken from the index."""
        prints = {
            key: fingerprint_of(Contents.of(w.archive).stamped(Version(w.base_version.public)))
            for key, w in found.items()
        }
        chosen = {key: wheel.version for key, wheel in found.items()}
        if plan.suffix is None:
            label = labels.automatic(index.releases, prints.values(), stamp.label_of(found))
            chosen = {key: Version(f"{v.public}+{label}") for key, v in chosen.items()}
        first = next(iter(found))
        version, base_version = chosen[first], found[first].base_version.public
        if not found[first].provenance:  # Its only version is the one that was chosen.
            base_version = version.base_version + ".dev0" * version.is_devrelease
        labels.check_order(index.releases, version, base_version)

        wheels = stamp.stamp(plan, built, found, chosen, scratch, exact_pins=True)
        for key, wheel in wheels.items():
            wheels[key] = replace(
                wheel, output=index.published(wheel.output.path.name) or wheel.output
            )
        listed = tuple(ListedWheel.of(wheel.output, prints[key]) for key, wheel in wheels.items())
        release = Release(index.free_name(version), base_version, listed)
        labels.check_contents(index.releases, release)
        same_version = [other for other in index.releases if other.version == version]
        if set(listed) <= {wheel for other in same_version for wheel in other.wheels}:
            release = next(other for other in same_version if listed[0] in other.wheels)
        return cls(index, release, release not in index.releases, wheels)

    def warnings(self) -> Iterator[str]:
        """Yield each way in which an upgrade would not lead to this release."""
        releases = self.index.releases
        version, base = self.release.version, self.release.base_version
        newest = labels.newest_on(releases, base)
        if newest and newest > version:
            suffix = labels.suffix_above(releases, newest)
            yield (
                f"These contents are published as {version}, and upgrades take the later {newest}. "
                f"To publish them again above it, add --version_suffix={suffix}"
            )
        elif newest and self.is_new and newest != version:
            before = [release for release in releases if release.version == newest]
            if gained := sorted(self.release.projects.difference(*(r.projects for r in before))):
                yield (
                    f"This release adds {', '.join(gained)}. Give uv projects the new recipe, so "
                    "that they cannot take an official wheel instead."
                )
            if lost := labels.lacking(before, self.release):
                yield (
                    f"Unlike {newest}, this release has no wheel for {', '.join(lost)}. "
                    "Whoever needs one cannot upgrade to it."
                )
        elif not newest and version < Version(f"{base}+jwz"):
            yield (
                f"{version} sorts below the +jw label of a build that was made without --index. "
                "`pip install -U` would keep such a build; a suffix that starts with a number wins."
            )

    def recipes(self, url: str | None) -> list[recipes.Recipe]:
        releases = records.in_order({*self.index.releases, self.release})
        url = url or f"{self.index.folder.as_uri()}/{PAGES}/"
        return recipes.for_release(releases, self.release, url)
