"""Makes a Bazel package of each kernel folder: links to its files, and a `kernel_library`."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jaxwright.bazel import starlark
from jaxwright.frozen import frozen
from jaxwright.kernels import libraries as kernel_libraries
from jaxwright.kernels.compile_plan import KernelPlan
from jaxwright.kernels.folder import CPU, CUDA, KernelFolder
from jaxwright.kernels.option_files import OptionFiles

#: Each file of a repository by name: a link to a Path, or a string as its text.
Files = Iterator[tuple[str, Path | str]]

_LOADS = {"kernel_library": "defs.bzl"}
# No folder's package has such names.
_LINK_OPTIONS, _LIBRARIES, _CONDA = (
    "kernels/link-options",
    "kernels/own-libraries",
    "kernels/conda-forge",
)


@frozen
class _Package:
    name: str
    root: str  # Where the folder is in it: deep enough for every path that leads out of that.

    @classmethod
    def holding(cls, name: str, paths: Iterable[str]) -> "_Package":
        depth = max((path.split("/").count("..") for path in paths), default=0)
        return cls(name, "/".join("_" * depth))

    def file(self, path: str) -> str:
        """Return the name in the package of a path from the folder, or of an absolute one."""
        start = ".absolute" if posixpath.isabs(path) else self.root
        return starlark.file_name(posixpath.normpath(posixpath.join(start, path.lstrip("/"))))


def labels(plan: KernelPlan) -> list[str]:
    options = [_LINK_OPTIONS] if plan.link_files.files or plan.link_files.replaced else []
    options += [_LIBRARIES] if any(folder.settings.libraries for folder in plan.folders) else []
    return [f"//{name}" for name in (*(f"kernels/{name}" for name in plan.names), *options)]


def files(plan: KernelPlan, packages: Path | None) -> Files:
    """`packages` is where those of conda-forge are installed, if any are wanted."""
    if packages:
        yield from _of_packages(packages)
    if f"//{_LIBRARIES}" in labels(plan):
        yield from _of_libraries(plan, packages)
    for name, folder in zip(plan.names, plan.folders, strict=True):
        yield from _of_folder(_package_of(name, folder), folder, plan)
    if f"//{_LINK_OPTIONS}" in labels(plan):
        yield from _of_link_options(plan.link_files, _LINK_OPTIONS)


def real_folders(plan: KernelPlan) -> dict[str, str]:
    """Return what each folder of the repository stands for, to say so in a compiler's messages."""
    found = {
        f"{_LINK_OPTIONS}/{posixpath.dirname(name)}": str(path.parent)
        for name, path in plan.link_files.files.items()
    }
    for name, folder in zip(plan.names, plan.folders, strict=True):
        package = _package_of(name, folder)
        for spelled, real in _real_paths(folder).items():
            parts = (package.name, package.root, spelled)
            found["/".join(part for part in parts if part not in ("", "."))] = real
    return found


def _package_of(name: str, folder: KernelFolder) -> _Package:
    paths = (path for source in folder.sources for path in source.files)
    return _Package.holding(f"kernels/{name}", [*paths, *folder.search])


def _real_paths(folder: KernelFolder) -> dict[str, str]:
    folders = {**folder.search, **folder.option_files.search}
    return {starlark.file_name(name): os.path.realpath(path) for name, path in folders.items()}


def _of_folder(package: _Package, folder: KernelFolder, plan: KernelPlan) -> Files:
    sources = folder.sources_for(plan.destinations)
    links = {package.file(name): path for source in sources for name, path in source.files.items()}
    for name, path in links.items():
        # Handlers that are built with newer headers would stop an older JAX from starting.
        stand_in = f"#include_next <xla/ffi/api/{path.name}>\n"
        yield f"{package.name}/{name}", stand_in if path in folder.ffi_copies else path
    host = [package.file(s.name) for s in sources if s.platform == CUDA and s.suffix != ".cu"]

    read = {
        package.file(source.name): sorted(package.file(n) for n in source.files if n != source.name)
        for source in sources
    }
    headers, settings = sorted({name for names in read.values() for name in names}), folder.settings
    local = [name for name in headers if name.startswith(".absolute/")]
    nvidia = settings.nvidia_libraries if "nvidia" in plan.toolchains else ()

    def handlers(platform: str) -> Mapping[str, str]:
        return {target: by[platform] for target, by in settings.targets.items() if platform in by}

    target = starlark.call(
        "kernel_library",
        name=posixpath.basename(package.name),
        srcs=[f":{name}" for name in read if name not in host],
        hdrs=[f":{name}" for name in headers if not name.startswith(".absolute/")],
        conlyopts=settings.c_options,
        copts=settings.cxx_options,
        cpu_handlers=handlers(CPU),
        cuda_handlers=handlers(CUDA),
        cuda_host_srcs=[f":{name}" for name in host],
        debug_paths=_real_paths(folder),
        defines=settings.defines,
        hdrs_by_src=read,
        includes=list(map(starlark.file_name, folder.search)),
        local_hdrs=[f":{name}" for name in local],
        no_cccl=not settings.cccl,
        nvcc_options=settings.nvcc_options,
        replaced_options=folder.option_files.replaced,
        require_handler=True,
        root=package.root,
        shared_ptx=settings.shared_ptx,
        title=folder.path.name,
        deps=[
            *(f"@jaxwright_nvidia//:{name}" for name in sorted(set(nvidia))),
            *([f"//{_CONDA}"] if plan.packages else []),
        ],
    )
    packs = [
        starlark.call(
            "kernel_pack", name=f"{platform}.pack", folder=to, platform=platform, deps=labels(plan)
        )
        for platform, to in plan.destinations.items()
        if plan.is_standalone
    ]
    loads = _LOADS | ({"kernel_pack": "kernel_pack.bzl"} if packs else {})
    yield f"{package.name}/BUILD.bazel", starlark.build_file(loads, [target, *packs])


def _of_packages(prefix: Path) -> Files:
    """Bazel does not watch a folder's files. These never change: the link has the lock's hash."""
    folders = [f"{prefix.name}/{name}" for name in kernel_libraries.include_folders(prefix)]
    if folders:
        yield f"{_CONDA}/{folders[0]}", prefix / "include"
    name = posixpath.basename(_CONDA)
    target = starlark.call("kernel_library", name=name, hdrs=folders[:1], system_includes=folders)
    yield f"{_CONDA}/BUILD.bazel", starlark.build_file(_LOADS, [target])


def _of_libraries(plan: KernelPlan, prefix: Path | None) -> Files:
    paths = [str(p) for one in plan.folders for p in kernel_libraries.libraries_of(one, prefix)]
    found = OptionFiles.read(paths)
    found.files = {n: kernel_libraries.without_prefix(p, prefix) for n, p in found.files.items()}
    # Each link takes what it needs of them, in any order.
    options = ["-Wl,--as-needed,--start-group", *paths, "-Wl,--end-group,--no-as-needed"]
    return _of_link_options(found, _LIBRARIES, options)


def _of_link_options(found: OptionFiles, name: str, options: Sequence[str] = ()) -> Files:
    package = _Package.holding(name, found.files)
    yield from ((f"{package.name}/{package.file(n)}", path) for n, path in found.files.items())
    target = starlark.call(
        "kernel_library",
        name=posixpath.basename(package.name),
        additional_linker_inputs=[f":{package.file(name)}" for name in found.files],
        link_locally=found.is_local,
        linkopts=options,
        replaced_options=found.replaced,
        root=package.root,
    )
    yield f"{package.name}/BUILD.bazel", starlark.build_file(_LOADS, [target])
