"""What a build will do, decided in full before anything is compiled."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from jaxwright.errors import NeedsSourceError
from jaxwright.fetch.locks import Locks
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.plan import KernelPlan
from jaxwright.planning import (
    architectures,
    bases,
    demands,
    kernel_folders,
    overlays,
)
from jaxwright.planning.bases import Base
from jaxwright.planning.origins import Origins
from jaxwright.request import bazel_options
from jaxwright.request.options import Options
from jaxwright.source.checkout import Checkout
from jaxwright.source.translate import SourceBuild, translate
from jaxwright.wheel import versions
from jaxwright.wheel.kinds import DEFAULT_CUDA_MAJOR, Kind, Project
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.tags import Python
from jaxwright.wheel.targets import NATIVE
from jaxwright.workspace import Workspace

_JAXLIB = Project(Kind.JAXLIB)


@dataclass(frozen=True)
class WheelPlan:
    base: Base
    overlay: tuple[OverlayFile, ...]
    packages: tuple[OverlayFile, ...]  # The Python that comes with kernel folders.

    @property
    def project(self) -> Project:
        return self.base.project

    @property
    def target(self) -> str:
        return f"//jaxlib/tools:{self.project.stem}_wheel"


@dataclass(frozen=True)
class Plan:
    options: Options
    python: Python
    wheels: tuple[WheelPlan, ...]
    #: The wheels' bases, and jaxlib's if only its FFI headers are needed.
    bases: tuple[Base, ...]
    #: The plan rests on guesses about these. Download them and plan again.
    unread: tuple[Base, ...]
    source: SourceBuild | None
    kernels: KernelPlan
    users_kernels: tuple[KernelFolder, ...]
    bazel_options: tuple[str, ...]  # Those for our own workspace.
    #: None when each wheel gets its own fingerprint.
    version: Version | None
    #: The ML_WHEEL_* and SOURCE_DATE_EPOCH values, from wherever they were set.
    version_settings: Mapping[str, str]
    suffix: str | None  # Of `version`.
    accepted_by_jax: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def passed_through(self) -> list[str]:
        return list(self.source.pass_through) if self.source else []

    def with_compiled(self, paths: Mapping[Project, Path]) -> "Plan":
        """The plan, once the checkout has made these bases."""
        filled = [replace(b, compiled=paths.get(b.project)) for b in self.bases]
        return replace(self, bases=tuple(filled))

    def without(self, projects: Collection[Project], pass_through: Collection[str]) -> "Plan":
        """The plan, less the wheels that an earlier pass of a release has made."""
        wheels = tuple(wheel for wheel in self.wheels if wheel.project not in projects)
        needed = {wheel.project for wheel in wheels}
        needed |= {_JAXLIB} if any(project.kind is Kind.KERNELS for project in needed) else set()
        source = self.source and replace(
            self.source,
            bases={p: target for p, target in self.source.bases.items() if p in needed},
            pass_through={
                n: t for n, t in self.source.pass_through.items() if n not in pass_through
            },
        )
        return replace(
            self,
            wheels=wheels,
            bases=tuple(base for base in self.bases if base.project in needed),
            source=source if source and source.targets else None,
        )


def make_plan(
    options: Options,
    default_python: Python,
    workspace: Workspace,
    environment: Mapping[str, str],
    checkout: Checkout | None = None,
) -> Plan:
    notes = list(options.notes)
    flag_demands = list(demands.from_flags(options, notes))
    given = demands.sort_bazel_options(options, workspace.root, workspace.user_rc, checkout)
    notes += given.notes
    settings = bazel_options.version_settings(given.in_effect, environment)
    suffix = _suffix(options, settings, notes)
    if options.pass_through and (checkout is None or options.from_source == ()):
        raise NeedsSourceError(f"The wheel {options.pass_through[0]}", has_checkout=bool(checkout))

    python = options.python or default_python
    locks = Locks(workspace.lock_folder)
    files = bases.read_files(options.base_wheels)
    cuda_major = options.cuda_major or bases.cuda_major_of(files) or DEFAULT_CUDA_MAJOR
    projects = [Project.of(kind, cuda_major) for kind in options.kinds]
    bases.check_any_is_for(files, projects)
    asked_gpus = _asked_architectures(
        options, given.in_effect if checkout else (), cuda_major, notes
    )

    destinations = kernel_folders.destinations(projects)
    if options.target != NATIVE and destinations:
        destinations = {}
        notes.append(
            f"Our compiled kernels are left out: there is no toolchain for {options.target.title}."
        )
    users_kernels = kernel_folders.users(options.kernels, destinations, notes)

    origins = Origins(options, python, files, locks, checkout)
    origins.decide(projects, [*flag_demands, *given.demands], asked_gpus)
    needed = {project: origins.bases[project] for project in projects}
    release = next(
        (base.version for base in needed.values()),
        checkout.version if checkout else bases.default_version(python),
    )
    if destinations and _JAXLIB not in needed:
        needed[_JAXLIB] = bases.for_headers(release, python, files, locks, bool(checkout))
    notes += [*origins.notes, *bases.unused(files, needed.values())]

    version = None if suffix is None else versions.with_suffix(release, suffix)
    is_accepted = bases.accepted_by_jax(version or release, locks, is_from_checkout=bool(checkout))
    if checkout and options.smoke and not is_accepted and "jax" not in options.pass_through:
        notes.append("The checkout's jax wheel is built too: no published jax fits this set.")
        options = replace(options, pass_through=(*options.pass_through, "jax"))

    source = None
    compiled = [project for project, base in needed.items() if base.source is None]
    if checkout and (compiled or options.pass_through):
        source = translate(
            checkout,
            options,
            compiled,
            python=python,
            cuda_major=cuda_major,
            architectures=asked_gpus,
            version=version,
        )
        notes += [
            f"{option} in {checkout.user_rc} has no effect: the command line decides that."
            for option in source.overridden
        ]
    if asked_gpus and not (source and source.platform):
        notes.append(
            "--cuda_compute_capabilities applies only to the kernels that are compiled here. The "
            "bases already have code for those GPUs."
        )

    overlay = overlays.assign(
        options.overlays, projects, origins.overlays, options.other_cuda_majors
    )
    if options.overlays and not any(overlay.values()):
        notes.append("--overlay has no effect: it holds no files.")
    kernels = KernelPlan.of(
        [*kernel_folders.ours(workspace.source, destinations), *users_kernels],
        destinations,
        (needed[_JAXLIB].version if destinations else release).base_version,
        cuda_major,
        asked_gpus or architectures.DEFAULT[cuda_major],
        locks,
    )
    if options.strip and projects:  # objcopy comes with the C++ compiler.
        kernels = replace(kernels, toolchains={**kernels.toolchains, "cxx": locks.toolchain("gcc")})
    return Plan(
        options=options,
        python=python,
        wheels=tuple(
            WheelPlan(needed[p], overlay[p], kernel_folders.packages(users_kernels, p))
            for p in projects
        ),
        bases=tuple(needed.values()),
        unread=tuple(origins.unread),
        source=source,
        kernels=kernels,
        users_kernels=tuple(users_kernels),
        bazel_options=tuple(given.ours),
        version=version,
        version_settings=settings,
        suffix=suffix,
        accepted_by_jax=is_accepted,
        notes=tuple(notes),
        warnings=tuple(origins.warnings),
    )


def _suffix(options: Options, environment: Mapping[str, str], notes: list[str]) -> str | None:
    versions.source_date_epoch(environment)
    settings = [name for name in versions.WHEEL_TYPE_VARIABLES if environment.get(name)]
    if options.version_suffix is not None:
        if settings:
            flag = "--version_suffix" if options.version_suffix else "--release"
            notes.append(f"{settings[0]} has no effect: {flag} sets the version.")
        return options.version_suffix
    suffix = versions.suffix_for_wheel_type(environment)
    wheel_type = environment.get("ML_WHEEL_TYPE")
    case = f"with ML_WHEEL_TYPE={wheel_type}" if wheel_type else "without ML_WHEEL_TYPE"
    read = ("ML_WHEEL_TYPE", *versions.READ_BY_WHEEL_TYPE.get(wheel_type or "", ()))
    notes += [f"{name} has no effect {case}." for name in settings if name not in read]
    return suffix


def _asked_architectures(
    options: Options, in_effect: Sequence[str], cuda_major: int, notes: list[str]
) -> tuple[str, ...]:
    as_option = bazel_options.repo_settings(in_effect).get("HERMETIC_CUDA_COMPUTE_CAPABILITIES")
    if options.compute_capabilities and options.platform != "CUDA":
        notes.append("--cuda_compute_capabilities has no effect: no CUDA wheel is being built.")
    elif options.platform == "CUDA" and (asked := options.compute_capabilities or as_option):
        return architectures.parse(asked, cuda_major)
    return ()
