"""What a project with its own build is built with: for each Python, and each CUDA release."""

from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.kernels.diagnostics import Diagnostics
from jaxwright.kernels.project.source import ProjectSource


@frozen
class ProjectBuild:
    source: ProjectSource
    python: Python
    interpreter: Path | CondaLock
    cuda_major: int | None
    architectures: tuple[str, ...]
    has_asked_architectures: bool  # If not, they are only a default.
    toolchains: Mapping[str, CondaLock]  # By role: cxx, ccache, nvcc, nvidia and packages.
    min_jaxlib: Version | None
    config_settings: Mapping[str, str | list[str]]
    exclude: tuple[str, ...]
    diagnostics: Diagnostics
    label: str  # For the local version, where wheels would otherwise have one name.

    @property
    def locks(self) -> list[CondaLock]:
        fetched = [self.interpreter] if isinstance(self.interpreter, CondaLock) else []
        return [*self.toolchains.values(), *fetched]

    @property
    def title(self) -> str:
        with_cuda = f" and CUDA {self.cuda_major}" if self.cuda_major else ""
        return f"{self.source.pyproject.name} for Python {self.python}{with_cuda}"
