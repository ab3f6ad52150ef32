"""Fills a request's repository, through which Bazel sees bases, overlays and kernels."""

import collections
import json
import os
from collections.abc import Mapping
from pathlib import Path

from jaxwright.bazel import starlark
from jaxwright.host.files import short_digest, signature_of, write_if_changed
from jaxwright.jax_wheels.bases import Base
from jaxwright.jax_wheels.plan import Layered, Plan, SetPlan
from jaxwright.kernels import targets as kernel_targets
from jaxwright.kernels.targets import Files
from jaxwright.wheel.overlay import OverlayFile

_ONE_SHARD_UP_TO = 500  # Files. Past that, the sixteen are worth the Python that each starts.
# Always there: Bazel lists the top of the repository only when it sets it up.
_FOLDERS = ("bases", "kernels", "overlays")


def write(
    folder: Path, plan: Plan, one: SetPlan, base_paths: Mapping[Base, Path], packages: Path | None
) -> None:
    bases = {recipe.base.project.stem: base_paths[recipe.base] for recipe in one.layered}
    files: dict[str, Path | str] = {f"bases/{stem}.whl": path for stem, path in bases.items()}
    headers, kernels, overlays = None, [], {}
    if one.headers and one.headers in base_paths:
        files[headers := "bases/headers.whl"] = base_paths[one.headers]
        if "jaxlib" in bases:  # Bazel hashes each link by itself.
            del files[headers]
            headers = "bases/jaxlib.whl"
        files.update(kernel_targets.files(one.kernels, packages))
        kernels = kernel_targets.labels(one.kernels)
    for recipe in (recipe for recipe in one.layered if recipe.overlay or recipe.packages):
        stem, shards = recipe.base.project.stem, _shards(recipe)
        files.update(_overlay(recipe, shards, plan.request.machine.name))
        overlays[stem] = [f"//overlays/{stem}:{shard}" for shard in shards]
    request = starlark.call(
        "request",
        name="request",
        bases={stem: f"bases/{stem}.whl" for stem in bases},
        headers=headers,
        kernels=kernels,
        overlays=overlays,
    )
    _fill(folder, request, files)


def write_headers_only(folder: Path, jaxlib: Path) -> None:
    """For a project that has its own targets."""
    request = starlark.call("request", name="request", headers="bases/headers.whl")
    _fill(folder, request, {"bases/headers.whl": jaxlib})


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


def _shards(recipe: Layered) -> dict[str, dict[str, OverlayFile]]:
    """A large overlay is packed in shards, so that an edit packs only a part of it again."""
    files = (*recipe.packages, *recipe.overlay)
    shards = collections.defaultdict[str, dict[str, OverlayFile]](dict)
    for file in files:
        # A file stays in its shard when others come and go.
        end = f"_{short_digest(file.installed_path)[0]}" if len(files) > _ONE_SHARD_UP_TO else ""
        shards[f"overlay{end}"][starlark.file_name(file.installed_path)] = file
    return dict(sorted(shards.items()))


def _overlay(
    recipe: Layered, shards: Mapping[str, Mapping[str, OverlayFile]], machine: str
) -> Files:
    package, targets = f"overlays/{recipe.base.project.stem}", []
    in_layer = {file.installed_path for file in recipe.packages}
    for shard, files in shards.items():
        yield from ((f"{package}/{name}", file.source) for name, file in files.items())
        listing = {
            name: {
                "path": file.installed_path,
                "executable": file.executable,
                "in_layer": file.installed_path in in_layer,
                # A file saved during a build is packed under the digest that it had before. If
                # the edit were undone, Bazel would reuse that wrong result but for this.
                "signature": signature_of(file.source),
            }
            for name, file in files.items()
        }
        yield f"{package}/{shard}.json", json.dumps({"machine": machine, "files": listing})
        targets.append(
            starlark.call("wheel_overlay", name=shard, srcs=[*files], listing=f"{shard}.json")
        )
    yield f"{package}/BUILD.bazel", starlark.build_file({"wheel_overlay": "wheel.bzl"}, targets)
