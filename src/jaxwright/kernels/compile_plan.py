"""Decides which kernel folders are compiled into which libraries, and which wheel gets each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright import cuda
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks
from jaxwright.errors import UsageError
from jaxwright.jax_wheels.facts import Facts, SetFacts
from jaxwright.kernels.folder import CPU, CUDA, KernelFolder
from jaxwright.kernels.option_files import OptionFiles
from jaxwright.request.request import KernelsRequest, Request
from jaxwright.wheel.distributions import Distribution, Kind
from jaxwright.wheel.overlay import OverlayFile

_PLATFORMS = {Kind.JAXLIB: CPU, Kind.KERNELS: CUDA}
_NOT_BUILT = {
    CPU: "its .cc files go into jaxlib, which is not being built",
    CUDA: "its .cu files go into the CUDA kernels wheel, which is not being built",
}


@dataclass(frozen=True)
class KernelPlan:
    """There is one library for each platform, linked from that platform's sources."""

    folders: tuple[KernelFolder, ...]
    names: tuple[str, ...]  # Of each folder's Bazel package.
    #: Where each platform's library is installed. Other platforms are not compiled.
    destinations: Mapping[str, str]
    cuda_major: int
    architectures: tuple[str, ...]
    toolchains: Mapping[str, CondaLock]  # By role: cxx, nvcc, and nvidia for its libraries.
    link_files: OptionFiles  # What --linkopt options name.
    is_standalone: bool  # Whether the libraries make a wheel of their own.
    packages: CondaLock | None  # The user's, from conda-forge.

    @property
    def locks(self) -> list[CondaLock]:
        return [*self.toolchains.values(), *filter(None, [self.packages])]


def plan_kernels(
    request: Request, facts: Facts, candidates: SetFacts, destinations: Mapping[str, str]
) -> KernelPlan:
    built_in = [folder for p, folder in facts.our_kernels.items() if p in destinations]
    folders, major, gpus = (*built_in, *facts.users_kernels), candidates.cuda_major, candidates.gpus
    has_cuda = CUDA in destinations
    libraries = has_cuda and any(folder.settings.nvidia_libraries for folder in folders)
    toolchains = {}
    if destinations or (request.strip and request.kinds):  # objcopy comes with gcc.
        toolchains = toolchains_for(
            facts.locks, major if has_cuda else None, with_libraries=libraries
        )
    # These go into action keys, so a wheel's own folder may be called anything.
    own = request.own_wheel
    wanted = [f"jaxwright_{p}" for p in facts.our_kernels if p in destinations]
    name = own.name if isinstance(own, KernelsRequest) else None
    wanted += [name or folder.path.name for folder in facts.users_kernels]
    return KernelPlan(
        folders=folders,
        names=_distinct_names(wanted),
        destinations=destinations,
        cuda_major=major,
        architectures=(gpus or cuda.DEFAULT_ARCHITECTURES[major]) if has_cuda else (),
        toolchains=toolchains,
        link_files=facts.link_files,
        is_standalone=bool(own),
        packages=candidates.packages if destinations else None,
    )


def toolchains_for(
    locks: Locks, cuda_major: int | None, *, with_libraries: bool
) -> dict[str, CondaLock]:
    names = {"cxx": "gcc", **({"nvcc": f"cuda{cuda_major}"} if cuda_major else {})}
    if with_libraries:
        names["nvidia"] = f"cuda{cuda_major}-libraries"
    return {role: locks.toolchain(name) for role, name in names.items()}


def _distinct_names(wanted: Iterable[str]) -> tuple[str, ...]:
    names: list[str] = []
    for name in (re.sub(r"\W", "_", name, flags=re.ASCII) for name in wanted):
        names.append(f"{name}-{len(names)}" if name in names else name)
    return tuple(names)


def destinations_in(projects: Iterable[Distribution]) -> dict[str, str]:
    return {_PLATFORMS[p.kind]: f"{p.package}/kernels" for p in projects if p.kind in _PLATFORMS}


def own_destinations(request: KernelsRequest, folder: KernelFolder, package: str) -> dict[str, str]:
    platforms = folder.platforms - ({CUDA} if request.with_cuda is False else set())
    if request.with_cuda and CUDA not in platforms:
        raise UsageError(f"--enable_cuda was given, but {folder.path} has no .cu file.")
    if not platforms:
        raise UsageError(f"--noenable_cuda leaves nothing: {folder.path} has only .cu files.")
    return {platform: f"{package}/{platform}" for platform in sorted(platforms)}


def parts_left_out(folders: Iterable[KernelFolder], platforms: Iterable[str]) -> list[str]:
    """Return a note for each part of a folder that no wheel takes. A whole folder is an error."""
    notes = []
    for folder in folders:
        left_out = [_NOT_BUILT[platform] for platform in sorted(folder.platforms - set(platforms))]
        if len(left_out) == len(folder.platforms):
            raise UsageError(f"--kernels={folder.path} has no effect: {' and '.join(left_out)}.")
        notes += [f"Part of {folder.path} is left out: {reason}." for reason in left_out]
    return notes


def packages(folders: Sequence[KernelFolder], project: Distribution) -> tuple[OverlayFile, ...]:
    """Return the Python that `project` ships. Each package has one owner, whatever is built."""
    owners: dict[str, Path] = {}
    files: list[OverlayFile] = []
    for folder in (folder for folder in folders if folder.package):
        name = folder.package[0].installed_path.partition("/")[0]
        if (earlier := owners.setdefault(name, folder.path)) != folder.path:
            raise UsageError(f"Both {earlier} and {folder.path} ship a package called {name}.")
        if _PLATFORMS.get(project.kind) == (CPU if CPU in folder.platforms else CUDA):
            files += folder.package
    return tuple(files)
