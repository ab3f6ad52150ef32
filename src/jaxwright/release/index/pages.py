"""What installers read of an index: its pages (PEP 503, 592, 658 and 714), and pins for pip."""

import html
from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from jaxwright.release.index.records import RELEASES, Release, in_service
from jaxwright.wheel.distributions import Distribution

CONSTRAINTS = "constraints.txt"


def of_releases(releases: Sequence[Release], other_projects: Iterable[str]) -> dict[str, str]:
    """Return the files of simple/, by path. `releases` are in order."""
    links: dict[str, dict[str, str]] = defaultdict(dict)
    for release in releases:
        folder = f"../../{RELEASES}/{quote(release.folder)}/"
        for wheel in release.wheels:
            about = wheel.sha256, wheel.requires_python, wheel.metadata_sha256
            text = link(folder, wheel.file, *about, release.uploaded, release.yanked)
            links[wheel.project].setdefault(wheel.file, text)
    files = {f"{name}/index.html": page(name, found.values()) for name, found in links.items()}
    files["index.html"] = front_page({*links, *other_projects})
    for base_version in {release.base_version for release in releases}:
        on_it = [release for release in releases if release.base_version == base_version]
        files[constraints_name(base_version)] = _constraints_of_newest(on_it)
    files[CONSTRAINTS] = _constraints_of_newest(releases)
    return files


def _constraints_of_newest(releases: Sequence[Release]) -> str:
    """If every release is yanked, only the official wheels are left to fall back on."""
    if good := in_service(releases):
        return constraints(
            [release for release in good if release.version == good[-1].version], releases
        )
    names = sorted({"jax", *(name for r in releases for name in r.projects)} - {"jax-cache"})
    return "".join(f"{name}==={releases[-1].base_version}\n" for name in names)


def constraints_name(base_version: str) -> str:
    return f"constraints-{base_version}.txt"


def pins(parts: Sequence[Release]) -> dict[str, str]:
    """Return the version of each project in one release, and of the jax that goes with it."""
    found = {wheel.project: wheel.version for release in parts for wheel in release.wheels}
    return {"jax": parts[0].base_version, **found} if found.keys() - {"jax-cache"} else found


def constraints(parts: Sequence[Release], others: Iterable[Release] = ()) -> str:
    """An official wheel is pinned with ===, because == would match our labels on its version."""
    ours = {name for release in parts for name in release.projects}
    official = {name for release in parts for name in release.official} | pins(parts).keys()
    official |= {
        name for release in others for name in release.projects if Distribution.named(name)
    }
    lines = {name: f"{name}==={parts[0].base_version}" for name in official}
    lines |= {name: f"{name}=={version}" for name, version in pins(parts).items() if name in ours}
    return "".join(f"{lines[name]}\n" for name in sorted(lines))


def link(
    folder: str,
    file: str,
    sha256: str,
    python: str,
    metadata_sha256: str = "",
    uploaded: str = "",
    yanked: str | None = None,
) -> str:
    attributes = {"href": f"{folder}{quote(file)}#sha256={sha256}", "data-requires-python": python}
    attributes["data-upload-time"] = uploaded
    if yanked is not None:
        attributes["data-yanked"] = yanked or "withdrawn"
    if metadata_sha256:  # Older installers know only the second name.
        for name in ("data-core-metadata", "data-dist-info-metadata"):
            attributes[name] = f"sha256={metadata_sha256}"
    text = "".join(f' {name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<a{text}>{html.escape(file)}</a>"


def front_page(projects: Iterable[str]) -> str:
    links = (f'<a href="{quote(name)}/">{html.escape(name)}</a>' for name in sorted(projects))
    return page("Projects", links)


def page(title: str, links: Iterable[str]) -> str:
    head = f'<meta name="pypi:repository-version" content="1.0"><title>{title}</title>'
    body = "".join(f"{link}<br>\n" for link in links)
    return f"<!DOCTYPE html>\n<html>\n<head>{head}</head>\n<body>\n{body}</body>\n</html>\n"
