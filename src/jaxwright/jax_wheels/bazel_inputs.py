"""Lays out a set's bases and overlays for our Bazel workspace."""

import collections
import json
from collections.abc import Mapping
from pathlib import Path

from jaxwright.bazel import starlark
from jaxwright.host.files import short_digest, signature_of
from jaxwright.jax_wheels.bases import Base
from jaxwright.jax_wheels.plan import Layered, SetPlan
from jaxwright.kernels.repository import Inputs
from jaxwright.kernels.targets import Files
from jaxwright.wheel.overlay import OverlayFile

_ONE_SHARD_UP_TO = 500  # Files. Past that, the sixteen are worth the Python that each starts.


def inputs_of(one: SetPlan, base_paths: Mapping[Base, Path]) -> Inputs:
    files: dict[str, Path | str] = {}
    overlays = {}
    for recipe in (recipe for recipe in one.layered if recipe.overlay or recipe.packages):
        stem, shards = recipe.base.project.stem, _shards(recipe)
        files.update(_overlay(recipe, shards, one.machine.name))
        overlays[stem] = [f"//overlays/{stem}:{shard}" for shard in shards]
    return Inputs(
        headers=base_paths.get(one.headers) if one.headers else None,
        bases={recipe.base.project.stem: base_paths[recipe.base] for recipe in one.layered},
        overlays=overlays,
        files=files,
    )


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
