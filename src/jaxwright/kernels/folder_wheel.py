"""The wheel of a folder of kernels, which our own Bazel rules compile. It is a `WheelKind`."""

import contextlib
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel import options as bazel_options
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.request import WorkspaceOptions, WorkspaceRc
from jaxwright.bazel.workspace import SOURCE
from jaxwright.checks.report import Report
from jaxwright.downloads import wheels
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import LockedWheel
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile
from jaxwright.kernels import architectures, conda_packages, diagnostics, headers
from jaxwright.kernels.compile_plan import plan_kernels
from jaxwright.kernels.diagnostics import Diagnostics
from jaxwright.kernels.folder import CUDA, KernelFolder
from jaxwright.kernels.option_files import OptionFiles
from jaxwright.kernels.repository import Inputs
from jaxwright.kernels.request import FolderRequest
from jaxwright.kernels.workspace_build import WorkspaceBuilder, WorkspacePlan
from jaxwright.pipeline import summary
from jaxwright.pipeline.built import Built, BuiltWheel
from jaxwright.pipeline.local import Local
from jaxwright.pipeline.plan import Origin, Plan, WheelKey, common_fields
from jaxwright.wheel import elf, manylinux, names, versions
from jaxwright.wheel.kernel_pack import PackedKernels
from jaxwright.wheel.standalone import Standalone

if TYPE_CHECKING:
    from jaxwright.pipeline.fetch import Downloads, Packages


@frozen
class Facts:
    local: Local
    options: WorkspaceOptions
    version_settings: Mapping[str, str]
    folder: KernelFolder
    link_files: OptionFiles
    package_needs: tuple[str, ...]  # The platform tags that the package's native files need.
    gpus: Mapping[int, tuple[str, ...]]  # Those that were asked for, for each CUDA release.
    packages: Mapping[int, CondaLock]


@frozen
class BazelRun:
    """There is one for each CUDA release. The first also compiles the CPU's library."""

    workspace: WorkspacePlan
    destinations: Mapping[str, str]  # Where the library of each Bazel target is installed.
    extra: str  # The wheel's extra that brings NVIDIA's libraries.


@frozen(kw_only=True)
class FolderPlan(Plan):
    name: str
    version: Version | None
    folder: KernelFolder
    min_jaxlib: Version
    info: Mapping[str, bytes]
    package_needs: tuple[str, ...]
    headers: LockedWheel
    runs: tuple[BazelRun, ...]
    diagnostics: Diagnostics

    @property
    def gcc(self) -> CondaLock:
        return self.runs[0].workspace.kernels.toolchains["cxx"]


@contextlib.contextmanager
def gather(context: Context, request: FolderRequest) -> Iterator[Facts]:
    bazel_run.check_machine(context, "`kernels`")
    local = Local.read(context, request.install)
    options = WorkspaceRc.read(context, local.workspace, request.bazel).with_options(
        [*request.diagnostics.bazel_options, *request.bazel.options]
    )
    copts = options.values_of("--copt", "--cxxopt")
    folder = KernelFolder.read(request.folder, copts, request.name if request.project else "")
    machine = request.machine
    needs = (
        manylinux.platform_needed(f.source, str(f.source), machine.name) for f in folder.package
    )
    has_cuda = CUDA in folder.platforms and request.with_cuda is not False
    majors = (request.cuda_majors or (cuda.DEFAULT_MAJOR,))[: None if has_cuda else 1]
    gpus = request.compute_capabilities if has_cuda else None
    with context.for_downloads(request.dry_run) as download_context:
        packages = conda_packages.read(
            context, download_context, request, [folder], local.locks, majors, machine
        )
        yield Facts(
            local=local,
            options=options,
            version_settings=bazel_options.version_settings((), context.environ),
            folder=folder,
            link_files=OptionFiles.read(options.values_of("--linkopt")),
            package_needs=tuple(filter(None, needs)),
            gpus={major: architectures.asked_for(context, gpus, major) for major in sorted(majors)},
            packages=packages,
        )


