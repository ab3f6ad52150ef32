"""Which kernel folders are compiled into which libraries, and what Bazel is told of them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright.fetch import conda
from jaxwright.fetch.locks import CondaLock, Locks
from jaxwright.files import short_digest
from jaxwright.kernels import nvidia
from jaxwright.kernels.folder import CPU, CUDA, KernelFolder, Source


@dataclass(frozen=True)
class KernelPlan:
    """There is one library for each platform, linked from that platform's sources."""

    folders: tuple[KernelFolder, ...]
    #: Where each platform's library is installed. Other platforms are not compiled.
    destinations: Mapping[str, str]
    oldest_jaxlib: str  # The release that the FFI headers are from.
    cuda_major: int
    architectures: tuple[str, ...]
    toolchains: Mapping[str, CondaLock]

    @classmethod
    def of(
        cls,
        folders: Sequence[KernelFolder],
        destinations: Mapping[str, str],
        oldest_jaxlib: str,
        cuda_major: int,
        architectures: tuple[str, ...],
        locks: Locks,
    ) -> "KernelPlan":
        names = {"cxx": "gcc"} if destinations else {}
        if CUDA in destinations:
            names["nvcc"] = f"cuda{cuda_major}"
            if any(folder.settings.nvidia_libraries for folder in folders):
                names["nvidia"] = f"cuda{cuda_major}-libraries"
        toolchains = {key: locks.toolchain(name) for key, name in names.items()}
        gpus = architectures if CUDA in destinations else ()
        return cls(tuple(folders), destinations, oldest_jaxlib, cuda_major, gpus, toolchains)

    def options(self, folder: KernelFolder, source: Source) -> tuple[str, ...]:
        settings = folder.settings
        return settings.cxx_options if source.platform == CPU else settings.nvcc_options

    def system_includes(self, folder: KernelFolder, source: Source) -> list[str]:
        is_wanted = source.platform == CUDA and folder.settings.nvidia_libraries
        return [f"{self._nvidia}/include"] if is_wanted else []

    def inputs(self) -> Iterator[tuple[str, Path | str]]:
        """The files of build/inputs: a link to each Path, and a text file for each string."""
        for platform in self.destinations:
            prefix, described = f"{platform}_kernels", []
            for number, folder in enumerate(self.folders):
                objects = {}
                for source in (s for s in folder.sources if s.platform == platform):
                    job = short_digest(str(number), source.name)
                    objects[f"{job}.o"] = source.name
                    yield from self._compile_inputs(f"{prefix}/{job}", folder, source)
                targets = folder.settings.targets.items()
                named = {name: by[platform] for name, by in targets if platform in by}
                if objects:
                    described.append({"name": folder.path.name, "objects": objects, "named": named})
            yield f"{prefix}/link.json", json.dumps({"folders": described, **self._link(platform)})

    def _compile_inputs(
        self, job: str, folder: KernelFolder, source: Source
    ) -> Iterator[tuple[str, Path | str]]:
        names = sorted(source.files)
        for number, name in enumerate(names):
            yield f"{job}.{number}", source.files[name]
        description = {
            "source": source.name,
            "files": names,
            "include": list(folder.search),
            "system_include": self.system_includes(folder, source),
            "defines": folder.settings.defines,
            "options": self.options(folder, source),
        }
        yield f"{job}.{source.platform}.json", json.dumps(description)

    def _link(self, platform: str) -> dict[str, object]:
        options, requirements = [], []
        if platform == CUDA and "nvidia" in self.toolchains:
            names = [name for folder in self.folders for name in folder.settings.nvidia_libraries]
            stubs, destination = self.toolchains["nvidia"], self.destinations[CUDA]
            linkage = nvidia.linkage(names, self.cuda_major, stubs, destination)
            options = [f"-L{self._nvidia}/lib/stubs", *linkage.options]
            requirements = linkage.requirements
        return {"options": options, "requires": requirements, "oldest_jaxlib": self.oldest_jaxlib}

    @property
    def _nvidia(self) -> Path:
        return conda.prefix_of(self.toolchains["nvidia"]) / nvidia.TARGET_FOLDER
