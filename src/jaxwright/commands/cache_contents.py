"""Tells what jaxwright made in the cache folder from all else there. Standard library only.

A name alone proves nothing, since the folder may be shared. An item is ours if it has one of our
names, and either a run of ours created the folder that it is in, or its own contents prove it.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxwright.bazel import placeholders, rcfile, servers
from jaxwright.bazel.workspace import ORIGIN_FILE
from jaxwright.downloads import conda_parts
from jaxwright.errors import JaxwrightError
from jaxwright.host.cache import BISECT, CCACHE, FAILED, FOLDERS, MARKER, SCRATCH
from jaxwright.host.files import load_document, sha256_of, short_digest

Proof = Callable[[Path], object]

_DIGEST, _TEMPORARY = "[0-9a-f]{12}", "[a-z0-9_]{8}"
# People keep folders of their own under these names, so there each item has to prove itself.
_COMMON_NAMES = ("projects", "sources")


def _is_document(path: Path) -> bool:
    return bool(load_document(path.read_bytes(), 1, path))


def _is_unpacked(path: Path) -> bool:
    """An empty marker is from a jaxwright that did not list the files in it."""
    markers = filter(Path.is_file, [path / "complete", *conda_parts.markers_in(path)])
    return any(marker.stat().st_size == 0 or _is_document(marker) for marker in markers)


def _is_lock(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == 0


def _has_lock(path: Path) -> bool:
    return _is_lock(path.with_suffix(".lock"))


def _holds_its_hash(path: Path) -> bool:
    """The folder's name ends with the start of the SHA-256 of the download in it."""
    files = (*path.glob("*.whl"), *path.glob("bazel"))
    return any(sha256_of(file).startswith(path.name.rpartition("-")[2]) for file in files)


def _configuration_of(output_base: Path) -> str:
    """Return the rc files that we wrote for the workspace of an output base."""
    root = servers.workspace_of(output_base)
    files = [root / rcfile.GENERATED, *root.glob("build/inputs/*.bazelrc")] if root else []
    return "".join(os.fsdecode(file.read_bytes()) for file in files if file.is_file())


def _is_our_output_base(path: Path) -> bool:
    is_configured = f"--output_user_root={path.parent}" in _configuration_of(path)
    return is_configured or any(path.glob("external/*jaxwright_request"))


def _serves_only_us(path: Path) -> bool:
    """Bazel's shared files are ours if every output base beside them is."""
    output_bases = list((path.parents[1] / "bazel").glob("[0-9a-f]" * 32))
    return bool(output_bases) and all(map(_is_our_output_base, output_bases))


def _is_receipt(path: Path) -> bool:
    return bool(re.fullmatch(rb"\d+( \d+){3}", path.read_bytes()))


def _by_name(path: Path) -> bool:
    """It has the word jaxwright in it."""
    return True


def _by_marker_alone(path: Path) -> bool:
    return False


#: Every name that we give, by kind, with what proves an item of that name to be ours.
KINDS: dict[str, dict[str, Proof]] = {
    "tools": {
        rf"tools/python3\.[0-9]+-{_DIGEST}": _is_unpacked,
        rf"tools/python3\.[0-9]+-{_DIGEST}\.lock": _is_lock,
    },
    "toolchains": {
        rf"toolchains/bazel-release-[\w.-]+-{_DIGEST}": _holds_its_hash,
        rf"toolchains/[\w.-]+-{_DIGEST}": _is_unpacked,
        rf"toolchains/[\w.-]+-{_DIGEST}\.lock": _is_lock,
        rf"toolchains/[\w.-]+-{_DIGEST}\.json": _is_document,
    },
    "bases": {"bases/[0-9a-f]{16}": _holds_its_hash},
    "Bazel's output": {
        "bazel/[0-9a-f]{32}": _is_our_output_base,
        f"workspaces/{_DIGEST}": lambda path: (path / ORIGIN_FILE).is_file(),
    },
    "Bazel's caches": {"bazel/(cache|install)|disk-cache/(ac|cas|gc|tmp)": _serves_only_us},
    "JAX clones": {f"sources/{_DIGEST}": _has_lock, rf"sources/{_DIGEST}\.lock": _is_lock},
    "projects' objects": {f"{CCACHE}/objects": _by_name},
    # Release 0.2.0 kept them.
    "projects' wheels": {f"projects/{_DIGEST}": _has_lock, rf"projects/{_DIGEST}\.lock": _is_lock},
    "packages for smoke": {"jaxwright-uv/.*": _by_name},
    "packages for bisect": {f"{BISECT}/(packages-{_DIGEST}|lock)": _by_name},
    "reports of bisect": {f"{BISECT}/records": _by_name},
    "wheels that failed a check": {f"{FAILED}/.*": _by_name},
    "scratch": {
        f"(tools/)?{SCRATCH}{_TEMPORARY}": _by_name,
        rf"toolchains/[\w.-]+-{_DIGEST}\.download": _has_lock,
        r"\w+/\.[\w.-]+\.[0-9a-f]{8}\.part": _by_marker_alone,  # A file that a kill cut short.
        f"checks/(tmp{_TEMPORARY}|bytecode-{_DIGEST})": _by_marker_alone,
    },
    "logs": {r"logs/jaxwright-[0-9a-f-]+\.log": _by_name},
    "notes and indexes": {
        f"jaxwright-ffi-headers/{_DIGEST}": _by_name,
        f"checked/{_DIGEST}": _is_receipt,
        f"installs/{_DIGEST}": _is_lock,
        rf"installs/{_DIGEST}\.json|locks/(jax|conda)-[\w.-]+\.json": _is_document,
        r"locks/[0-9]+\.[0-9][\w.-]*": lambda path: _is_document(path / "conda-bazel.json"),
        f"patched/{_DIGEST}": lambda path: short_digest(path.read_bytes()) == path.name,
        r"repodata/([0-9a-f]{8}\.[\w.-]+|shards-v[0-9]+)": _by_marker_alone,
        r"placeholders/\w+": placeholders.is_ours,
    },
}


def read(cache: Path) -> tuple[dict[Path, str], list[Path]]:
    """Return the kind of each item that is ours, and all the others."""
    ours, others = {}, []
    for path in _items(cache):
        if kind := _kind_of(path, cache):
            ours[path] = kind
        else:
            others.append(path)
    return ours, others


def _items(cache: Path) -> Iterator[Path]:
    for top in sorted(cache.iterdir()):
        # A linked folder is left alone: builds that we cannot see may share it.
        if top.name in FOLDERS and top.is_dir() and not top.is_symlink():
            yield from sorted(path for path in top.glob("*") if path.name != MARKER)
        else:
            yield top


def _kind_of(path: Path, cache: Path) -> str | None:
    name = path.relative_to(cache).as_posix()
    is_marked = (path.parent / MARKER).exists() and path.parent.name not in _COMMON_NAMES
    for kind, proofs in KINDS.items():
        for proof in (proof for pattern, proof in proofs.items() if re.fullmatch(pattern, name)):
            with contextlib.suppress(JaxwrightError, OSError, ValueError):
                if is_marked or proof(path):
                    return kind
    return None
