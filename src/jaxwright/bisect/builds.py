"""What a trial runs on: a release, perhaps with some part of it changed."""

import datetime
from collections.abc import Mapping
from dataclasses import replace

from packaging.version import Version

from jaxwright.downloads.index import IndexFile
from jaxwright.frozen import frozen


def is_native(package: str) -> bool:
    """Whether it is jaxlib or one of the plugins, which are released and swapped together."""
    return package == "jaxlib" or package.startswith("jax-cuda")


@frozen
class Release:
    version: Version
    jaxlib: Version  # A few releases use the jaxlib of the release before.
    date: datetime.datetime | None = None  # None if the index gives no upload times.


@frozen
class Build:
    release: Release
    swaps: tuple[tuple[str, str], ...] = ()  # Other versions of packages, by name.
    #: The swapped jaxlib reports the release's own version, because jax would refuse it otherwise.
    is_disguised: bool = False
    nightly: tuple[IndexFile, ...] = ()  # These wheels replace the release's.
    commit: str = ""  # The `jax` package comes from this commit of --jax_source.
    settings: tuple[tuple[str, str], ...] = ()  # Environment variables.
    is_users: bool = False  # It is the active environment, in which nothing is installed.

    def swapping(self, versions: Mapping[str, str]) -> "Build":
        return replace(self, swaps=tuple(sorted({**dict(self.swaps), **versions}.items())))

    def setting(self, variables: Mapping[str, str]) -> "Build":
        return replace(self, settings=tuple(sorted(variables.items())))

    def __str__(self) -> str:
        """No two builds of one search have the same name."""
        if self.is_users:
            return "your environment"
        if self.commit:
            return f"commit {self.commit[:12]}"
        name = str(self.nightly[0].version if self.nightly else self.release.version)
        changes = [f"{package} {version}" for package, version in self.swaps]
        changes += [f"{variable}={value}" for variable, value in self.settings]
        return f"{name} with {', '.join(changes)}" if changes else name
