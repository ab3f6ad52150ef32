"""Fills `build/inputs`, through which Bazel sees bases, overlays and kernel sources."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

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


def write(context: Context, plan: Plan, one: SetPlan, base_paths: Mapping[Base, Path]) -> None:
    """Touch only what differs, so that Bazel redoes only what it must."""
    inputs: dict[str, Path | str] = {f"{b.project.stem}/base.whl": p for b, p in base_paths.items()}
    if one.headers:
        inputs.update(_kernels(context, one.kernels, one.headers.version.base_version))
    for recipe in one.layered:
        inputs.update(_overlay(recipe, plan.request.machine.name))
    folder = plan.facts.workspace.inputs
    wanted = {folder / name: content for name, content in inputs.items()}
    for stale in set(folder.glob("*/*")) - wanted.keys():
        stale.unlink()
    for path, content in wanted.items():
        if isinstance(content, str):
            write_if_changed(path, content)
        elif not (path.is_symlink() and path.readlink() == content):
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            path.symlink_to(content)


def system_includes(
    context: Context, plan: KernelPlan, folder: KernelFolder, source: Source
) -> list[str]:
    is_wanted = source.platform == CUDA and folder.settings.nvidia_libraries
    return [f"{_nvidia(context, plan)}/include"] if is_wanted else []


def _nvidia(context: Context, plan: KernelPlan) -> Path:
    return conda.prefix_of(context, plan.toolchains["nvidia"]) / cuda.CONDA_FOLDER


def _overlay(recipe: Layered, machine: str) -> Inputs:
    listing, stem = {}, recipe.base.project.stem
    for number, file in enumerate((*recipe.packages, *recipe.overlay)):
        yield f"{stem}/overlay{number}", file.source
        listing[f"overlay{number}"] = {
            "path": file.installed_path,
            "executable": file.executable,
            "in_layer": number < len(recipe.packages),
            # A file saved during a build is packed under the digest that it had before. If the
            # edit were undone, Bazel would reuse that wrong result but for this.
            "signature": signature_of(file.source),
        }
    if listing:
        yield f"{stem}/overlay.json", json.dumps({"machine": machine, "files": listing})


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
