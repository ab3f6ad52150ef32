"""The wheel of a folder of kernels, which our own Bazel rules compile. It is a `WheelKind`."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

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
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile
from jaxwright.kernels import architectures, conda_packages, headers
from jaxwright.kernels.compile_plan import plan_kernels
from jaxwright.kernels.folder import CUDA, KernelFolder
from jaxwright.kernels.option_files import OptionFiles
from jaxwright.kernels.repository import Inputs
from jaxwright.kernels.request import FolderRequest
from jaxwright.kernels.workspace_build import WorkspaceBuilder, WorkspacePlan
from jaxwright.pipeline import summary
from jaxwright.pipeline.built import Built, BuiltWheel
from jaxwright.pipeline.local import Local
from jaxwright.pipeline.plan import Origin, Plan, WheelKey, common_fields
from jaxwright.wheel import manylinux, names, versions
from jaxwright.wheel.kernel_pack import PackedKernels
from jaxwright.wheel.standalone import Standalone

if TYPE_CHECKING:
    from jaxwright.pipeline.fetch import Downloads, Packages


@dataclass(frozen=True)
class Facts:
    local: Local
    options: WorkspaceOptions
    version_settings: Mapping[str, str]
    folder: KernelFolder
    link_files: OptionFiles
    package_needs: tuple[str, ...]  # The platform tags that the package's native files need.
    cuda_major: int
    gpus: tuple[str, ...]
    packages: CondaLock | None


@dataclass(frozen=True, kw_only=True)
class FolderPlan(Plan):
    name: str
    version: Version | None
    folder: KernelFolder
    min_jaxlib: Version
    info: Mapping[str, bytes]
    package_needs: tuple[str, ...]
    headers: LockedWheel
    workspace: WorkspacePlan
    destinations: Mapping[str, str]  # Where the library of each Bazel target is installed.


@contextlib.contextmanager
def gather(context: Context, request: FolderRequest) -> Iterator[Facts]:
    bazel_run.check_machine(context, "`kernels`")
    local = Local.read(context, request.install)
    options = WorkspaceRc.read(context, local.workspace, request.bazel).with_options(
        request.bazel.options
    )
    copts = options.values_of("--copt", "--cxxopt")
    folder = KernelFolder.read(request.folder, copts, request.name if request.info else "")
    machine = request.machine
    needs = (
        manylinux.platform_needed(f.source, str(f.source), machine.name) for f in folder.package
    )
    (major,) = request.cuda_majors or (cuda.DEFAULT_MAJOR,)
    has_cuda = CUDA in folder.platforms and request.with_cuda is not False
    gpus = request.compute_capabilities if has_cuda else None
    with context.for_downloads(request.dry_run) as download_context:
        packages = conda_packages.read(
            context, download_context, request, [folder], local.locks, [major], machine
        )
        yield Facts(
            local=local,
            options=options,
            version_settings=bazel_options.version_settings((), context.environ),
            folder=folder,
            link_files=OptionFiles.read(options.values_of("--linkopt")),
            package_needs=tuple(filter(None, needs)),
            cuda_major=major,
            gpus=architectures.asked_for(context, gpus, major),
            packages=packages.get(major),
        )


def plan(request: FolderRequest, facts: Facts) -> FolderPlan:
    local, folder = facts.local, facts.folder
    jaxlib = headers.jaxlib_of(request.min_jaxlib, local.tools.python, local.locks)
    kernels = plan_kernels(
        [(request.name, folder)],
        _destinations(request, folder),
        local.locks,
        cuda_major=facts.cuda_major,
        gpus=facts.gpus,
        link_files=facts.link_files,
        packages=facts.packages,
        is_standalone=True,
        machine=request.machine,
    )
    package = f"@jaxwright_request//kernels/{kernels.names[0]}"
    destinations = {f"{package}:{name}.pack": to for name, to in kernels.destinations.items()}
    notes = [
        *request.idle("it is for a project with its own build", "config_setting", "exclude"),
        *request.idle("this wheel suits any Python", "python_version"),
        *request.idle_for_kernels(has_cuda=bool(kernels.architectures), packages=facts.packages),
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
        info=request.info,
        package_needs=facts.package_needs,
        headers=jaxlib,
        destinations=destinations,
        workspace=WorkspacePlan(
            local=local,
            name=f"kernels-{kernels.names[0]}",
            bazel=request.bazel,
            options=facts.options,
            version_settings=facts.version_settings,
            kernels=kernels,
            users_folders=(folder,),
            bases=(jaxlib,),
            targets=tuple(destinations),
        ),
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

    builder = WorkspaceBuilder(context, plan.workspace, plan.workspace.bazel.remote_options)
    compiled = ", ".join(plan.workspace.kernels.titles.values())
    row = plan.name, str(plan.version or "0.0.0+<fingerprint>"), "none", compiled, "0"
    yield from summary.plan_table(plan.python, plan.output_path, [row])
    yield plan.folder.describe(plan.workspace.kernels.destinations)
    yield from dry_run.rc_file(builder.rc_file, builder.rc_text())
    yield from ("\nCommands:", *builder.download_commands(), *builder.bazel_commands())


@contextlib.contextmanager
def build(context: Context, plan: FolderPlan) -> Iterator[Built]:
    remote = plan.workspace.bazel.reachable_options(context)
    builder = WorkspaceBuilder(context, plan.workspace, remote)
    bazel = builder.prepare()
    with context.scratch() as scratch:
        with plan.workspace.local.workspace.locked(context):
            outputs = builder.build(bazel, Inputs(wheels.path_of(context, plan.headers)))
            packs = [
                PackedKernels.read(outputs[t][0].path, to) for t, to in plan.destinations.items()
            ]
            path = _write(plan, packs, scratch)
        details = [summary.describe_library(pack.library) for pack in packs]
        if bundled := sorted({name for pack in packs for name in pack.bundled}):
            details.append(f"Bundled: {', '.join(bundled)}.")
        details.append(f"It needs jaxlib>={plan.min_jaxlib}.")
        yield Built({WheelKey(plan.name): BuiltWheel(HashedFile.of(path), details=(*details,))})


def _write(plan: FolderPlan, packs: Sequence[PackedKernels], folder: Path) -> Path:
    return Standalone.of_kernels(
        plan.name,
        packs,
        start_up=(SOURCE / "jaxlib/kernels/__init__.py").read_bytes(),
        python=[file.compressed(folder / "spool") for file in plan.folder.package],
        python_needs=plan.package_needs,
        oldest_jaxlib=plan.min_jaxlib,
        info=plan.info,
        machine=plan.workspace.kernels.machine.name,
    ).write(folder, plan.version, plan.timestamp)


def check(
    context: Context, plan: FolderPlan, built: Built, beside: Sequence[Path]
) -> Report | None:
    if not plan.smoke:
        return None
    from jaxwright.kernels import testing
    from jaxwright.kernels.source_tree import SourceTree

    tree = SourceTree.read(plan.folder.path, [plan.output_path, context.cache], alone=True)
    return testing.smoke(context, built.paths[WheelKey(plan.name)], None, plan.tests, tree)


def downloads(context: Context, plan: FolderPlan) -> "Downloads":
    from jaxwright.downloads import emulator
    from jaxwright.kernels import testing
    from jaxwright.pipeline.fetch import Downloads

    toolchains = plan.workspace.kernels.locks
    if is_emulated := plan.smoke and plan.workspace.kernels.machine.is_emulated:
        toolchains += emulator.locks_for(context, plan.locks, plan.python)

    def packages() -> "Iterator[Packages]":
        with context.scratch() as scratch:  # A wheel with no kernels has the same requirements.
            wheel = _write(plan, [], scratch)
            python = Path(sys.executable)
            if is_emulated:
                python = emulator.python(context, plan.locks, plan.python)
            yield from testing.packages(context, wheel, python, plan.tests)

    builder = WorkspaceBuilder(context, plan.workspace, plan.workspace.bazel.remote_options)
    return Downloads(
        wheels=[plan.headers, *filter(None, [plan.workspace.kernels.cuda_runtime])],
        releases=[plan.locks.release(plan.min_jaxlib)],
        toolchains=toolchains,
        bazels=dict.fromkeys([plan.workspace.local.workspace.bazel_version, builder.bazel_version]),
        packages=packages() if plan.smoke else (),
    )
