"""Adds a release to an index folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxwright.downloads.failures import UnreachableError
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.jax_wheels.plan import JaxPlan
from jaxwright.pipeline.built import Built, BuiltWheel
from jaxwright.pipeline.plan import WheelKey
from jaxwright.release import publishing, stamp
from jaxwright.release.index import labels, recipes, records
from jaxwright.release.index.records import PAGES, ListedWheel, Release
from jaxwright.release.index.store import Index
from jaxwright.wheel.archive import fingerprint_of
from jaxwright.wheel.contents import Contents


def check_is_whole(context: Context, folder: Path, url: str) -> None:
    """A runner that has lost the folder would give out numbers that users have already."""
    try:
        served = publishing.served_at(context, url, retries=0)
    except UnreachableError:
        return
    except JaxwrightError as error:
        context.console.warn(f"The index folder was not compared with {url}. {error.message}")
        return
    # Read afterwards, since another job may add a release to both meanwhile.
    held = {wheel.version for release in records.read(folder) for wheel in release.wheels}
    if lost := [str(r.version) for r in served if r.version not in map(Version, held)]:
        raise UsageError(
            f"{url} lists {', '.join(lost)}, which the index folder {folder} lacks. A release from "
            "this folder could sort below those.",
            "Restore the whole folder from the server. Or use --upload_url, which needs no folder.",
        )


@frozen
class Addition:
    """A `PendingRelease`."""

    context: Context
    index: Index
    url: str
    release: Release
    is_new: bool
    wheels: Mapping[WheelKey, BuiltWheel]

    @classmethod
    def of(
        cls,
        context: Context,
        index: Index,
        url: str | None,
        plan: JaxPlan,
        built: Built,
        scratch: Path,
    ) -> "Addition":
        """Label the wheels. One that is published already is taken from the index."""
        found = stamp.read(built)
        prints = {
            key: fingerprint_of(Contents.of(w.archive).stamped(Version(w.base_version.public)))
            for key, w in found.items()
        }
        contents = set(prints.values())
        labels.refuse_yanked(
            [r for r in index.releases if {w.fingerprint for w in r.wheels} == contents]
        )
        label = None
        if plan.suffix is None:
            label = labels.automatic(index.releases, contents, stamp.label_of(found))
        chosen, base_version = publishing.versions_for(found, label)
        version = next(iter(chosen.values()))
        labels.refuse_yanked([release for release in index.releases if release.version == version])
        labels.check_order(index.releases, version, base_version)

        wheels = stamp.stamp(plan, built, found, chosen, scratch)
        for key, wheel in wheels.items():
            wheels[key] = replace(
                wheel, output=index.published(wheel.output.path.name) or wheel.output
            )
        listed = tuple(ListedWheel.of(wheel.output, prints[key]) for key, wheel in wheels.items())
        release = Release(index.free_name(version), base_version, listed, plan.left_out)
        labels.check_contents(index.releases, release)
        same_version = [other for other in index.releases if other.version == version]
        if set(listed) <= {wheel for other in same_version for wheel in other.wheels}:
            release = next(other for other in same_version if listed[0] in other.wheels)
        url = url or f"{index.folder.as_uri()}/{PAGES}/"
        return cls(context, index, url, release, release not in index.releases, wheels)

    def warnings(self) -> Iterator[str]:
        return labels.warnings(self.index.releases, self.release, self.is_new)

    def recipes(self) -> Sequence[recipes.Recipe]:
        releases = records.in_order({*self.index.releases, self.release})
        return recipes.for_release(releases, self.release, self.url)

    def add(self, files: Mapping[str, Path]) -> str:
        version, folder = self.release.version, self.index.folder
        if not self.is_new:
            return f"The index in {folder} has these contents as {version}. Nothing was added."
        with self.context.console.step("Adding the release to the index"):
            self.index.add(replace(self.release, uploaded=records.timestamp()), files)
        return f"Added {version} to the index in {folder}."
