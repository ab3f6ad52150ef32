"""Fetches the toolchains, and tells another Bazel project where they and our rules are."""

import functools
from pathlib import Path

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel import caches, configuration, cross, locate, placeholders, rcfile, toolchains
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.workspace import SOURCE, Workspace, looks_like_jax
from jaxwright.downloads import pins, wheels
from jaxwright.downloads.locks import Locks
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host import pythons
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, write_if_changed
from jaxwright.kernels import architectures, headers, repository
from jaxwright.kernels.compile_plan import cuda_runtime_for, toolchains_for
from jaxwright.kernels.request import compile_target, cuda_majors_of
from jaxwright.pipeline.request import version_of
from jaxwright.request.fields import path, text, words
from jaxwright.request.flags import ConfigureFlags
from jaxwright.wheel.machines import AARCH64, Machine

_MARKERS = ("MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel")
_IMPORT = f"try-import %workspace%/{rcfile.GENERATED}"


@frozen
class ConfigureRequest:
    folder: Path
    min_jaxlib: Version
    cuda_major: int | None
    architectures: tuple[str, ...]
    nvidia_libraries: bool
    bazel_path: str | None
    machine: Machine


def read_request(flags: ConfigureFlags) -> ConfigureRequest:
    majors, gpus = cuda_majors_of(flags), ",".join(words(flags.cuda_compute_capabilities))
    if not flags.enable_cuda and (majors or gpus or flags.nvidia_libraries):
        raise UsageError("The flags for CUDA have no effect without --enable_cuda.")
    major = next(iter(majors), cuda.DEFAULT_MAJOR)
    return ConfigureRequest(
        folder=path("DIR", flags.folder or "."),
        min_jaxlib=version_of("--min_jaxlib=", flags.min_jaxlib, "0.6.0"),
        cuda_major=major if flags.enable_cuda else None,
        architectures=cuda.parse_architectures(gpus, major) if gpus else (),
        nvidia_libraries=bool(flags.nvidia_libraries),
        bazel_path=text(flags.bazel_path),
        machine=compile_target(flags.target_cpu),
    )


def configure(context: Context, request: ConfigureRequest) -> Path:
    """Return the rc file that was written."""
    project, workspace = request.folder.resolve(), Workspace.find(context)
    _check(context, project, workspace)
    locks = Locks.read([*pins.folders(context), *workspace.lock_folders])
    python, major = pythons.for_packaging(context, None), request.cuda_major
    jaxlib = headers.jaxlib_of(request.min_jaxlib, python.python, locks)
    wanted = toolchains_for(
        locks, major, with_libraries=request.nvidia_libraries, machine=request.machine
    )
    runtime = cuda_runtime_for(locks, wanted, request.machine)
    version = _first_word(project / ".bazelversion") or workspace.bazel_version
    bazel = locate.choose(context, [version], project, request.bazel_path, locks)

    jobs = [functools.partial(toolchains.install, context, lock) for lock in wanted.values()]
    jobs += [functools.partial(bazel.install, context)]
    jobs += [functools.partial(wheels.prepare, context, w) for w in (jaxlib, runtime) if w]
    context.children.in_parallel(jobs)
    if runtime:
        cross.unpack_runtime(context, runtime)
    folder = workspace.inputs / f"project-{short_digest(str(project))}"
    with workspace.locked(context):
        repository.write(folder, repository.Inputs(wheels.path_of(context, jaxlib)))

    own = rcfile.RcOptions.read([project / ".bazelrc"], project)
    folders = configuration.toolchain_folders(context, wanted, runtime)
    common = configuration.repository_options(python, folders, folder)
    common += [f"--override_{kind}=jaxwright={workspace.root}" for kind in _override_kinds(version)]
    build = [*configuration.SANDBOX_OPTIONS]
    build += [f"--platforms=@jaxwright{cross.PLATFORM}"] * (request.machine == AARCH64)
    build += caches.disk_options(context.cache, version, rcfile.last_values(own.always))
    if major:
        asked = request.architectures or cuda.DEFAULT_ARCHITECTURES[major]
        gpus = ",".join(architectures.compilable(context, wanted["nvcc"], asked))
        build.append(f"--@jaxwright//jaxlib/tools:cuda_compute_capabilities={gpus}")
    startup = [*configuration.STARTUP_OPTIONS, *caches.startup_options(context.cache, own.startup)]
    lines = rcfile.generated(startup, build, common)
    placeholders.write(context.cache, version)
    for option in placeholders.options(context.cache, version):
        lines += f"common:no_downloads {rcfile.quote(option)}\n"
    write_if_changed(rc_file := project / rcfile.GENERATED, lines, 0o600)

    context.console.say(f"Wrote {rc_file}. Keep it out of version control.")
    if rcfile.GENERATED not in _text(project / ".bazelrc"):
        context.console.say(f"Add this line to {project / '.bazelrc'}:", f"  {_IMPORT}")
    context.console.say("To build:", *bazel.by_hand(bazel.command(), ["build", "//..."], project))
    return rc_file


def _check(context: Context, project: Path, workspace: Workspace) -> None:
    bazel_run.check_machine(context, "`configure`")
    bazel_run.check_path(project, "Move the project.")
    if not any((project / name).is_file() for name in _MARKERS):
        raise UsageError(f"{project} is not a Bazel project: it has no MODULE.bazel or WORKSPACE.")
    if project in (workspace.root, SOURCE) or looks_like_jax(project):
        raise UsageError(
            f"`configure` is for a project of your own, and {project} is jaxwright's or JAX's.",
            "There, build with --configure_only.",
        )


def _override_kinds(version: str) -> list[str]:
    """Bazel 9 has no WORKSPACE, and refuses to override a repository that it does not know."""
    return ["module"] if rcfile.release_of(version) >= (9,) else ["module", "repository"]


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def _first_word(path: Path) -> str:
    return next(iter(_text(path).split()), "")
