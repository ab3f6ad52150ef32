"""Uploads a release to a hosted index, from a runner that keeps nothing.

The index's own listing numbers the release. Its label holds a fingerprint of the contents, so a
second run knows its own unfinished upload from another runner's.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from packaging.version import Version

from jaxwright.downloads import uv
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.jax_wheels.plan import JaxPlan
from jaxwright.pipeline.built import Built, BuiltWheel
from jaxwright.pipeline.plan import WheelKey
from jaxwright.release import publishing, stamp
from jaxwright.release.index import labels, recipes
from jaxwright.release.index.records import ListedWheel, Release

_CREDENTIALS = "Give the credentials in UV_PUBLISH_TOKEN, or UV_PUBLISH_USERNAME and _PASSWORD."


@frozen
class HostedIndex:
    context: Context
    upload_url: str
    index_url: str

    def releases(self) -> list[Release]:
        """pip's credentials apply. Those of the upload go only to the server that they are for."""
        is_one_server = urlsplit(self.upload_url)[:2] == urlsplit(self.index_url)[:2]
        return publishing.served_at(
            self.context, self.index_url, self._login if is_one_server else None
        )

    def upload(self, wheel: Path) -> None:
        variables = {
            n: v for n, v in self.context.environ.items() if not n.startswith("UV_PUBLISH_")
        }
        if login := self._login:
            variables |= dict(
                zip(("UV_PUBLISH_USERNAME", "UV_PUBLISH_PASSWORD"), login, strict=True)
            )
        context = replace(self.context, environ=variables)
        with context.console.step(f"Uploading {wheel.name}"), context.scratch() as scratch:
            (link := scratch / wheel.name).symlink_to(wheel)  # uv reads its argument as a pattern.
            result = uv.run(
                context, "publish", f"--publish-url={self.upload_url}", link.name, cwd=scratch
            )
            if result.status:
                hint = "Run the same command again to finish the upload."
                is_refused = any(word in result.output for word in ("401", "403", "credentials"))
                raise JaxwrightError(
                    f"{wheel.name} could not be uploaded:\n{result.last_lines(4)}",
                    f"{_CREDENTIALS} {hint}" if is_refused else hint,
                )

    @property
    def _login(self) -> tuple[str, str] | None:
        """Read the variables of uv, or else those of twine."""
        get = self.context.environ.get
        if token := get("UV_PUBLISH_TOKEN"):
            return "__token__", token
        for prefix in ("UV_PUBLISH", "TWINE"):
            if password := get(f"{prefix}_PASSWORD"):
                return get(f"{prefix}_USERNAME") or "__token__", password
        return None


@frozen
class Upload:
    """A `PendingRelease`."""

    index: HostedIndex
    earlier: Sequence[Release]
    release: Release
    is_numbered: bool
    wheels: Mapping[WheelKey, BuiltWheel]

    @classmethod
    def of(cls, index: HostedIndex, plan: JaxPlan, built: Built, scratch: Path) -> "Upload":
        releases, found = index.releases(), stamp.read(built)
        label = _label(releases, stamp.label_of(found)) if plan.suffix is None else None
        chosen, base_version = publishing.versions_for(found, label)
        version = next(iter(chosen.values()))
        labels.refuse_yanked([release for release in releases if release.version == version])
        labels.check_order(releases, version, base_version)
        wheels = stamp.stamp(plan, built, found, chosen, scratch)
        listed = tuple(ListedWheel.of(wheel.output, "") for wheel in wheels.values())
        release = Release(str(version), base_version, listed, plan.left_out)
        upload = cls(index, releases, release, label is not None, wheels)
        upload._check(releases)
        return upload

    def warnings(self) -> Iterator[str]:
        is_new = bool(self._missing(self.earlier))
        return labels.warnings(self.earlier, self.release, is_new, can_yank=False)

    def recipes(self) -> Sequence[recipes.Recipe]:
        return recipes.pinned(self.release, self.index.index_url)

    def add(self, files: Mapping[str, Path]) -> str:
        """jax goes last. It requires the others exactly, so until then no upgrade takes a part."""
        version, url = self.release.version, self.index.index_url
        self._check(releases := self.index.releases())
        if not (missing := self._missing(releases)):
            return f"{url} has these contents as {version}. Nothing was uploaded."
        *first, last = sorted(missing, key=lambda w: (w.project == "jax", "pjrt" not in w.project))
        for wheel in first:
            self.index.upload(files[wheel.file])
        if first:
            self._check(self.index.releases())
        self.index.upload(files[last.file])
        if rival := self._rival(self.index.releases()):
            raise _taken(rival, version)
        return f"Uploaded {version} to {url}."

    def _missing(self, releases: Sequence[Release]) -> list[ListedWheel]:
        held = {wheel.file for release in releases for wheel in release.wheels}
        return [wheel for wheel in self.release.wheels if wheel.file not in held]

    def _rival(self, releases: Sequence[Release]) -> Version | None:
        return _rival(releases, self.release.version) if self.is_numbered else None

    def _check(self, releases: Sequence[Release]) -> None:
        if rival := self._rival(releases):
            raise _taken(rival, self.release.version)
        held = {wheel.file: wheel.sha256 for release in releases for wheel in release.wheels}
        # A numbered release's name vouches for its contents, whatever dates its files have.
        for wheel in () if self.is_numbered else self.release.wheels:
            if held.get(wheel.file, wheel.sha256) != wheel.sha256:
                raise UsageError(
                    f"{wheel.file} is published already, and is not known to have these contents.",
                    "Choose a higher --version_suffix, or give none and the release is numbered.",
                )


def _label(releases: Sequence[Release], fingerprint: str) -> str:
    """Return the label that these contents have, whole or in part, or else the next one."""
    same = [r for r in releases if (r.version.local or "").endswith(f".{fingerprint}")]
    labels.refuse_yanked(same)
    for release in (release for release in reversed(same) if release.yanked is None):
        if not _rival(releases, release.version):
            return str(release.version.local)
    return f"{labels.next_number(releases)}.{fingerprint}"


def _rival(releases: Sequence[Release], ours: Version) -> Version | None:
    """Return another release that has the same number."""
    number = str(ours.local).partition(".")[0]
    others = (release.version for release in releases if release.version != ours)
    return next((v for v in others if str(v.local).partition(".")[0] == number), None)


def _taken(rival: Version, ours: Version) -> JaxwrightError:
    return JaxwrightError(
        f"Another runner has taken the number of {ours}, and published {rival}.",
        "Run the command again, and this release gets the next number.",
    )
