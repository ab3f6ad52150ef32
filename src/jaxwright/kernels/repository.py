"""Fills a request's repository, through which Bazel sees bases, overlays and kernels."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path

from jaxwright.bazel import starlark
from jaxwright.frozen import frozen
from jaxwright.host.files import write_if_changed

# Always there: Bazel lists the top of the repository only when it sets it up.
_FOLDERS = ("bases", "kernels", "overlays")


@frozen
class Inputs:
    headers: Path | None = None  # The jaxlib whose FFI headers the kernels are compiled with.
    bases: Mapping[str, Path] = field(default_factory=dict)  # By the stem of their wheel.
    overlays: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Labels, by that stem.
    files: Mapping[str, Path | str] = field(default_factory=dict)  # A link's target, or a text.


def write(folder: Path, inputs: Inputs, kernels: Sequence[str] = ()) -> None:
    """`kernels` are the labels of the kernel libraries."""
    bases = {stem: f"bases/{stem}.whl" for stem in inputs.bases}
    files = {**inputs.files, **{bases[stem]: path for stem, path in inputs.bases.items()}}
    headers = None
    if inputs.headers:
        headers = bases.get("jaxlib", "bases/headers.whl")  # Bazel hashes each link by itself.
        files.setdefault(headers, inputs.headers)
    request = starlark.call(
        "request",
        name="request",
        bases=bases,
        headers=headers,
        kernels=kernels,
        overlays=inputs.overlays,
    )
    _fill(folder, request, files)


def _fill(folder: Path, request: str, files: Mapping[str, Path | str]) -> None:
    """Touch only what differs, so that Bazel redoes only what it must."""
    links = set()

    # Plain strings: there may be 10,000 links, and pathlib would take longer than Bazel.
    def tidy(parent: str) -> None:
        for entry in list(os.scandir(folder / parent)):
            wanted = files.get(name := f"{parent}/{entry.name}")
            if entry.is_dir(follow_symlinks=False):
                tidy(name)
                if not os.listdir(entry):  # noqa: PTH208
                    os.rmdir(entry)  # noqa: PTH106
            elif entry.is_symlink() and os.readlink(entry) == str(wanted):  # noqa: PTH115
                links.add(name)
            elif entry.is_symlink() or not isinstance(wanted, str):
                (folder / name).unlink()

    for name in _FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
        tidy(name)
    for name, content in files.items():
        if isinstance(content, str):
            write_if_changed(folder / name, content)
        elif name not in links:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(content)
    build = starlark.build_file({"request": "request.bzl"}, [request])
    write_if_changed(folder / "BUILD.bazel", build)
