"""How to install a release from its index, in ways that cannot end at the official wheels."""

import json
import shlex
from collections.abc import Sequence
from urllib.parse import quote

from jaxwright.frozen import frozen
from jaxwright.release.index import labels, pages
from jaxwright.release.index.records import PAGES, RELEASES, Release, in_service
from jaxwright.wheel.distributions import JAX, Distribution, Kind

_INDEX_NAME = "our-jax"
_IN_UV = "In a uv project's pyproject.toml"


@frozen
class Recipe:
    purpose: str
    language: str
    text: str


def for_release(releases: Sequence[Release], release: Release, url: str) -> list[Recipe]:
    """`releases` are all of an index folder's, in order, and `url` ends in /simple/."""
    releases = in_service(releases)
    uv = Recipe(f"{_IN_UV}; `uv lock --upgrade` upgrades", "toml", _uv(release, url))
    if release.version == releases[-1].version:
        constraints = url + pages.CONSTRAINTS
    else:
        is_newest = release.version == labels.newest_on(releases, release.base_version)
        constraints = url + pages.constraints_name(release.base_version)
        constraints = constraints if is_newest else _own_constraints(release, url)
        purpose = f"{_IN_UV}, pinned because {releases[-1].version} outranks it"
        uv = Recipe(purpose, "toml", _uv(release, url, exact=True))
    earlier = [other for other in releases if other.version < release.version]
    back = earlier[-1] if earlier else release
    purpose = f"Roll back to {back.version}" if earlier else "Roll back to this release later"
    return [
        Recipe("Install or upgrade with pip", "sh", _pip(release, url, constraints)),
        uv,
        Recipe(f"{purpose}, with pip", "sh", _pip(back, url, _own_constraints(back, url))),
        _uv_back(release, back, url),
    ]


def pinned(release: Release, url: str) -> list[Recipe]:
    """For a hosted index, which has no constraints file."""
    wanted = [
        f"{_with_extra(name, release)}{'==' if name in release.projects else '==='}{version}"
        for name, version in _one_cuda(release).items()
    ]
    pip = shlex.join(["pip", "install", "--extra-index-url", url, *wanted])
    return [
        Recipe("Install with pip", "sh", pip),
        Recipe(_IN_UV, "toml", _uv(release, url, exact=True)),
    ]


def _own_constraints(release: Release, url: str) -> str:
    return f"{url.removesuffix(f'{PAGES}/')}{RELEASES}/{quote(release.folder)}/{pages.CONSTRAINTS}"


def _pip(release: Release, url: str, constraints: str) -> str:
    """No other index has these exact versions, so pip takes them or fails."""
    wanted = (_with_extra(name, release) for name in _one_cuda(release))
    return shlex.join(["pip", "install", "--extra-index-url", url, "-c", constraints, *wanted])


def _uv(release: Release, url: str, *, exact: bool = False) -> str:
    """uv looks for a source only in its index, and heeds sources only for direct dependencies."""
    pins = _one_cuda(release)
    ours = [name for name in pins if name in release.projects]
    wanted = [
        _with_extra(name, release) + (f"=={version}" if exact or name not in ours else "")
        for name, version in pins.items()
    ]
    lines = ["[project]", f"dependencies = {json.dumps(wanted)}", "", "[tool.uv.sources]"]
    lines += [f'{name} = {{ index = "{_INDEX_NAME}" }}' for name in ours]
    lines += ["", "[[tool.uv.index]]", f'name = "{_INDEX_NAME}"', f"url = {json.dumps(url)}"]
    # uv asks an index that is not explicit first, so it sees a jax that a later release adds.
    return "\n".join([*lines, "explicit = true"] if exact or ours == list(pins) else lines)


def _uv_back(release: Release, back: Release, url: str) -> Recipe:
    if back.projects != release.projects or JAX.name not in back.projects:
        # The project's own table would rule it out.
        return Recipe("Or with uv, in pyproject.toml", "toml", _uv(back, url, exact=True))
    upgrades = (f"--upgrade-package={name}=={version}" for name, version in _one_cuda(back).items())
    return Recipe("Or with uv", "sh", shlex.join(["uv", "sync", *upgrades]))


def _one_cuda(release: Release) -> dict[str, str]:
    """Return the pins of one set, since a release may be for both CUDA 12 and 13."""
    pins = pages.pins([release])
    majors = {name: project.cuda_major for name in pins if (project := Distribution.named(name))}
    chosen = min(filter(None, majors.values()), default=None)
    return {name: pins[name] for name in sorted(pins) if majors.get(name) in (None, chosen)}


def _with_extra(name: str, release: Release) -> str:
    """An official CUDA plugin comes in through an extra of jax, which knows its version."""
    official = (p for p in map(Distribution.named, sorted(release.official)) if p)
    majors = [project.cuda_major for project in official if project.kind is Kind.KERNELS]
    if name == JAX.name and majors:
        return f"jax[cuda{majors[0]}]"
    project = Distribution.named(name)
    return f"{name}[with-cuda]" if project and project.kind is Kind.KERNELS else name
