"""What a project with its own build is built with: for each Python, and each CUDA release."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from jaxwright import cuda
from jaxwright.downloads import conda_pins, offline
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks
from jaxwright.errors import UsageError
from jaxwright.host import pythons
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter
from jaxwright.kernels.project.source import ProjectSource
from jaxwright.request.request import Pep517Request, Request


@dataclass(frozen=True)
class ProjectFacts:
    source: ProjectSource
    has_cuda: bool
    #: Each Python's program, or the lock that brings one.
    interpreters: Mapping[Python, Path | CondaLock]


@dataclass(frozen=True)
class ProjectBuild:
    source: ProjectSource
    python: Python
    interpreter: Path | CondaLock
    cuda_major: int | None
    architectures: tuple[str, ...]
    has_asked_architectures: bool  # If not, they are only a default.
    toolchains: Mapping[str, CondaLock]  # By role: cxx, nvcc, nvidia, and the user's packages.
    min_jaxlib: Version | None
    config_settings: Mapping[str, str | list[str]]
    exclude: tuple[str, ...]
    label: str  # For the local version, where wheels would otherwise have one name.

    @property
    def locks(self) -> list[CondaLock]:
        fetched = [self.interpreter] if isinstance(self.interpreter, CondaLock) else []
        return [*self.toolchains.values(), *fetched]

    @property
    def title(self) -> str:
        with_cuda = f" and CUDA {self.cuda_major}" if self.cuda_major else ""
        return f"{self.source.pyproject.name} for Python {self.python}{with_cuda}"


def read(
    context: Context,
    download_context: Context,
    request: Request,
    own: Pep517Request,
    locks: Locks,
    known: Sequence[Interpreter],
) -> ProjectFacts:
    """`known` are the Pythons at hand, with the default first."""
    allowed, name = own.pyproject.requires_python, own.pyproject.name

    def is_allowed(python: Python) -> bool:
        return any(f"3.{python.minor}.{patch}" in allowed for patch in (0, 99))

    wanted = request.pythons or (known[0].python,)
    if misfit := next((python for python in wanted if not is_allowed(python)), None):
        others = sorted(map(Python, range(10, 20)), key=lambda p: abs(p.minor - misfit.minor))
        nearest = next(filter(is_allowed, others), None)
        if request.pythons or request.install is not None or not nearest:
            raise UsageError(f"{name} requires Python {allowed}, which leaves out {misfit}.")
        context.console.note(f"{name} requires Python {allowed}, so it is built for {nearest}.")
        wanted = (nearest,)
    if request.install is not None and len(request.cuda_majors) > 1:
        raise UsageError("--install takes one wheel, so name one --cuda_major_version.")
    interpreters: dict[Python, Path | CondaLock] = {}
    for python in sorted(wanted):
        found = pythons.find(context, python, *known)
        is_usable = found and found.has_headers
        interpreters[python] = (
            found.executable
            if found and is_usable
            else conda_pins.python(download_context, locks, python)
        )
    outputs = [request.output_path, context.offline or Path(offline.DEFAULT), context.cache]
    source = ProjectSource.read(context, own.pyproject, outputs)
    has_cuda = source.has_cuda if own.with_cuda is None else own.with_cuda
    return ProjectFacts(source, has_cuda, interpreters)


def plan(
    own: Pep517Request,
    facts: ProjectFacts,
    python: Python,
    cuda_major: int,
    gpus: tuple[str, ...],
    toolchains: Mapping[str, CondaLock],
    *,
    is_labelled: bool,
) -> ProjectBuild:
    return ProjectBuild(
        source=facts.source,
        python=python,
        interpreter=facts.interpreters[python],
        cuda_major=cuda_major if facts.has_cuda else None,
        architectures=(gpus or cuda.DEFAULT_ARCHITECTURES[cuda_major]) if facts.has_cuda else (),
        has_asked_architectures=bool(gpus),
        toolchains=toolchains,
        min_jaxlib=own.min_jaxlib,
        config_settings=own.config_settings,
        exclude=own.exclude,
        label=cuda.label(cuda_major) if is_labelled else "",
    )
