"""What adding a release to an index folder and uploading it to a hosted index have in common."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, urlsplit

from packaging.version import Version

from jaxwright.downloads import index
from jaxwright.host.context import Context
from jaxwright.jax_wheels.plan import JaxPlan
from jaxwright.pipeline.built import BuiltWheel
from jaxwright.pipeline.plan import WheelKey
from jaxwright.release import stamp
from jaxwright.release.index import records
from jaxwright.release.index.recipes import Recipe
from jaxwright.release.index.records import ListedWheel, Release
from jaxwright.wheel.distributions import DISTRIBUTIONS, JAX


class PendingRelease(Protocol):
    """A labelled release that an index can take, or has."""

    @property
    def wheels(self) -> Mapping[WheelKey, BuiltWheel]: ...

    def warnings(self) -> Iterable[str]: ...

    def recipes(self) -> Sequence[Recipe]: ...

    def add(self, files: Mapping[str, Path]) -> str:
        """Put it into the index, and say how that went. `files` has it all, by name."""


def versions_for(found: stamp.Wheels, label: str | None) -> tuple[dict[WheelKey, Version], str]:
    """Return each wheel's version under `label`, and the version of JAX that they are built on."""
    chosen = {
        key: Version(f"{wheel.version.public}+{label}") if label else wheel.version
        for key, wheel in found.items()
    }
    first = next(iter(found))
    if found[first].provenance:
        return chosen, found[first].base_version.public
    # Its only version is the one that was chosen.
    return chosen, chosen[first].base_version + ".dev0" * chosen[first].is_devrelease


def base_version_of(plan: JaxPlan) -> str | None:
    return next((base.version.public for base in plan.sets[0].bases), None)


def served_at(
    context: Context, url: str, login: tuple[str, str] | None = None, retries: int = 3
) -> list[Release]:
    """Return the releases that an index lists. A mirror also lists JAX's own, with no label."""
    if login:
        parts = urlsplit(url)
        user = ":".join(quote(part, safe="") for part in login)
        url = parts._replace(netloc=f"{user}@{parts.netloc}").geturl()
    context = replace(context, environ={**context.environ, "PIP_RETRIES": str(retries)})
    names = [project.name for project in (JAX, *DISTRIBUTIONS)]
    by_version: dict[Version, list[index.IndexFile]] = {}
    for files in index.list_files(context, [*names, "jax-cache"], url, "--index_url").values():
        for file in (f for f in files if f.name.endswith(".whl")):
            if file.version.local or file.version.is_postrelease:
                by_version.setdefault(file.version, []).append(file)
    return records.in_order(
        Release(
            str(version),
            version.base_version if version.is_postrelease else version.public,
            tuple(ListedWheel(file.name, file.sha256, "", "", "") for file in files),
            yanked="" if any(file.is_yanked for file in files) else None,
        )
        for version, files in by_version.items()
    )
