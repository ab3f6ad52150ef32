"""How to install a release from its index, in ways that cannot end at the official wheels."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from jaxwright.delivery.index import labels, pages
from jaxwright.delivery.index.records import PAGES, RELEASES, Release
from jaxwright.wheel.projects import Kind, Project

_INDEX_NAME = "our-jax"


@dataclass(frozen=True)
class Recipe:
    purpose: str
    language: str
    text: str


def for_release(releases: Sequence[Release], release: Release, url: str) -> list[Recipe]:
    """`releases` are all of the index's, in order, and `url` ends in /simple/."""
    is_newest = release.version == releases[-1].version
    name = pages.CONSTRAINTS if is_newest else pages.constraints_name(release.base_version)
    earlier = [other for other in releases if other.version < release.version]
    back = earlier[-1] if earlier else release
    back_url = f"{url.removesuffix(f'{PAGES}/')}{RELEASES}/{quote(back.folder)}/{pages.CONSTRAINTS}"
    purpose = f"Roll back to {back.version}" if earlier else "Roll back to this release later"
    pins = (f"{project}=={version}" for project, version in _one_cuda(back).items())
    upgrades = [f"--upgrade-package={pin}" for pin in pins]
    if labels.newest_on(releases, release.base_version) != release.version:
        name = f"../{RELEASES}/{quote(release.folder)}/{pages.CONSTRAINTS}"
    return [
        Recipe("Install or upgrade with pip", "sh", _pip(release, url, url + name)),
        Recipe(
            "In a uv project's pyproject.toml; `uv lock --upgrade` upgrades",
            "toml",
            _uv(release, url),
        ),
        Recipe(f"{purpose}, with pip", "sh", _pip(back, url, back_url)),
        Recipe("Or with uv", "sh", shlex.join(["uv", "sync", *upgrades])),
    ]


def _pip(release: Release, url: str, constraints: str) -> str:
    """No other index has these exact versions, so pip takes them or fails."""
    wanted = map(_with_extra, _one_cuda(release))
    return shlex.join(["pip", "install", "--extra-index-url", url, "-c", constraints, *wanted])


def _uv(release: Release, url: str) -> str:
    """uv looks for a source only in its index, and heeds sources only for direct dependencies."""
    listed, pins = {wheel.project for wheel in release.wheels}, _one_cuda(release)
    wanted = [_with_extra(name) if name in listed else f"{name}=={pins[name]}" for name in pins]
    sources = (f'{name} = {{ index = "{_INDEX_NAME}" }}' for name in pins if name in listed)
    return "\n".join(
        [
            *("[project]", f"dependencies = {json.dumps(wanted)}", ""),
            *("[tool.uv.sources]", *sources, ""),
            *("[[tool.uv.index]]", f'name = "{_INDEX_NAME}"', f"url = {json.dumps(url)}"),
            "explicit = true",
        ]
    )


def _one_cuda(release: Release) -> dict[str, str]:
    """Return the pins of one set, since a release may be for both CUDA 12 and 13."""
    pins = pages.pins([release])
    majors = {name: project.cuda_major for name in pins if (project := Project.named(name))}
    chosen = min(filter(None, majors.values()), default=None)
    return {name: pins[name] for name in sorted(pins) if majors.get(name) in (None, chosen)}


def _with_extra(name: str) -> str:
    project = Project.named(name)
    return f"{name}[with-cuda]" if project and project.kind is Kind.KERNELS else name