def plan(request: FolderRequest, facts: Facts) -> FolderPlan:
    local, folder = facts.local, facts.folder
    jaxlib = headers.jaxlib_of(request.min_jaxlib, local.tools.python, local.locks)
    runs = tuple(_run(request, facts, jaxlib, major) for major in facts.gpus)
    _check_declared(request, facts, runs)
    has_cuda = bool(runs[0].workspace.kernels.architectures)
    notes = [
        *request.idle("it is for a project with its own build", "config_setting", "exclude"),
        *request.idle("this wheel suits any Python", "python_version"),
        *request.idle_for_kernels(has_cuda=has_cuda, packages=facts.packages),
    ]
    return FolderPlan(
        **common_fields(request, local),
        wheels={WheelKey(request.name): Origin()},
        python=local.python,
        timestamp=versions.source_date_epoch(facts.version_settings),
        packed_folders=folder.package_folders,
        notes=tuple(notes),
        warnings=folder.warnings,
        name=request.name,
        version=request.version,
        folder=folder,
        min_jaxlib=request.min_jaxlib,
        info=request.project.info if request.project else {},
        package_needs=facts.package_needs,
        headers=jaxlib,
        runs=runs,
        diagnostics=replace(
            request.diagnostics, debug="--config=debug" in facts.options.everything
        ),
    )


def _run(request: FolderRequest, facts: Facts, jaxlib: LockedWheel, major: int) -> BazelRun:
    places, extra = _destinations(request, facts.folder), cuda.EXTRA
    if len(facts.gpus) > 1:  # The wheel's start-up code knows each library by its folder.
        extra, cuda_place = cuda.extra_for(major), {CUDA: f"{places[CUDA]}{major}"}
        places = places | cuda_place if major == min(facts.gpus) else cuda_place
    kernels = plan_kernels(
        [(request.name, facts.folder)],
        places,
        facts.local.locks,
        cuda_major=major,
        gpus=facts.gpus[major],
        link_files=facts.link_files,
        packages=facts.packages.get(major),
        is_standalone=True,
        machine=request.machine,
    )
    package = f"@jaxwright_request//kernels/{kernels.names[0]}"
    destinations = {f"{package}:{name}.pack": to for name, to in kernels.destinations.items()}
    workspace = WorkspacePlan(
        local=facts.local,
        name=f"kernels-{kernels.names[0]}" + f"-cuda{major}" * (major != min(facts.gpus)),
        bazel=request.bazel,
        options=facts.options,
        version_settings=facts.version_settings,
        kernels=kernels,
        users_folders=(facts.folder,) if major == min(facts.gpus) else (),
        bases=(jaxlib,),
        targets=tuple(destinations),
    )
    return BazelRun(workspace, destinations, extra)


def _check_declared(request: FolderRequest, facts: Facts, runs: Sequence[BazelRun]) -> None:
    if not request.project:
        return
    accepted = SpecifierSet(facts.local.locks.release(request.min_jaxlib).jax_requires_jaxlib)
    is_enough = any(
        Version(one.version) >= request.min_jaxlib for one in accepted if one.operator == ">="
    )
    request.project.check_requires_jax(request.min_jaxlib, jax_is_enough=is_enough)
    projects = {cuda.LIBRARIES[name][1] for name in facts.folder.settings.nvidia_libraries}
    for run in runs:
        if lock := run.workspace.kernels.toolchains.get("nvidia"):
            major = run.workspace.kernels.cuda_major
            linked = {package.name: package.version for package in lock.packages}
            lines = (cuda.requirement(project, major, linked) for project in filter(None, projects))
            request.project.check_offers(
                run.extra, sorted(line.partition(";")[0] for line in lines)
            )


def _destinations(request: FolderRequest, folder: KernelFolder) -> dict[str, str]:
    platforms = folder.platforms - ({CUDA} if request.with_cuda is False else set())
    if request.with_cuda and CUDA not in platforms:
        raise UsageError(f"--enable_cuda was given, but {folder.path} has no .cu file.")
    if not platforms:
        raise UsageError(f"--noenable_cuda leaves nothing: {folder.path} has only .cu files.")
    return {name: f"{names.plugin_package(request.name)}/{name}" for name in sorted(platforms)}


def describe(context: Context, plan: FolderPlan) -> Iterator[str]:
    from jaxwright.bazel import dry_run

    titles = (title for run in plan.runs for title in run.workspace.kernels.titles.values())
    version = versions.with_label(plan.version, plan.diagnostics.label(())) if plan.version else ""
    row = plan.name, str(version or "0.0.0+<fingerprint>"), "none", ", ".join(titles), "0"
    yield from summary.plan_table(plan.python, plan.output_path, [row])
    yield plan.folder.describe(plan.runs[0].workspace.kernels.destinations)
    for workspace in (run.workspace for run in plan.runs):
        builder = WorkspaceBuilder(context, workspace, workspace.bazel.remote_options)
        yield from dry_run.rc_file(builder.rc_file, builder.rc_text())
        yield from ("\nCommands:", *builder.download_commands(), *builder.bazel_commands())


