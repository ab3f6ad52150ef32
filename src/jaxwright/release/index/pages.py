"""What installers read of an index: its pages (PEP 503, 658 and 714), and pins for pip."""

import html
from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from jaxwright.release.index.records import RELEASES, Release

CONSTRAINTS = "constraints.txt"


def of_releases(releases: Sequence[Release], other_projects: Iterable[str]) -> dict[str, str]:
    """Return the files of simple/, by path. `releases` are in order."""
    links: dict[str, dict[str, str]] = defaultdict(dict)
    for release in releases:
        folder = f"../../{RELEASES}/{quote(release.folder)}/"
        for wheel in release.wheels:
            text = link(
                folder, wheel.file, wheel.sha256, wheel.requires_python, wheel.metadata_sha256
            )
            links[wheel.project].setdefault(wheel.file, text)
    files = {f"{name}/index.html": page(name, found.values()) for name, found in links.items()}
    files["index.html"] = front_page({*links, *other_projects})
    newest = {constraints_name(release.base_version): release for release in releases}
    for name, latest in (newest | {CONSTRAINTS: releases[-1]}).items():
        files[name] = constraints([r for r in releases if r.version == latest.version])
    return files


def constraints_name(base_version: str) -> str:
    return f"constraints-{base_version}.txt"


def pins(parts: Sequence[Release]) -> dict[str, str]:
    """Return the version of each project in one release, and of the jax that goes with it."""
    found = {wheel.project: wheel.version for release in parts for wheel in release.wheels}
    return {"jax": parts[0].base_version, **found} if found.keys() - {"jax-cache"} else found


def constraints(parts: Sequence[Release]) -> str:
    return "".join(f"{name}=={version}\n" for name, version in sorted(pins(parts).items()))


def link(folder: str, file: str, sha256: str, python: str, metadata_sha256: str = "") -> str:
    attributes = {"href": f"{folder}{quote(file)}#sha256={sha256}", "data-requires-python": python}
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
