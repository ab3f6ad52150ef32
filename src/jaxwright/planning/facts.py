"""Reads, once, everything that a plan depends on."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel import options as bazel_options
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.rcfile import RcOptions
from jaxwright.bazel.workspace import SOURCE, Workspace
from jaxwright.checkout import finding
from jaxwright.checkout.checkout import Checkout
from jaxwright.checkout.comparison import Comparison
from jaxwright.downloads import offline, pins
from jaxwright.downloads.locks import Locks
from jaxwright.errors import UsageError
from jaxwright.host import pythons
from jaxwright.host.abi import Python
from jaxwright.host.context import Context, leaving_nothing
from jaxwright.host.pythons import Interpreter
from jaxwright.native import plugin_library
from jaxwright.native.kernel_folder import CPU, CUDA, KernelFolder
from jaxwright.planning import bases, overlays
from jaxwright.planning.base_version import VersionChooser
from jaxwright.planning.candidates import Candidate, CandidateReader
from jaxwright.planning.checkout_build import Clang
from jaxwright.planning.source_reasons import SortedOptions, sort_options
from jaxwright.request.request import KernelsRequest, PluginRequest, Request
from jaxwright.wheel import manylinux
from jaxwright.wheel.info import WheelInfo, wheel_paths
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.projects import Project

_OUR_KERNELS = {CPU: "jaxlib/kernels", CUDA: "jax_plugins/cuda/kernels"}


@dataclass(frozen=True)
class SetFacts:
    """What is on offer for one Python and one CUDA release."""

    python: Python
    cuda_major: int
    projects: tuple[Project, ...]
    gpus: tuple[str, ...]  # The architectures that were asked for, if any.
    #: A prebuilt base for each wheel that no flag sends to the compiler.
    candidates: Mapping[Project, Candidate]
    no_base: bases.NoBaseError | None  # Why one is missing, if that is so.


@dataclass(frozen=True)
class Facts:
    workspace: Workspace
    locks: Locks
    tools: Interpreter
    install_into: Interpreter | None
    options: SortedOptions
    checkout: Checkout | None
    checkout_named_rc: RcOptions  # The --bazelrc files, as the checkout's Bazel finds them.
    clang: Clang | None
    compiled_version: Version | None  # Unless a prebuilt wheel of the same set decides it.
    clean_head: str | None  # The checkout's commit, if no wheel differs from it.
    why_no_nightly: str
    warnings: tuple[str, ...]  # From the search for a base.
    base_files: tuple[WheelInfo, ...]
    overlay_files: tuple[OverlayFile, ...]
    our_kernels: Mapping[str, KernelFolder]  # By platform.
    users_kernels: tuple[KernelFolder, ...]
    #: The platform tags that the native files in a stand-alone kernel folder's package need.
    package_needs: tuple[str, ...]
    plugin: plugin_library.Library | None
    sets: tuple[SetFacts, ...]


@contextlib.contextmanager
def gathered(context: Context, request: Request, clone_into: Path) -> Iterator[Facts]:
    """Read the facts, and hold the JAX checkout for as long as they are in use."""
    workspace = Workspace.find(context)
    locks = Locks.read([*pins.folders(context), *workspace.lock_folders])
    if request.kinds or request.pass_through or isinstance(request.own_wheel, KernelsRequest):
        bazel_run.check_machine(context)
    keep_in = None if request.dry_run else clone_into
    rc_files = bazel_options.ambient_rc_files(request.bazel_startup_options, context.environ)
    opened = finding.opened(context, request.jax_source, rc_files, clone_into=keep_in)
    with contextlib.nullcontext() if request.own_wheel else opened as checkout:
        yield _read(context, request, workspace, locks, checkout)


def _read(
    context: Context,
    request: Request,
    workspace: Workspace,
    locks: Locks,
    checkout: Checkout | None,
) -> Facts:
    own, tools = request.own_wheel, pythons.for_packaging(context, request.python_bin_path)
    named = request.install
    install_into = None if named is None else pythons.for_install(context, named)
    if install_into and request.pythons not in ((), (install_into.python,)):
        raise UsageError(
            f"--python_version={request.pythons[0]}, but --install names a {install_into.python}."
        )

    def named_rc(root: Path) -> RcOptions:
        return RcOptions.read(bazel_options.rc_files(request.bazel_startup_options, root), root)

    user_rc = RcOptions.read([workspace.user_rc], workspace.root)
    files = tuple(map(WheelInfo.of, wheel_paths(request.base_wheels)))
    majors = request.cuda_majors or (bases.cuda_major_of(files) or cuda.DEFAULT_MAJOR,)
    options = sort_options(
        request, workspace, user_rc, named_rc(workspace.root), checkout, majors, context.environ
    )
    overlay_files = overlays.read(request.overlays)
    folders = [own.folder] if isinstance(own, KernelsRequest) else request.kernels
    users_kernels = tuple(map(KernelFolder.read, dict.fromkeys(p.resolve() for p in folders)))
    package = [file.source for folder in users_kernels for file in folder.package] if own else []
    needs = [manylinux.platform_needed(path, str(path)) for path in package]
    plugin = None
    if isinstance(own, PluginRequest):
        plugin = plugin_library.check(context, own.library, [*cuda.DRIVERS, *own.exclude])

    has_cuda = request.gpu_platform == "CUDA"
    if isinstance(own, KernelsRequest):
        has_cuda = CUDA in users_kernels[0].platforms and own.with_cuda is not False
    gpus = _asked_gpus(context, request, options, checkout) if has_cuda else None
    forced = {kind for reason in options.reasons for kind in reason.kinds}
    wanted = {
        (python, major): tuple(Project.of(kind, major) for kind in request.kinds)
        for python in request.pythons or [(install_into or tools).python]
        for major in majors
    }
    asked = {major: cuda.parse_architectures(gpus, major) if gpus else () for major in majors}
    for projects in wanted.values():
        bases.check_any_is_for(files, projects)

    own_paths = _own_paths(context, request, workspace)
    comparison = Comparison(context, checkout, own_paths) if checkout else None
    wheels = [(project, python) for (python, _), projects in wanted.items() for project in projects]
    with leaving_nothing(context) if request.dry_run else contextlib.nullcontext(context) as asking:
        chooser = VersionChooser(asking, context, request, locks, comparison, wheels, forced)
        version, locks = chooser.choose(files), chooser.locks
    reader = CandidateReader(context, comparison, request.dry_run, request.from_source is not None)
    sets = []
    for (python, major), projects in wanted.items():
        reusable = [project for project in projects if project.kind not in forced]
        found, error = bases.find_prebuilt(reusable, python, request.machine, files, version, locks)
        candidates = reader.read(list(found.values()), bool(asked[major]))
        sets.append(SetFacts(python, major, projects, asked[major], candidates, error))

    folders_of = _OUR_KERNELS if request.kinds else {}
    return Facts(
        workspace=workspace,
        locks=locks,
        tools=tools,
        install_into=install_into,
        options=options,
        checkout=checkout,
        checkout_named_rc=named_rc(checkout.root) if checkout else RcOptions([], [], {}),
        clang=Clang.find(context, request.native_flags.get("clang_path")) if checkout else None,
        compiled_version=chooser.compiled_version,
        clean_head=comparison.clean_head() if comparison and _may_compile(request, sets) else None,
        why_no_nightly=chooser.why_no_nightly,
        warnings=tuple(chooser.warnings),
        base_files=files,
        overlay_files=overlay_files,
        our_kernels={p: KernelFolder.read(SOURCE / folder) for p, folder in folders_of.items()},
        users_kernels=users_kernels,
        package_needs=tuple(filter(None, needs)),
        plugin=plugin,
        sets=tuple(sets),
    )


def _own_paths(context: Context, request: Request, workspace: Workspace) -> list[Path]:
    outputs = [request.output_path, context.offline or Path(offline.DEFAULT), context.cache]
    return [
        *outputs,
        *filter(None, [request.index]),
        *request.overlays,
        *request.base_wheels,
        *request.kernels,
        workspace.lock_folder,
    ]


def _may_compile(request: Request, sets: Iterable[SetFacts]) -> bool:
    found = [one.candidates.get(project) for one in sets for project in one.projects]
    return bool(request.pass_through or request.compute_capabilities) or any(
        not c or c.not_comparable or c.other_changes for c in found
    )


def _asked_gpus(
    context: Context, request: Request, options: SortedOptions, checkout: Checkout | None
) -> str | None:
    if request.compute_capabilities != "local":
        as_options = bazel_options.repo_settings(options.in_effect if checkout else ())
        return request.compute_capabilities or as_options.get("HERMETIC_CUDA_COMPUTE_CAPABILITIES")
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    found = re.findall(rb"(\d+)\.(\d)", context.output_of(query) or b"")
    if not found:
        raise UsageError(
            "--cuda_compute_capabilities=local found no GPU: nvidia-smi is missing or lists none.",
            "Name the architectures instead, such as sm_87.",
        )
    return ",".join(f"sm_{int(major + minor)}" for major, minor in found)