@contextlib.contextmanager
def build(context: Context, plan: FolderPlan) -> Iterator[Built]:
    first, details = plan.runs[0].workspace, []
    packs: list[PackedKernels] = []
    remote = first.bazel.reachable_options(context)
    builders = [WorkspaceBuilder(context, run.workspace, remote) for run in plan.runs]
    bazels = [builder.prepare() for builder in builders]
    with context.scratch() as scratch:
        with first.local.workspace.locked(context):
            for run, builder, bazel in zip(plan.runs, builders, bazels, strict=True):
                outputs = builder.build(bazel, Inputs(wheels.path_of(context, plan.headers)))
                for target, to in run.destinations.items():
                    # A copy, since the next run writes to the same place.
                    file = shutil.copyfile(outputs[target][0].path, scratch / f"{len(packs)}.zip")
                    pack = PackedKernels.read(file, to)
                    packs.append(_with_extra(pack, run.extra))
                    major = f" {run.workspace.kernels.cuda_major}" * (len(plan.runs) > 1)
                    line = summary.describe_library(pack.library)
                    details.append(re.sub("^CUDA", f"CUDA{major}", line))
            path = _write(plan, packs, scratch)
        if bundled := sorted({name for pack in packs for name in pack.bundled}):
            details.append(f"Bundled: {', '.join(bundled)}.")
        details.append(f"It needs jaxlib>={plan.min_jaxlib}.")
        details += diagnostics.how_to_run(context, plan.gcc, parse_wheel_filename(path.name)[1])
        yield Built({WheelKey(plan.name): BuiltWheel(HashedFile.of(path), details=(*details,))})


def _with_extra(pack: PackedKernels, extra: str) -> PackedKernels:
    requires = [line.replace(f'"{cuda.EXTRA}"', f'"{extra}"') for line in pack.library.requires]
    return replace(pack, library=replace(pack.library, requires=requires))


def _needed_from_the_machine(packs: Sequence[PackedKernels], scratch: Path) -> Iterator[str]:
    for pack in (pack for pack in packs if pack.library.platform_needed.startswith("linux_")):
        with (file := scratch / "library").open("wb") as opened:
            opened.writelines(pack.members[pack.library.path].chunks())
        yield from facts.needed if (facts := elf.describe(file)) else ()


def _write(plan: FolderPlan, packs: Sequence[PackedKernels], folder: Path) -> Path:
    label = plan.diagnostics.label(_needed_from_the_machine(packs, folder))
    return Standalone.of_kernels(
        plan.name,
        packs,
        start_up=(SOURCE / "jaxlib/kernels/__init__.py").read_bytes(),
        python=[file.compressed(folder / "spool") for file in plan.folder.package],
        python_needs=plan.package_needs,
        oldest_jaxlib=plan.min_jaxlib,
        info=plan.info,
        machine=plan.runs[0].workspace.kernels.machine.name,
    ).write(folder, plan.version, plan.timestamp, label)


def check(
    context: Context, plan: FolderPlan, built: Built, beside: Sequence[Path]
) -> Report | None:
    if not plan.smoke:
        return None
    from jaxwright.kernels import testing
    from jaxwright.kernels.source_tree import SourceTree

    tree = SourceTree.read(plan.folder.path, [plan.output_path, context.cache], alone=True)
    return testing.smoke(
        context, built.paths[WheelKey(plan.name)], None, plan.tests, tree, plan.gcc
    )


def downloads(context: Context, plan: FolderPlan) -> "Downloads":
    from jaxwright.downloads import emulator
    from jaxwright.kernels import testing
    from jaxwright.pipeline.fetch import Downloads

    compiled = [run.workspace.kernels for run in plan.runs]
    toolchains = [lock for kernels in compiled for lock in kernels.locks]
    if is_emulated := plan.smoke and compiled[0].machine.is_emulated:
        toolchains += emulator.locks_for(context, plan.locks, plan.python)

    def packages() -> "Iterator[Packages]":
        with context.scratch() as scratch:  # A wheel with no kernels has the same requirements.
            wheel = _write(plan, [], scratch)
            python = Path(sys.executable)
            if is_emulated:
                python = emulator.python(context, plan.locks, plan.python)
            yield from testing.packages(context, wheel, python, plan.tests)

    first = plan.runs[0].workspace
    builder = WorkspaceBuilder(context, first, first.bazel.remote_options)
    return Downloads(
        wheels=[plan.headers, *filter(None, (kernels.cuda_runtime for kernels in compiled))],
        releases=[plan.locks.release(plan.min_jaxlib)],
        toolchains=toolchains,
        bazels=dict.fromkeys([first.local.workspace.bazel_version, builder.bazel_version]),
        packages=packages() if plan.smoke else (),
    )
