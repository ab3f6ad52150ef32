"""The wheels of a project that has a build of its own. It is a `WheelKind`."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import parse_wheel_filename

from jaxwright import cuda
from jaxwright.bazel import run as bazel_run
from jaxwright.checks.report import Report
from jaxwright.downloads import conda, conda_pins, offline
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host import pythons
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.process import pasteable
from jaxwright.kernels import architectures, conda_packages
from jaxwright.kernels.compile_plan import toolchains_for
from jaxwright.kernels.project import wheel
from jaxwright.kernels.project.plan import ProjectBuild
from jaxwright.kernels.project.source import ProjectSource
from jaxwright.kernels.request import BAZEL_FLAGS, Pep517Request
from jaxwright.pipeline import summary
from jaxwright.pipeline.built import Built
from jaxwright.pipeline.local import Local
from jaxwright.pipeline.plan import Origin, Plan, WheelKey, common_fields
from jaxwright.wheel import ffi, versions

if TYPE_CHECKING:
    from jaxwright.pipeline.fetch import Downloads, Packages

# These backends ask for their tools only on a machine that lacks them.
_TOOLS = {"scikit-build-core": ("cmake", "ninja"), "meson-python": ("ninja", "patchelf")}


@frozen
class Facts:
    local: Local
    source: ProjectSource
    has_cuda: bool
    interpreters: Mapping[Python, Path | CondaLock]  # Each program, or the lock that brings one.
    gpus: Mapping[int, tuple[str, ...]]  # Those that were asked for, for each CUDA release.
    packages: Mapping[int, CondaLock]
    timestamp: int


@frozen(kw_only=True)
class ProjectPlan(Plan):
    builds: Mapping[WheelKey, ProjectBuild]


@contextlib.contextmanager
def gather(context: Context, request: Pep517Request) -> Iterator[Facts]:
    bazel_run.check_machine(context, "`kernels`")
    if request.install is not None and len(request.cuda_majors) > 1:
        raise UsageError("--install takes one wheel, so name one --cuda_major_version.")
    local = Local.read(context, request.install)
    request.check_fits(local.install_into)
    with context.for_downloads(request.dry_run) as download_context:
        interpreters: dict[Python, Path | CondaLock] = {}
        for python in sorted(_pythons(context, request, local)):
            found = pythons.find(context, python, *filter(None, [local.install_into, local.tools]))
            interpreters[python] = (
                found.executable
                if found and found.has_headers
                else conda_pins.python(download_context, local.locks, python)
            )
        outputs = [request.output_path, context.offline or Path(offline.DEFAULT), context.cache]
        source = ProjectSource.read(request.pyproject, outputs)
        has_cuda = source.has_cuda if request.with_cuda is None else request.with_cuda
        majors = (request.cuda_majors or (cuda.DEFAULT_MAJOR,))[: None if has_cuda else 1]
        gpus = request.compute_capabilities if has_cuda else None
        yield Facts(
            local=local,
            source=source,
            has_cuda=has_cuda,
            interpreters=interpreters,
            gpus={major: architectures.asked_for(context, gpus, major) for major in majors},
            packages=conda_packages.read(
                context, download_context, request, [], local.locks, majors
            ),
            timestamp=versions.source_date_epoch(context.environ),
        )


def _pythons(context: Context, request: Pep517Request, local: Local) -> tuple[Python, ...]:
    allowed, name = request.pyproject.requires_python, request.pyproject.name

    def is_allowed(python: Python) -> bool:
        return any(f"3.{python.minor}.{patch}" in allowed for patch in (0, 99))

    wanted = request.pythons or (local.python,)
    if not (misfit := next((python for python in wanted if not is_allowed(python)), None)):
        return wanted
    others = sorted(map(Python, range(10, 20)), key=lambda p: abs(p.minor - misfit.minor))
    nearest = next(filter(is_allowed, others), None)
    if request.pythons or request.install is not None or not nearest:
        raise UsageError(f"{name} requires Python {allowed}, which leaves out {misfit}.")
    context.console.note(f"{name} requires Python {allowed}, so it is built for {nearest}.")
    return (nearest,)


def plan(request: Pep517Request, facts: Facts) -> ProjectPlan:
    builds, has_cuda = {}, facts.has_cuda
    for python, interpreter in facts.interpreters.items():
        for major, gpus in facts.gpus.items():
            cuda_major = major if has_cuda else None
            toolchains = toolchains_for(facts.local.locks, cuda_major, with_libraries=has_cuda)
            toolchains |= {"packages": facts.packages[major]} if facts.packages else {}
            toolchains["ccache"] = facts.local.locks.toolchain("ccache")
            label = cuda.label(major) if len(facts.gpus) > 1 else ""
            key = WheelKey("+".join(filter(None, [request.pyproject.name, label])), python)
            builds[key] = ProjectBuild(
                source=facts.source,
                python=python,
                interpreter=interpreter,
                cuda_major=cuda_major,
                architectures=(gpus or cuda.DEFAULT_ARCHITECTURES[major]) if has_cuda else (),
                has_asked_architectures=bool(gpus),
                toolchains=toolchains,
                min_jaxlib=request.min_jaxlib,
                config_settings=request.config_settings,
                exclude=request.exclude,
                diagnostics=request.diagnostics,
                label=label,
            )
    notes = [
        *request.idle("the project's own backend builds it", *BAZEL_FLAGS, "version"),
        *request.idle_for_kernels(has_cuda=has_cuda, packages=facts.packages),
    ]
    return ProjectPlan(
        **common_fields(request, facts.local),
        wheels=dict.fromkeys(builds, Origin()),
        python=next(iter(facts.interpreters)),
        timestamp=facts.timestamp,
        notes=tuple(notes),
        builds=builds,
    )


def describe(context: Context, plan: ProjectPlan) -> Iterator[str]:
    for number, (key, project) in enumerate(plan.builds.items()):
        source, python, compiled = project.source, project.interpreter, "its own build"
        if project.cuda_major:
            how = "" if project.has_asked_architectures else "by default "
            compiled += f", with CUDA {project.cuda_major} ({how}{' '.join(project.architectures)})"
        row = key.name, source.pyproject.version or "its own", "none", compiled, "0"
        yield from [""] * (number > 0)
        yield from summary.plan_table(project.python, plan.output_path, [row])
        which = f"conda-forge's {python.version}" if isinstance(python, CondaLock) else python
        count = len(source.tree.files)
        yield f"  {source.pyproject.backend} builds a copy of its {count} files."
        yield f"  Python: {which}"
        oldest = f"the project's pin, or else the oldest that it allows from {ffi.OLDEST_JAXLIB}"
        yield f"  jaxlib: {project.min_jaxlib or oldest}"
        for lock in project.toolchains.values():
            yield f"  From conda-forge: {' '.join(lock.specs)}"
        for name, value in project.config_settings.items():
            yield f"  Setting: {name}={value}"
        if missing := [lock for lock in project.locks if not conda.is_ready(context, lock)]:
            yield "\nCommands:"
            yield from (f"  {pasteable(conda.install_command(context, lock))}" for lock in missing)


@contextlib.contextmanager
def build(context: Context, plan: ProjectPlan) -> Iterator[Built]:
    built = Built()
    with context.scratch() as scratch:
        for key, project in plan.builds.items():
            # One that is tagged abi3 or py3 serves later Pythons too.
            serving = (
                earlier
                for other, earlier in built.wheels.items()
                if other.name == key.name
                and project.python.runs(parse_wheel_filename(earlier.output.path.name)[3])
            )
            made = next(serving, None) or wheel.make(context, project, plan.timestamp, scratch)
            built.wheels[key] = made
        yield built


def check(context: Context, plan: ProjectPlan, built: Built, beside: Sequence[Path]) -> Report:
    """A project's wheels are audited, except those that are built for finding faults."""
    from jaxwright.checks.audit.suite import run_audit

    paths = [*dict.fromkeys(built.paths.values())]
    is_diagnostic = any(project.diagnostics for project in plan.builds.values())
    audit = Report(()) if is_diagnostic else run_audit(context, paths, {}, brief=True)
    results = list(audit.checks)
    for key, project in plan.builds.items() if plan.smoke and not audit.exit_status else ():
        from jaxwright.kernels import testing

        context.console.say(f"\n{project.title}:")
        python = conda_pins.program_of(context, project.interpreter)
        tree, gcc = project.source.tree, project.toolchains["cxx"]
        results += testing.smoke(context, built.paths[key], python, plan.tests, tree, gcc).checks
    return Report(tuple(results))


def downloads(context: Context, plan: ProjectPlan) -> "Downloads":
    from jaxwright.pipeline.fetch import Downloads

    return Downloads(
        pythons=[project.python for project in plan.builds.values()],
        toolchains=[lock for project in plan.builds.values() for lock in project.locks],
        packages=(group for p in plan.builds.values() for group in _packages(context, plan, p)),
    )


def _packages(context: Context, plan: ProjectPlan, project: ProjectBuild) -> "Iterator[Packages]":
    from jaxwright.kernels import testing
    from jaxwright.kernels.project import backend

    python = conda_pins.program_of(context, project.interpreter)
    with backend.opened(context, project) as hooks:
        hooks.install_requirements()
    more = {tool for name in _TOOLS.keys() & hooks.installed.keys() for tool in _TOOLS[name]}
    exact = [*hooks.installed.values(), *sorted(more - hooks.installed.keys())]
    yield f"what builds {project.title}", python, ["--no-deps", *exact]
    if plan.smoke:
        with context.scratch() as scratch:  # Only the built wheel says what it requires.
            path = wheel.make(context, project, plan.timestamp, scratch).output.path
            yield from testing.packages(context, path, python, plan.tests)
