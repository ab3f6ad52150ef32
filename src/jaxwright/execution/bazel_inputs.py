"""Fills `build/inputs`, through which Bazel sees bases, overlays and kernel sources."""

import collections
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxwright import cuda
from jaxwright.downloads import conda
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, signature_of, write_if_changed
from jaxwright.native.kernel_folder import CUDA, KernelFolder, Source
from jaxwright.planning.bases import Base
from jaxwright.planning.kernels import KernelPlan
from jaxwright.planning.plan import Layered, Plan, SetPlan

#: Each file by name: a link to a Path, or a string as its text.
Inputs = Iterator[tuple[str, Path | str]]

_ONE_SHARD_UP_TO = 500  # Files. Past that, the sixteen are worth the Python that each starts.


def write(context: Context, plan: Plan, one: SetPlan, base_paths: Mapping[Base, Path]) -> None:
    """Touch only what differs, so that Bazel redoes only what it must."""
    inputs: dict[str, Path | str] = {f"{b.project.stem}/base.whl": p for b, p in base_paths.items()}
    if one.headers:
        inputs.update(_kernels(context, one.kernels, one.headers.version.base_version))
    for recipe in one.layered:
        inputs.update(_overlay(recipe, plan.request.machine.name))
    # Plain strings: there may be 10,000 links, and pathlib would take longer than Bazel.
    folder, links = plan.facts.workspace.inputs, set()
    for parent in (path for path in folder.iterdir() if path.is_dir()):
        for entry in os.scandir(parent):
            wanted = inputs.get(name := f"{parent.name}/{entry.name}")
            if entry.is_symlink() and os.readlink(entry) == str(wanted):  # noqa: PTH115
                links.add(name)
            elif entry.is_symlink() or not isinstance(wanted, str):
                (folder / name).unlink()
    for name, content in inputs.items():
        if isinstance(content, str):
            write_if_changed(folder / name, content)
        elif name not in links:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).symlink_to(content)


def system_includes(
    context: Context, plan: KernelPlan, folder: KernelFolder, source: Source
) -> list[str]:
    is_wanted = source.platform == CUDA and folder.settings.nvidia_libraries
    return [f"{_nvidia(context, plan)}/include"] if is_wanted else []


def _nvidia(context: Context, plan: KernelPlan) -> Path:
    return conda.prefix_of(context, plan.toolchains["nvidia"]) / cuda.CONDA_FOLDER


def _overlay(recipe: Layered, machine: str) -> Inputs:
    """A large overlay is packed in shards, so that an edit packs only a part of it again."""
    files, shards = (*recipe.packages, *recipe.overlay), collections.defaultdict[str, Any](dict)
    for number, file in enumerate(files):
        name = short_digest(file.installed_path)  # It stays when other files come and go.
        shard = f"overlay{name[0] if len(files) > _ONE_SHARD_UP_TO else ''}"
        yield f"{recipe.base.project.stem}/{shard}.{name}", file.source
        shards[shard][f"{shard}.{name}"] = {
            "path": file.installed_path,
            "executable": file.executable,
            "in_layer": number < len(recipe.packages),
            # A file saved during a build is packed under the digest that it had before. If the
            # edit were undone, Bazel would reuse that wrong result but for this.
            "signature": signature_of(file.source),
        }
    for shard, listing in shards.items():
        job = json.dumps({"machine": machine, "files": listing})
        yield f"{recipe.base.project.stem}/{shard}.json", job


def _kernels(context: Context, plan: KernelPlan, oldest_jaxlib: str) -> Inputs:
    for platform in plan.destinations:
        prefix, described = f"{platform}_kernels", []
        for number, folder in enumerate(plan.folders):
            objects = {}
            for source in (source for source in folder.sources if source.platform == platform):
                job, names = short_digest(str(number), source.name), sorted(source.files)
                objects[f"{job}.o"] = source.name
                yield from ((f"{prefix}/{job}.{n}", source.files[f]) for n, f in enumerate(names))
                description = {
                    "source": source.name,
                    "files": names,
                    "include": list(folder.search),
                    "system_include": system_includes(context, plan, folder, source),
                    "defines": folder.settings.defines,
                    "options": folder.options_for(source),
                }
                yield f"{prefix}/{job}.{platform}.json", json.dumps(description)
                # Only a debug build reads this, so others share a cache wherever the folder lies.
                places = {"source": folder.path / source.name, "include": [*folder.search.values()]}
                yield f"{prefix}/{job}.places", json.dumps(places, default=os.path.realpath)
            targets = folder.settings.targets.items()
            named = {name: by[platform] for name, by in targets if platform in by}
            if objects:
                described.append({"name": folder.path.name, "objects": objects, "named": named})
        uses_nvidia = platform == CUDA and "nvidia" in plan.toolchains
        options, requires = _nvidia_libraries(context, plan) if uses_nvidia else ([], [])
        link = {"options": options, "requires": requires, "oldest_jaxlib": oldest_jaxlib}
        yield f"{prefix}/link.json", json.dumps({"folders": described, **link})


def _nvidia_libraries(context: Context, plan: KernelPlan) -> tuple[list[str], list[str]]:
    """Return linker options and requirements: we link stubs, and load pip's packages later."""
    names = {name for folder in plan.folders for name in folder.settings.nvidia_libraries}
    chosen = [cuda.LIBRARIES[name] for name in sorted(names)]
    options = [f"-L{_nvidia(context, plan)}/lib/stubs", *(f"-l{name}" for name, _ in chosen)]
    stubs = {p.name.removeprefix("lib"): p.version for p in plan.toolchains["nvidia"].packages}
    to_site_packages, requires = "/".join(".." for _ in plan.destinations[CUDA].split("/")), []
    for project in sorted({project for _, project in chosen if project}):
        package, folder = cuda.pip_package(project, plan.cuda_major)
        options.append(f"-Wl,-rpath,$ORIGIN/{to_site_packages}/{folder}")
        major, minor = stubs[f"{project}-dev"].split(".")[:2]  # No older than the headers.
        requires.append(f'{package}>={major}.{minor},<{int(major) + 1}; extra == "with-cuda"')
    return list(dict.fromkeys(options)), requires
