"""What a build will do, decided in full before anything is fetched or run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from jaxwright.bazel.rcfile import RcOptions
from jaxwright.errors import NeedsSourceError, UsageError
from jaxwright.fetch.locks import CondaLock, Locks
from jaxwright.planning import architectures, bases, bazel_options, overlays
from jaxwright.planning.bases import Base
from jaxwright.planning.native_flags import NATIVE_FLAGS
from jaxwright.planning.options import Options
from jaxwright.wheel import versions
from jaxwright.wheel.kinds import Kind, Project
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.tags import Python
from jaxwright.workspace import Workspace

DEFAULT_CUDA_MAJOR = 12


@dataclass(frozen=True)
class WheelPlan:
    base: Base
    overlay: tuple[OverlayFile, ...]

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
    #: By the name of the Bazel setting that each is for.
    toolchains: Mapping[str, CondaLock]
    architectures: tuple[str, ...]
    #: None when each wheel gets its own fingerprint.
    version: Version | None
    #: The ML_WHEEL_* and SOURCE_DATE_EPOCH values, from wherever they were set.
    version_settings: Mapping[str, str]
    accepted_by_jax: bool
    notes: tuple[str, ...]


def make_plan(
    options: Options, default_python: Python, workspace: Workspace, environment: Mapping[str, str]
) -> Plan:
    notes = [*options.notes, *_check_native_flags(options, environment)]
    in_effect = _check_bazel_options(options, workspace, notes)
    settings = bazel_options.repo_environment(in_effect, environment)
    suffix = _suffix(options, settings, notes)

    python = options.python or default_python
    locks = Locks(workspace.lock_folder)
    files = bases.read_files(options.base_wheels)
    cuda_major = options.cuda_major or bases.cuda_major_of(files) or DEFAULT_CUDA_MAJOR
    projects = [Project.of(kind, cuda_major) for kind in options.kinds]

    needed, toolchains = list(projects), {}
    if options.kinds != (Kind.PJRT,):
        toolchains["cxx"] = locks.toolchain("gcc")
        needed = list(dict.fromkeys([Project(Kind.JAXLIB), *projects]))
    if Kind.KERNELS in options.kinds:
        toolchains["nvcc"] = locks.toolchain(f"cuda{cuda_major}")
    chosen, unused = bases.choose(needed, python, files, options.base_version, locks)
    notes += unused

    overlay = overlays.assign(options.overlays, projects)
    if options.overlays and not any(overlay.values()):
        notes.append("--overlay has no effect: it holds no files.")

    base_version = chosen[projects[0]].version
    version = None if suffix is None else versions.with_suffix(base_version, suffix)
    gpus = _architectures(options, cuda_major, notes)
    return Plan(
        options=options,
        python=python,
        wheels=tuple(WheelPlan(chosen[project], overlay[project]) for project in projects),
        bases=tuple(chosen[project] for project in needed),
        toolchains=toolchains,
        architectures=gpus,
        version=version,
        version_settings=settings,
        accepted_by_jax=bases.accepted_by_jax(version or base_version, locks),
        notes=tuple(notes),
    )


def _check_native_flags(options: Options, environment: Mapping[str, str]) -> Iterator[str]:
    """Refuses a flag that needs a compile, and yields a note on each that has no effect."""
    if environment.get("JAXCI_XLA_GIT_DIR"):
        raise NeedsSourceError("JAXCI_XLA_GIT_DIR, set in the environment,")
    if options.cuda_major and not options.has_cuda:
        yield "The CUDA version has no effect: no CUDA wheel is being built. Add --enable_cuda."
    for flag in NATIVE_FLAGS:
        value = options.native_flags.get(flag.name)
        # A bare --cuda_version=13 says no more than --cuda_major_version does.
        if value is None or (flag.name == "cuda_version" and value == str(options.cuda_major)):
            continue
        if flag.retired:
            yield f"{flag.spelled(value)} has no effect: {flag.retired}."
        elif flag.platform and not (flag.platform == "CUDA" and options.has_cuda):
            yield f"{flag.spelled(value)} has no effect: no {flag.platform} wheel is being built."
        elif value != flag.official:
            raise NeedsSourceError(flag.spelled(value))


def _check_bazel_options(options: Options, workspace: Workspace, notes: list[str]) -> list[str]:
    """Refuses an option that needs a compile. Returns all that apply, in Bazel's order."""
    user = RcOptions.read([workspace.user_rc], workspace.root)
    named = RcOptions.read(bazel_options.rc_files(options, workspace.root), workspace.root)
    configs = user.configs | named.configs
    asked = list(bazel_options.expand_configs([*options.bazel_options, *named.always], configs))
    own = list(bazel_options.expand_configs(user.always, configs))

    for option in _changing_code(asked):
        if option.startswith("--repo_env=HERMETIC_PYTHON_VERSION"):
            raise UsageError(f"Pass --python_version instead of the Bazel option {option}.")
        raise NeedsSourceError(f"The Bazel option {option}", is_certain=False)
    if changing := _changing_code(own):
        notes.append(
            f"{' '.join(changing)} in {workspace.user_rc} can reach only the kernels that are "
            "compiled here, not the bases."
        )
    if debug := [option for option in (*asked, *own) if option in bazel_options.DEBUG_CONFIGS]:
        notes.append(
            f"{debug[0]} applies to the kernels that are compiled here. The bases are prebuilt, "
            "and have no debug information."
        )
    return [*own, *asked]


def _changing_code(options: Sequence[str]) -> list[str]:
    return [
        option
        for option in options
        if bazel_options.can_change_code(option) and option not in bazel_options.DEBUG_CONFIGS
    ]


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


def _architectures(options: Options, cuda_major: int, notes: list[str]) -> tuple[str, ...]:
    asked = options.compute_capabilities
    if Kind.KERNELS not in options.kinds:
        if asked:
            notes.append("--cuda_compute_capabilities has no effect without the kernels wheel.")
        return ()
    if not asked:
        return architectures.DEFAULT[cuda_major]
    notes.append(
        "--cuda_compute_capabilities applies to the kernel that is compiled here. The bases keep "
        "the architectures that they were built for."
    )
    return architectures.parse(asked, cuda_major)
