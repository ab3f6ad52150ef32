"""Decides which kernel folders are compiled into which libraries, and which wheel gets each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from jaxwright import cuda
from jaxwright.bazel import cross
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import LockedWheel, Locks
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.kernels.folder import CPU, CUDA, KernelFolder
from jaxwright.kernels.option_files import OptionFiles
from jaxwright.wheel.distributions import Distribution, Kind
from jaxwright.wheel.machines import AARCH64, X86_64, Machine
from jaxwright.wheel.overlay import OverlayFile

_PLATFORMS = {Kind.JAXLIB: CPU, Kind.KERNELS: CUDA}
_NOT_BUILT = {
    CPU: "its .cc files go into jaxlib, which is not being built",
    CUDA: "its .cu files go into the CUDA kernels wheel, which is not being built",
}


@frozen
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
    machine: Machine = X86_64
    cuda_runtime: LockedWheel | None = None  # Where nvcc's own is for another processor.

    @property
    def titles(self) -> dict[str, str]:
        """What a dry run calls each platform's library."""
        gpus = {CUDA: f" ({' '.join(self.architectures)})"}
        return {name: f"{name.upper()} kernels{gpus.get(name, '')}" for name in self.destinations}

    @property
    def locks(self) -> list[CondaLock]:
        return [*self.toolchains.values(), *filter(None, [self.packages])]


def plan_kernels(
    folders: Sequence[tuple[str, KernelFolder]],
    destinations: Mapping[str, str],
    locks: Locks,
    *,
    cuda_major: int,
    gpus: tuple[str, ...],
    link_files: OptionFiles,
    packages: CondaLock | None = None,
    is_standalone: bool = False,
    strips: bool = False,
    machine: Machine = X86_64,
) -> KernelPlan:
    """Each folder comes with a name for it. That goes into action keys, which its path does not."""
    has_cuda, toolchains = CUDA in destinations, {}
    libraries = has_cuda and any(folder.settings.nvidia_libraries for _, folder in folders)
    if destinations or strips:  # objcopy comes with gcc.
        major = cuda_major if has_cuda else None
        toolchains = toolchains_for(locks, major, with_libraries=libraries, machine=machine)
    return KernelPlan(
        folders=tuple(folder for _, folder in folders),
        names=_distinct_names(name for name, _ in folders),
        destinations=destinations,
        cuda_major=cuda_major,
        architectures=(gpus or cuda.DEFAULT_ARCHITECTURES[cuda_major]) if has_cuda else (),
        toolchains=toolchains,
        link_files=link_files,
        is_standalone=is_standalone,
        packages=packages if destinations else None,
        machine=machine,
        cuda_runtime=cuda_runtime_for(locks, toolchains, machine),
    )


def cuda_runtime_for(
    locks: Locks, toolchains: Mapping[str, CondaLock], machine: Machine
) -> LockedWheel | None:
    nvcc = toolchains.get("nvcc")
    return cross.cuda_runtime(locks, nvcc) if nvcc and machine == AARCH64 else None


def toolchains_for(
    locks: Locks, cuda_major: int | None, *, with_libraries: bool, machine: Machine = X86_64
) -> dict[str, CondaLock]:
    gcc = cross.GCC if machine == AARCH64 else "gcc"
    names = {"cxx": gcc, **({"nvcc": f"cuda{cuda_major}"} if cuda_major else {})}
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
