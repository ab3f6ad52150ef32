"""Fetches the toolchains, and tells another Bazel project where they and our rules are."""

import functools
from pathlib import Path

from jaxwright import cuda
from jaxwright.bazel import caches, configuration, locate, placeholders, rcfile, toolchains
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.workspace import SOURCE, Workspace, looks_like_jax
from jaxwright.downloads import pins, wheels
from jaxwright.downloads.locks import Locks
from jaxwright.errors import UsageError
from jaxwright.host import pythons
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, write_if_changed
from jaxwright.jax_wheels import bases, bazel_inputs
from jaxwright.kernels.compile_plan import toolchains_for
from jaxwright.request.request import ConfigureRequest

_MARKERS = ("MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel")
_IMPORT = f"try-import %workspace%/{rcfile.GENERATED}"


def configure(context: Context, request: ConfigureRequest) -> Path:
    """Return the rc file that was written."""
    project, workspace = request.folder.resolve(), Workspace.find(context)
    _check(context, project, workspace)
    locks = Locks.read([*pins.folders(context), *workspace.lock_folders])
    python, major = pythons.for_packaging(context, None), request.cuda_major
    jaxlib = bases.for_standalone_headers(request.min_jaxlib, python.python, locks).prebuilt
    assert jaxlib is not None
    wanted = toolchains_for(locks, major, with_libraries=request.nvidia_libraries)
    version = _first_word(project / ".bazelversion") or workspace.bazel_version
    bazel = locate.choose(context, [version], project, request.bazel_path, locks)

    jobs = [functools.partial(toolchains.install, context, lock) for lock in wanted.values()]
    jobs += [functools.partial(bazel.install, context)]
    context.children.in_parallel([*jobs, functools.partial(wheels.prepare, context, jaxlib)])
    folder = workspace.inputs / f"project-{short_digest(str(project))}"
    with workspace.locked(context):
        bazel_inputs.write_headers_only(folder, wheels.path_of(context, jaxlib))

    own = rcfile.RcOptions.read([project / ".bazelrc"], project)
    common = configuration.repository_options(context, python, wanted, folder)
    common += [f"--override_{kind}=jaxwright={workspace.root}" for kind in _override_kinds(version)]
    build = [*configuration.SANDBOX_OPTIONS]
    build += caches.disk_options(context.cache, version, rcfile.last_values(own.always))
    if major:
        gpus = ",".join(request.architectures or cuda.DEFAULT_ARCHITECTURES[major])
        build.append(f"--@jaxwright//jaxlib/tools:cuda_compute_capabilities={gpus}")
    startup = [*configuration.STARTUP_OPTIONS, *caches.startup_options(context.cache, own.startup)]
    text = rcfile.generated(startup, build, common)
    placeholders.write(context.cache, version)
    for option in placeholders.options(context.cache, version):
        text += f"common:no_downloads {rcfile.quote(option)}\n"
    write_if_changed(path := project / rcfile.GENERATED, text, 0o600)

    context.console.say(f"Wrote {path}. Keep it out of version control.")
    if rcfile.GENERATED not in _text(project / ".bazelrc"):
        context.console.say(f"Add this line to {project / '.bazelrc'}:", f"  {_IMPORT}")
    context.console.say("To build:", *bazel.by_hand(bazel.command(), ["build", "//..."], project))
    return path


def _check(context: Context, project: Path, workspace: Workspace) -> None:
    bazel_run.check_machine(context)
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
