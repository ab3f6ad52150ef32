"""Decides which wheel of a build gets each part of a kernel folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.kernels.folder import CPU, CUDA, KernelFolder
from jaxwright.wheel.kinds import Kind, Project
from jaxwright.wheel.overlay import OverlayFile

_PLATFORMS = {Kind.JAXLIB: CPU, Kind.KERNELS: CUDA}
_OURS = {CPU: "jaxlib/kernels", CUDA: "jax_plugins/cuda/kernels"}
_NOT_BUILT = {
    CPU: "its .cc files go into jaxlib, which is not being built",
    CUDA: "its .cu files go into the CUDA kernels wheel, which is not being built",
}


def destinations(projects: Iterable[Project]) -> dict[str, str]:
    return {_PLATFORMS[p.kind]: f"{p.package}/kernels" for p in projects if p.kind in _PLATFORMS}


def ours(source: Path, platforms: Iterable[str]) -> list[KernelFolder]:
    return [KernelFolder.read(source / _OURS[platform]) for platform in platforms]


def users(paths: Iterable[Path], platforms: Iterable[str], notes: list[str]) -> list[KernelFolder]:
    folders = [KernelFolder.read(path) for path in dict.fromkeys(p.resolve() for p in paths)]
    for folder in folders:
        left_out = [_NOT_BUILT[platform] for platform in sorted(folder.platforms - set(platforms))]
        if len(left_out) == len(folder.platforms):
            raise UsageError(f"--kernels={folder.path} has no effect: {' and '.join(left_out)}.")
        notes += [f"Part of {folder.path} is left out: {reason}." for reason in left_out]
    return folders


def packages(folders: Sequence[KernelFolder], project: Project) -> tuple[OverlayFile, ...]:
    """The Python packages that `project` ships. Each has one owner, whatever else is built."""
    owners: dict[str, Path] = {}
    files: list[OverlayFile] = []
    for folder in (folder for folder in folders if folder.package):
        name = folder.package[0].installed_path.partition("/")[0]
        if (earlier := owners.setdefault(name, folder.path)) != folder.path:
            raise UsageError(f"Both {earlier} and {folder.path} ship a package called {name}.")
        if _PLATFORMS.get(project.kind) == (CPU if CPU in folder.platforms else CUDA):
            files += folder.package
    return tuple(files)
