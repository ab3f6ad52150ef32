"""Reads, once, everything that a plan depends on."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel import options as bazel_options
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.rcfile import RcOptions
from jaxwright.bazel.workspace import SOURCE, Workspace
from jaxwright.downloads import offline, pins
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks
from jaxwright.errors import UsageError
from jaxwright.host import pythons
from jaxwright.host.abi import Python
from jaxwright.host.context import Context, temporary_cache
from jaxwright.host.pythons import Interpreter
from jaxwright.jax_wheels import bases, jax_base, overlays
from jaxwright.jax_wheels.base_version import VersionChooser
from jaxwright.jax_wheels.candidates import Candidate, CandidateReader
from jaxwright.jax_wheels.checkout import finding
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.jax_wheels.checkout.comparison import Comparison
from jaxwright.jax_wheels.checkout_plan import Clang
from jaxwright.jax_wheels.source_reasons import SortedOptions, sort_options
from jaxwright.kernels import conda_packages
from jaxwright.kernels.folder import CPU, CUDA, KernelFolder
from jaxwright.kernels.option_files import OptionFiles
from jaxwright.kernels.project import plan as own_builds
from jaxwright.plugins import library as plugin_library
from jaxwright.request.request import KernelsRequest, Pep517Request, PluginRequest, Request
from jaxwright.wheel import manylinux
from jaxwright.wheel.distributions import JAX, Distribution
from jaxwright.wheel.info import WheelInfo, wheel_paths
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.provenance import PatchRecord

if TYPE_CHECKING:  # Most builds have no patch.
    from jaxwright.jax_wheels.patching import Patching

_OUR_KERNELS = {CPU: "jaxlib/kernels", CUDA: "jax_plugins/cuda/kernels"}


@dataclass(frozen=True)
class SetFacts:
    """What is on offer for one Python and one CUDA release."""

    python: Python
    cuda_major: int
    projects: tuple[Distribution, ...]
    gpus: tuple[str, ...]  # The architectures that were asked for, if any.
    #: A prebuilt base for each wheel that no flag sends to the compiler.
    prebuilt: Mapping[Distribution, Candidate]
    no_base: bases.NoBaseError | None  # Why one is missing, if that is so.
    jax: bases.Base | None = None  # If jax is to be built, and a prebuilt one fits.
    patched: Mapping[Distribution, tuple[OverlayFile, ...]] = field(default_factory=dict)
    unread: tuple[bases.Base, ...] = ()  # To be patched, but a dry run did not download them.
    packages: CondaLock | None = None  # What --conda_packages names.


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
    warnings: tuple[str, ...]  # From the search for a base, and from the patches.
    notes: tuple[str, ...]
    patches: tuple[PatchRecord, ...]
    why_jax: str  # Why the jax wheel is built, though no checkout is asked for its own.
    base_files: tuple[WheelInfo, ...]
    overlay_files: tuple[OverlayFile, ...]
    our_kernels: Mapping[str, KernelFolder]  # By platform.
    users_kernels: tuple[KernelFolder, ...]
    link_files: OptionFiles
    #: The platform tags that the native files in a stand-alone kernel folder's package need.
    package_needs: tuple[str, ...]
    plugin: plugin_library.Library | None
    sets: tuple[SetFacts, ...]
    project: own_builds.ProjectFacts | None


@contextlib.contextmanager
def gathered(context: Context, request: Request, clone_into: Path) -> Iterator[Facts]:
    """Read the facts, and hold the JAX checkout for as long as they are in use."""
    workspace = Workspace.find(context)
    locks = Locks.read([*pins.folders(context), *workspace.lock_folders])
    if (
        request.kinds
        or request.pass_through
        or isinstance(request.own_wheel, KernelsRequest | Pep517Request)
    ):
        bazel_run.check_machine(context)
    keep_in = None if request.dry_run else clone_into
    ambient = bazel_options.ambient_rc_files(request.bazel_startup_options, context.environ)
    rc_files = [*filter(None, ambient)]
    opened = finding.opened(context, request.jax_source, rc_files, clone_into=keep_in)
    with contextlib.ExitStack() as held:
        checkout = None if request.own_wheel else held.enter_context(opened)
        download_context = (
            held.enter_context(temporary_cache(context)) if request.dry_run else context
        )
        patching = None
        if request.patches:
            from jaxwright.jax_wheels.patching import Patching

            patching = Patching.read(download_context, request, checkout)
            if checkout:
                ignored = _own_paths(context, request, workspace)
                checkout = held.enter_context(patching.copy_of(checkout, rc_files, ignored))
        yield _read(context, download_context, request, workspace, locks, checkout, patching)


def _read(
    context: Context,
    download_context: Context,
    request: Request,
    workspace: Workspace,
    locks: Locks,
    checkout: Checkout | None,
    patching: "Patching | None",
) -> Facts:
    """`download_context` is for downloads. In a dry run its cache folder is thrown away."""
    own, tools = request.own_wheel, pythons.for_packaging(context, request.python_bin_path)
    named = request.install
    install_into = None if named is None else pythons.for_install(context, named)
    if install_into and request.pythons not in ((), (install_into.python,)):
        raise UsageError(
            f"--python_version={request.pythons[0]}, but --install names a {install_into.python}."
        )

    def named_rc(root: Path) -> RcOptions:
        return RcOptions.read(bazel_options.rc_files(request.bazel_startup_options, root), root)

    system_rc, home_rc = bazel_options.ambient_rc_files(
        request.bazel_startup_options, context.environ
    )
    user_rcs = {
        path: RcOptions.read([path], workspace.root)
        for path in filter(None, (system_rc, workspace.user_rc, home_rc))
    }
    files = tuple(map(WheelInfo.of, wheel_paths(request.base_wheels)))
    majors = request.cuda_majors or (bases.cuda_major_of(files) or cuda.DEFAULT_MAJOR,)
    options = sort_options(
        request, user_rcs, named_rc(workspace.root), checkout, majors, context.environ
    )
    overlay_files = overlays.read(request.overlays)
    folders = [own.folder] if isinstance(own, KernelsRequest) else request.kernels
    copts = bazel_options.values_of(options.in_workspace, "--copt", "--cxxopt")
    distribution = own.name if isinstance(own, KernelsRequest) and own.info else ""
    users_kernels = tuple(
        KernelFolder.read(path, copts, distribution)
        for path in dict.fromkeys(p.resolve() for p in folders)
    )
    package = [file.source for folder in users_kernels for file in folder.package] if own else []
    needs = [manylinux.platform_needed(path, str(path)) for path in package]
    plugin = None
    if isinstance(own, PluginRequest):
        plugin = plugin_library.check(context, own.library, [*cuda.DRIVERS, *own.exclude])

    has_cuda = request.gpu_platform == "CUDA"
    if isinstance(own, KernelsRequest):
        has_cuda = CUDA in users_kernels[0].platforms and own.with_cuda is not False
    own_build, for_pythons = None, request.pythons or ((install_into or tools).python,)
    if isinstance(own, Pep517Request):
        known = [*filter(None, [install_into]), tools]
        own_build = own_builds.read(context, download_context, request, own, locks, known)
        has_cuda, for_pythons = own_build.has_cuda, tuple(own_build.interpreters)
        majors = majors if has_cuda else majors[:1]
    packages = conda_packages.read(context, download_context, request, users_kernels, locks, majors)
    gpus = _asked_gpus(context, request, options, checkout) if has_cuda else None
    forced = {kind for reason in options.reasons for kind in reason.kinds}
    wanted = {
        (python, major): tuple(Distribution.of(kind, major) for kind in request.kinds)
        for python in for_pythons
        for major in majors
    }
    asked = {major: cuda.parse_architectures(gpus, major) if gpus else () for major in majors}
    is_patched = bool(patching and patching.changes(JAX))
    why_jax = jax_base.why_built(request, overlay_files, is_patched, bool(checkout))
    users_jax = jax_base.users_file(files) if why_jax else None
    for projects in () if users_jax else wanted.values():
        bases.check_any_is_for(files, projects)

    own_paths = _own_paths(context, request, workspace)
    comparison = Comparison(context, checkout, own_paths) if checkout else None
    wheels = [(project, python) for (python, _), projects in wanted.items() for project in projects]
    # The user's jax decides the release of the others, as any base of theirs does.
    its_version = Version(users_jax.version.public) if users_jax and not checkout else None
    pinned = replace(request, base_version=request.base_version or its_version)
    chooser = VersionChooser(download_context, context, pinned, locks, comparison, wheels, forced)
    version, locks = chooser.choose(files), chooser.locks
    reader = CandidateReader(context, comparison, request.dry_run, request.from_source is not None)
    sets = []
    for (python, major), projects in wanted.items():
        reusable = [project for project in projects if project.kind not in forced]
        found, error = bases.find_prebuilt(reusable, python, request.machine, files, version, locks)
        candidates = reader.read(list(found.values()), bool(asked[major]))
        sets.append(
            SetFacts(
                python,
                major,
                projects,
                asked[major],
                candidates,
                error,
                packages=packages.get(major),
            )
        )
    if patching or why_jax:
        from jaxwright.jax_wheels.changes import ChangeReader
        from jaxwright.jax_wheels.patching import Patching

        patching = patching or Patching(download_context, [])
        patching.check_none_is_hidden(overlay_files)
        lock_folders = [*pins.folders(context), *workspace.lock_folders]
        changes = ChangeReader(context, patching, comparison, locks, lock_folders, request.dry_run)
        for number, one in enumerate(sets):
            prebuilt = {project: candidate.base for project, candidate in one.prebuilt.items()}
            default = version or chooser.compiled_version or bases.default_version(one.python)
            release = next((Version(base.version.public) for base in prebuilt.values()), default)
            if jax := changes.jax(users_jax, release, why_jax) if why_jax else None:
                prebuilt[JAX] = jax
            # The plan says why a base is missing, and no patch should be blamed before that.
            patched = (
                {} if one.no_base and not checkout else changes.overlays(one.projects, prebuilt)
            )
            sets[number] = replace(one, jax=jax, patched=patched, unread=tuple(changes.unread))
        locks = changes.locks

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
        warnings=(*chooser.warnings, *(patching.warnings if patching else ())),
        notes=tuple(patching.notes if patching else ()),
        patches=patching.records if patching else (),
        why_jax=why_jax,
        base_files=files,
        overlay_files=overlay_files,
        our_kernels={
            p: KernelFolder.read(SOURCE / folder, copts) for p, folder in folders_of.items()
        },
        users_kernels=users_kernels,
        link_files=OptionFiles.read(bazel_options.values_of(options.in_workspace, "--linkopt")),
        package_needs=tuple(filter(None, needs)),
        plugin=plugin,
        sets=tuple(sets),
        project=own_build,
    )


def _own_paths(context: Context, request: Request, workspace: Workspace) -> list[Path]:
    outputs = [request.output_path, context.offline or Path(offline.DEFAULT), context.cache]
    return [
        *outputs,
        *filter(None, [request.index]),
        *request.patches,
        *request.overlays,
        *request.base_wheels,
        *request.kernels,
        workspace.lock_folder,
    ]


def _may_compile(request: Request, sets: Iterable[SetFacts]) -> bool:
    found = [one.prebuilt.get(project) for one in sets for project in one.projects]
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
