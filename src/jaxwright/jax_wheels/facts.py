"""Reads, once, everything that a plan of JAX's wheels depends on."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from jaxwright import cuda
from jaxwright.bazel import options as bazel_options
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.rcfile import RcOptions
from jaxwright.bazel.request import WorkspaceRc
from jaxwright.bazel.workspace import SOURCE
from jaxwright.downloads import offline
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.jax_wheels import bases, jax_base, overlays
from jaxwright.jax_wheels.base_version import VersionChooser, installed_release
from jaxwright.jax_wheels.candidates import Candidate, CandidateReader
from jaxwright.jax_wheels.checkout import finding
from jaxwright.jax_wheels.checkout.checkout import Checkout
from jaxwright.jax_wheels.checkout.comparison import Comparison
from jaxwright.jax_wheels.checkout_plan import Clang
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.jax_wheels.source_reasons import SortedOptions, sort_options
from jaxwright.kernels import architectures, conda_packages
from jaxwright.kernels.folder import CPU, CUDA, KernelFolder
from jaxwright.kernels.option_files import OptionFiles
from jaxwright.pipeline.local import Local
from jaxwright.wheel import provenance
from jaxwright.wheel.distributions import DISTRIBUTIONS, JAX, Distribution
from jaxwright.wheel.info import WheelInfo, wheel_paths
from jaxwright.wheel.machines import Machine
from jaxwright.wheel.overlay import OverlayFile
from jaxwright.wheel.provenance import PatchRecord

if TYPE_CHECKING:  # Most builds have no patch.
    from jaxwright.jax_wheels.patching import Patching

_OUR_KERNELS = {CPU: "jaxlib/kernels", CUDA: "jax_plugins/cuda/kernels"}


@frozen
class SetFacts:
    """What there is for one machine, Python and CUDA release."""

    machine: Machine
    python: Python
    cuda_major: int
    projects: tuple[Distribution, ...]
    gpus: tuple[str, ...]  # The architectures that were asked for, if any.
    packages: CondaLock | None  # What the kernel folders want from conda-forge.
    #: A prebuilt base for each wheel that no flag sends to the compiler.
    candidates: Mapping[Distribution, Candidate] = field(default_factory=dict)
    no_base: bases.NoBaseError | None = None  # Why one is missing, if that is so.
    jax: bases.Base | None = None  # If jax is to be built, and a prebuilt one fits.
    patched: Mapping[Distribution, tuple[OverlayFile, ...]] = field(default_factory=dict)
    unread: tuple[bases.Base, ...] = ()  # To be changed, but a dry run did not download them.

    @property
    def prebuilt(self) -> dict[Distribution, bases.Base]:
        found = {project: candidate.base for project, candidate in self.candidates.items()}
        return found | ({JAX: self.jax} if self.jax else {})


@frozen
class Facts:
    # What the request itself names.
    local: Local
    options: SortedOptions
    checkout: Checkout | None
    checkout_named_rc: RcOptions  # The --bazelrc files, as the checkout's Bazel finds them.
    clang: Clang | None
    base_files: tuple[WheelInfo, ...]
    overlay_files: tuple[OverlayFile, ...]
    our_kernels: Mapping[str, KernelFolder]  # By platform.
    users_kernels: tuple[KernelFolder, ...]
    link_files: OptionFiles
    replaced: frozenset[str]  # The projects of which users or the environment have a build of ours.
    why_jax: str  # Why the jax wheel is built, though no checkout is asked for its own.
    sets: tuple[SetFacts, ...]

    # What the search for bases found.
    version: Version | None = None  # None if the user's files, or each set's Python, decide.
    compiled_version: Version | None = None  # Unless a prebuilt wheel of the same set decides it.
    clean_head: str | None = None  # The checkout's commit, if no wheel differs from it.
    why_no_nightly: str = ""

    # What came of fitting the user's changes to those bases.
    patches: tuple[PatchRecord, ...] = ()
    overlay_records: Mapping[Path, str] = field(default_factory=dict)  # The text of each new one.
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@contextlib.contextmanager
def gather(context: Context, request: JaxRequest) -> Iterator[Facts]:
    """Read the facts, and hold the JAX checkout for as long as they are in use."""
    if request.kinds and request.layer:
        bazel_run.check_machine(context, "Our layer", "Or pass --nolayer, which needs no compiler.")
    local = Local.read(context, request.install, request.python_bin_path)
    request.check_fits(local.install_into)
    ambient = bazel_options.ambient_rc_files(request.bazel.startup_options, context.environ)
    rc_files, own_paths = [*filter(None, ambient)], _own_paths(context, request, local)
    clones = None if request.dry_run else request.clone_into or context.offline or context.cache
    with contextlib.ExitStack() as held:
        download_context = held.enter_context(context.for_downloads(request.dry_run))
        checkout = held.enter_context(
            finding.opened(context, request.jax_source, rc_files, clone_into=clones)
        )
        patching = None
        if request.patches:
            from jaxwright.jax_wheels.patching import Patching

            patching = Patching.read(download_context, request, checkout)
            if checkout:
                checkout = held.enter_context(patching.copy_of(checkout, rc_files, own_paths))
        comparison = Comparison(context, checkout, own_paths) if checkout else None
        reader = _Reader(context, download_context, request, comparison, patching)
        facts = reader.with_bases(reader.inputs(local, checkout))
        if patching or facts.why_jax or facts.overlay_files:
            facts = reader.with_changes(facts)
        yield facts


@frozen
class _Reader:
    context: Context
    download_context: Context
    request: JaxRequest
    comparison: Comparison | None
    patching: "Patching | None"

    def inputs(self, local: Local, checkout: Checkout | None) -> Facts:
        """Read the files and folders that the request names."""
        context, request = self.context, self.request
        files = tuple(map(WheelInfo.of, wheel_paths(request.base_wheels)))
        majors = request.cuda_majors or (bases.cuda_major_of(files) or cuda.DEFAULT_MAJOR,)
        rc = WorkspaceRc.read(context, local.workspace, request.bazel)
        options = sort_options(request, rc, checkout, majors, context.environ)
        overlay_files = overlays.read(request.overlays)
        copts = options.workspace.values_of("--copt", "--cxxopt")
        paths = dict.fromkeys(path.resolve() for path in request.kernels)
        folders = tuple(KernelFolder.read(path, copts) for path in paths)
        packages = {
            machine: conda_packages.read(
                context, self.download_context, request, folders, local.locks, majors, machine
            )
            for machine in request.machines
            if machine.has_toolchain
        }
        settings = bazel_options.repo_settings(options.in_effect if checkout else ())
        gpus = request.compute_capabilities or settings.get("HERMETIC_CUDA_COMPUTE_CAPABILITIES")
        sets = tuple(
            SetFacts(
                machine,
                python,
                major,
                tuple(Distribution.of(kind, major) for kind in request.kinds),
                architectures.asked_for(context, gpus, major)
                if request.gpu_platform == "CUDA"
                else (),
                packages.get(machine, {}).get(major),
            )
            for machine in request.machines
            for python in request.pythons or (local.python,)
            for major in majors
        )
        is_patched = bool(self.patching and self.patching.changes(JAX))
        ours = _OUR_KERNELS if request.kinds and request.layer else {}
        return Facts(
            local=local,
            options=options,
            checkout=checkout,
            checkout_named_rc=request.bazel.named_rc(checkout.root) if checkout else rc.named,
            clang=Clang.find(context, request.native_flags.get("clang_path")) if checkout else None,
            base_files=files,
            overlay_files=overlay_files,
            our_kernels={p: KernelFolder.read(SOURCE / path, copts) for p, path in ours.items()},
            users_kernels=folders,
            link_files=OptionFiles.read(options.workspace.values_of("--linkopt")),
            replaced=request.published if request.layer else _replaced(request, local),
            why_jax=jax_base.why_built(request, overlay_files, is_patched, bool(checkout)),
            sets=sets,
        )

    def with_bases(self, facts: Facts) -> Facts:
        """Find the release or nightly to build on, and each set's prebuilt wheels of it."""
        request, files, comparison = self.request, facts.base_files, self.comparison
        users_jax = jax_base.users_file(files) if facts.why_jax else None
        for one in () if users_jax else facts.sets:
            bases.check_any_is_for(files, one.projects)
        if users_jax and not (comparison or request.base_version):  # As any base of theirs does.
            request = replace(request, base_version=Version(users_jax.version.public))
        forced = {kind for reason in facts.options.reasons for kind in reason.kinds}
        wanted = [(project, one.python) for one in facts.sets for project in one.projects]
        chooser = VersionChooser(
            self.download_context,
            self.context,
            request,
            facts.local.locks,
            comparison,
            wanted,
            forced,
        )
        environment, installed = facts.local.install_into, None
        if environment and (wanted or facts.why_jax) and not request.names_a_base(comparison):
            installed = installed_release(environment, builds_jax=bool(facts.why_jax))
        version = chooser.pin_installed(installed) if installed else chooser.choose(files)

        is_chosen = request.from_source is not None
        reader = CandidateReader(self.context, comparison, request.dry_run, is_chosen)
        sets = []
        for one in facts.sets:
            reusable = [project for project in one.projects if project.kind not in forced]
            found, error = bases.find_prebuilt(
                reusable, one.python, one.machine, files, version, chooser.locks
            )
            candidates = reader.read(list(found.values()), bool(one.gpus))
            sets.append(replace(one, candidates=candidates, no_base=error))
        may_compile = comparison and _may_compile(request, sets)
        return replace(
            facts,
            local=replace(facts.local, locks=chooser.locks),
            sets=tuple(sets),
            version=version,
            compiled_version=chooser.compiled_version,
            clean_head=comparison.clean_head() if comparison and may_compile else None,
            why_no_nightly=chooser.why_no_nightly,
            warnings=tuple(chooser.warnings),
        )

    def with_changes(self, facts: Facts) -> Facts:
        """Find the base of `jax`, and fit the patches and overlays to the bases."""
        from jaxwright.jax_wheels.archives import Archives
        from jaxwright.jax_wheels.overlay_record import OverlayFitter

        request, local = self.request, facts.local
        archives = Archives(self.context, self.download_context, local, request.dry_run)
        if self.patching or facts.why_jax:
            from jaxwright.jax_wheels.changes import with_patches

            facts = with_patches(facts, archives, self.patching, self.comparison)
        overlay = OverlayFitter(archives, request.names_a_base(self.comparison), facts.checkout)
        if facts.checkout or not any(one.no_base for one in facts.sets):  # The plan says why not.
            prebuilt = {p: base for one in facts.sets for p, base in one.prebuilt.items()}
            files = overlay.fit(request.overlays, facts.overlay_files, prebuilt)
            facts = replace(facts, overlay_files=files)
        return replace(
            facts,
            local=replace(local, locks=archives.locks),
            sets=tuple(replace(one, unread=tuple(archives.unread)) for one in facts.sets),
            overlay_records=overlay.records,
            notes=(*facts.notes, *archives.notes, *overlay.notes),
        )


def _replaced(request: JaxRequest, local: Local) -> frozenset[str]:
    """Name the wheels that must be built even if unchanged, or an earlier build would stay."""
    names = set(request.published)
    for project in DISTRIBUTIONS:
        installed = local.install_into.installed(project.name) if local.install_into else []
        is_editable = request.editable and jax_base.was_built(request.output_path / project.stem)
        if is_editable or any(package.read_text(provenance.FILE_NAME) for package in installed):
            names.add(project.name)
    return frozenset(names)


def _own_paths(context: Context, request: JaxRequest, local: Local) -> list[Path]:
    """They may lie in the checkout, and are no change to it."""
    outputs = [request.output_path, context.offline or Path(offline.DEFAULT), context.cache]
    inputs = [*request.patches, *request.overlays, *request.base_wheels, *request.kernels]
    return [*outputs, *filter(None, [request.index]), *inputs, local.workspace.lock_folder]


def _may_compile(request: JaxRequest, sets: Iterable[SetFacts]) -> bool:
    found = [one.candidates.get(project) for one in sets for project in one.projects]
    return bool(request.pass_through or request.compute_capabilities) or any(
        not c or c.not_comparable or c.other_changes for c in found
    )
