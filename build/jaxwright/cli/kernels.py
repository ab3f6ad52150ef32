"""The `kernels` command."""

import argparse
import shutil
from pathlib import Path

from jaxwright.bazel import locate
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.rcfile import split_options
from jaxwright.cli import standalone
from jaxwright.configuration import Configuration
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.fetch import missing
from jaxwright.fetch.locks import Locks
from jaxwright.kernels import editors
from jaxwright.kernels.folder import CUDA, KernelFolder
from jaxwright.kernels.plan import KernelPlan
from jaxwright.output import publish, summary
from jaxwright.planning import architectures, bases
from jaxwright.planning.bases import Base
from jaxwright.tools import ToolPython
from jaxwright.wheel import manylinux, names, tags
from jaxwright.wheel.archive import Member
from jaxwright.wheel.kernel_pack import PackedKernels
from jaxwright.wheel.kinds import DEFAULT_CUDA_MAJOR
from jaxwright.wheel.standalone import Standalone
from jaxwright.workspace import Workspace


def run(args: argparse.Namespace, console: Console) -> int:
    with standalone.scratch_for(console, args) as scratch:
        workspace, tools = Workspace.find(), ToolPython.find(console, None)
        bazel_run.check_machine(workspace.root)
        locks, package = Locks(workspace.lock_folder), f"jax_plugins/{names.module_of(args.name)}"
        headers = bases.for_standalone_headers(args.min_jaxlib, tools.python, locks)
        plan = _plan(console, args, package, headers, locks)
        (folder,) = plan.folders
        publish.check_folder(args.output_path, (), folder.package_folders)

        needs = [manylinux.platform_needed(f.source, str(f.source)) for f in folder.package]
        options = split_options(args.bazel_options)
        configuration = Configuration(workspace, tools, plan, [headers], options)
        payload = [file.compressed(scratch / "spool") for file in folder.package]
        registration = (workspace.source / "jaxlib/kernels/__init__.py").read_bytes()
        payload.append(Member.from_bytes(f"{package}/__init__.py", registration))
        packs = _compile(console, configuration, args.bazel_path, locks, scratch)
        payload += [member for pack in packs for member in pack.members.values()]

        libraries = [pack.library for pack in packs]
        needs += [library.platform_needed for library in libraries]
        wheel = Standalone(
            args.name,
            summary="XLA FFI kernels for JAX",
            platform=tags.for_own_wheel(filter(None, needs)),
            start_up=package.replace("/", "."),
            requirements=[
                f"jax>={plan.oldest_jaxlib}",  # Or pip would upgrade jaxlib alone.
                f"jaxlib>={plan.oldest_jaxlib}",
                *(requirement for library in libraries for requirement in library.requires),
            ],
        )
        details = [*map(summary.describe, libraries), f"It needs jaxlib>={plan.oldest_jaxlib}."]
        return standalone.deliver(console, args, wheel, payload, scratch, details)


def _plan(
    console: Console, args: argparse.Namespace, package: str, headers: Base, locks: Locks
) -> KernelPlan:
    folder = KernelFolder.read(args.folder)
    platforms = folder.platforms - ({CUDA} if args.enable_cuda is False else set())
    if args.enable_cuda and CUDA not in platforms:
        raise UsageError(f"--enable_cuda was given, but {folder.path} has no .cu file.")
    if not platforms:
        raise UsageError(f"--noenable_cuda leaves nothing: {folder.path} has only .cu files.")

    cuda_major, gpus = int(args.cuda_major_version or DEFAULT_CUDA_MAJOR), None
    if CUDA not in platforms and (args.cuda_major_version or args.cuda_compute_capabilities):
        console.note("The CUDA flags have no effect: no .cu file is being compiled.")
    elif asked := args.cuda_compute_capabilities:
        text = architectures.of_local_gpus(console) if asked == "local" else asked
        gpus = architectures.parse(text, cuda_major)
    destinations = {platform: f"{package}/{platform}" for platform in sorted(platforms)}
    gpus = gpus or architectures.DEFAULT[cuda_major]
    return KernelPlan.of([folder], destinations, str(headers.version), cuda_major, gpus, locks)


def _compile(
    console: Console,
    configuration: Configuration,
    bazel_path: str | None,
    locks: Locks,
    scratch: Path,
) -> list[PackedKernels]:
    workspace, plan, (headers,) = (
        configuration.workspace,
        configuration.kernels,
        configuration.bases,
    )
    targets = {f"//jaxlib/tools:{name}_kernels": to for name, to in plan.destinations.items()}
    with workspace.reserved(console):
        bazel = locate.choose(console, workspace.bazel_version, workspace.root, bazel_path, locks)
        missing.fetch(console, [headers.source], [bazel.lock, *plan.toolchains.values()])
        bazel.make_runnable()
        editors.write(console, plan, plan.folders, headers.path)
        configuration.write()
        outputs = bazel_run.build(console, "Compiling", bazel.command(), workspace.root, [*targets])
        # Copies, since the next build in this workspace may replace Bazel's outputs.
        return [
            PackedKernels.read(Path(shutil.copy(file.path, scratch)), folder)
            for target, folder in targets.items()
            for file in outputs[target]
        ]
