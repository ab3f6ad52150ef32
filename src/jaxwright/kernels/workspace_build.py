"""Runs Bazel in our own workspace, which compiles kernels and splices wheels."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path

from jaxwright.bazel import caches, configuration, cross, locate, placeholders, rcfile, toolchains
from jaxwright.bazel import options as bazel_options
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.program import Bazel
from jaxwright.bazel.request import BazelRequest, WorkspaceOptions
from jaxwright.downloads import conda, wheels
from jaxwright.downloads.conda_parts import FOR_BAZEL, WHOLE
from jaxwright.downloads.locks import LockedWheel
from jaxwright.errors import JaxwrightError
from jaxwright.frozen import frozen
from jaxwright.host.cache import mark_used
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile, write_if_changed
from jaxwright.host.process import pasteable
from jaxwright.kernels import architectures, repository
from jaxwright.kernels import targets as kernel_targets
from jaxwright.kernels.compile_plan import KernelPlan
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.messages import KernelMessages
from jaxwright.kernels.repository import Inputs
from jaxwright.pipeline.local import Local
from jaxwright.wheel.machines import AARCH64


@frozen(kw_only=True)
class WorkspacePlan:
    local: Local
    #: Of its folder in build/inputs. Each kind of request has its own, so that none changes the
    #: targets of another.
    name: str
    bazel: BazelRequest
    options: WorkspaceOptions
    version_settings: Mapping[str, str]  # The ML_WHEEL_* and SOURCE_DATE_EPOCH values.
    kernels: KernelPlan
    users_folders: tuple[KernelFolder, ...]  # Each gets a compile_commands.json.
    bases: tuple[wheels.Source, ...]  # To download or check first.
    targets: tuple[str, ...]
    early_targets: tuple[str, ...] = ()  # They need no base and no compiler.
    settings: Mapping[str, str] = field(default_factory=dict)  # Of //jaxlib/tools.
    checkout_bazel: str | None = None  # The version of a JAX checkout's Bazel, if that runs too.
    checkout_compiles_cuda: bool = False  # If so, its nvcc decides which GPUs can be asked for.

    @property
    def is_for_plain_bazel(self) -> bool:
        return self.name == configuration.CONFIGURED

    @property
    def wheel_files(self) -> list[wheels.Source]:
        return [*self.bases, *filter(None, [self.kernels.cuda_runtime])]


@frozen
class WorkspaceBuilder:
    context: Context
    plan: WorkspacePlan
    remote_options: Sequence[str]
    output_base: Path | None = None  # Set for a build that is to reuse no result.

    @property
    def root(self) -> Path:
        return self.plan.local.workspace.root

    @property
    def request_folder(self) -> Path:
        return self.plan.local.workspace.inputs / self.plan.name

    @property
    def rc_file(self) -> Path:
        return self.root / rcfile.GENERATED if self.plan.is_for_plain_bazel else self._own_rc

    @property
    def bazel_version(self) -> str:
        """That of .bazelversion, unless a gRPC server is to be used and may refuse it."""
        context, local = self.context, self.plan.local
        usual = local.workspace.bazel_version
        if not caches.uses_grpc([*self.plan.options.everything, *self.remote_options]):
            return usual
        newer = local.locks.toolchain(locate.FOR_GRPC).version
        # An offline folder that was fetched without the flag has only the usual one.
        is_at_hand = not context.offline or locate.lock_file(context.offline, newer).exists()
        return max(usual, newer, key=rcfile.release_of) if is_at_hand else usual

    @property
    def bazel_path(self) -> str | None:
        """With a checkout to compile, --bazel_path is for that, and its version may differ."""
        is_ours = self.plan.checkout_bazel in (None, self.bazel_version)
        return self.plan.bazel.path if is_ours else None

    def program(self, bazel: Bazel) -> list[str]:
        options = self.plan.bazel.startup_options
        if self.plan.checkout_bazel:  # Two workspaces cannot share an output base or an rc file.
            options = tuple(o for o in options if not o.startswith(("--output_base", "--bazelrc")))
        own = [] if self.plan.is_for_plain_bazel else configuration.startup_options(self._own_rc)
        return [*bazel.command(), *own, *options, *caches.fresh(self.output_base, "workspace")]

    def rc_text(self, bazel_version: str = "", gpus: Sequence[str] = ()) -> str:
        plan, cache, user_rc = self.plan, self.context.cache, self.plan.options.user_rc
        version = bazel_version or self.bazel_version
        common = placeholders.options(cache, version)
        common += configuration.repository_options(
            plan.local.tools, self._toolchain_folders, self.request_folder
        )
        common += [f"--repo_env={name}={value}" for name, value in plan.version_settings.items()]
        capabilities = ",".join(gpus or plan.kernels.architectures)
        settings = {"cuda_compute_capabilities": capabilities, **plan.settings}
        options = [f"--//jaxlib/tools:{name}={value}" for name, value in settings.items() if value]
        options += [f"--platforms={cross.PLATFORM}"] * (plan.kernels.machine == AARCH64)
        options += caches.disk_options(cache, version, rcfile.last_values(user_rc.always))
        options += [*self.remote_options, *plan.options.given]
        return rcfile.generated(caches.startup_options(cache, user_rc.startup), options, common)

    def download_commands(self) -> Iterator[str]:
        """For a dry run."""
        context = self.context
        for wheel in self.plan.wheel_files:
            if isinstance(wheel, LockedWheel) and not wheels.is_ready(context, wheel):
                command = wheels.download_command(wheel, wheels.path_of(context, wheel).parent)
                yield f"  {pasteable(command, env=wheels.index_for(context, wheel))}"
        for lock in self.plan.kernels.locks:
            part = WHOLE if lock == self.plan.kernels.packages else FOR_BAZEL
            if not conda.is_ready(context, lock, part):
                yield f"  {pasteable(conda.install_command(context, lock, part))}"

    def bazel_commands(self) -> Iterator[str]:
        """For a dry run."""
        from jaxwright.bazel import dry_run

        def build(bazel: Bazel) -> list[str]:
            return bazel_run.build_command(self.program(bazel), self.plan.targets)

        place = self.bazel_version, self.root, self.bazel_path, self.plan.local.locks
        command = None if self.plan.is_for_plain_bazel else build
        return dry_run.commands(self.context, *place, None, command)

    def prepare(self) -> Bazel:
        """Find Bazel, and download what the cache folder lacks, all at once."""
        context, plan, workspace = self.context, self.plan, self.plan.local.workspace
        with workspace.locked(context):
            versions = [self.bazel_version, workspace.bazel_version]
            bazel = locate.choose(context, versions, self.root, self.bazel_path, plan.local.locks)
        jobs = [
            functools.partial(toolchains.install, context, lock)
            for lock in plan.kernels.toolchains.values()
            if not toolchains.is_ready(context, lock)
        ]
        if packages := plan.kernels.packages:
            jobs.append(functools.partial(conda.install, context, packages))
        is_slow = bool(jobs) and not plan.is_for_plain_bazel
        lacking = [one for one in plan.wheel_files if not wheels.is_ready(context, one)]
        files = [one for one in lacking if isinstance(one, Path)]
        jobs += [functools.partial(wheels.prepare, context, file) for file in files]
        if locked := [one for one in lacking if one not in files]:
            jobs.append(functools.partial(wheels.prepare, context, *locked))

        def start_bazel() -> None:
            bazel.install(context)
            # The server can start, and load the rules, while the rest still downloads.
            if is_slow and plan.early_targets:
                with workspace.locked(context):
                    self._write_rc(bazel)
                    program, targets = self.program(bazel), ["--nobuild", *plan.early_targets]
                    bazel_run.build(context, "Starting Bazel", program, self.root, targets)

        context.children.in_parallel([start_bazel, *jobs])
        if plan.kernels.cuda_runtime:
            cross.unpack_runtime(context, plan.kernels.cuda_runtime)
        for lock in plan.kernels.locks:
            mark_used(conda.prefix_of(context, lock))
        for wheel in (source for source in plan.wheel_files if isinstance(source, LockedWheel)):
            mark_used(wheels.path_of(context, wheel).parent)
        return bazel

    def configure(self, bazel: Bazel, inputs: Inputs) -> None:
        """Write what Bazel reads. The workspace must be locked."""
        context, kernels, labels = self.context, self.plan.kernels, []
        gpus: Sequence[str] = ()
        if nvcc := kernels.toolchains.get("nvcc"):
            or_ptx = self.plan.checkout_compiles_cuda
            gpus = architectures.compilable(context, nvcc, kernels.architectures, or_ptx=or_ptx)
        if inputs.headers:
            if self.plan.users_folders:
                from jaxwright.kernels import compile_commands

                compile_commands.write(context, kernels, self.plan.users_folders, inputs.headers)
            packages = conda.prefix_of(context, kernels.packages) if kernels.packages else None
            files = {**inputs.files, **dict(kernel_targets.files(kernels, packages))}
            inputs, labels = replace(inputs, files=files), kernel_targets.labels(kernels)
        repository.write(self.request_folder, inputs, labels)
        self._write_rc(bazel, gpus)

    def build(self, bazel: Bazel, inputs: Inputs) -> dict[str, list[HashedFile]]:
        """Return each target's outputs, which last for as long as the workspace is locked."""
        self.configure(bazel, inputs)
        context, targets = self.context, self.plan.targets
        # We read the outputs, whatever the user's rc files say of downloading them.
        arguments = [
            "--remote_download_outputs=all",
            *(caches.NONE if self.output_base else ()),
            *targets,
        ]
        messages = self._messages()

        @functools.cache  # nvcc repeats each for every architecture.
        def warn(line: str) -> None:
            if not context.console.verbose:
                context.console.warn(messages.with_real_paths(line))

        try:
            outputs = bazel_run.build(
                context,
                "Building with Bazel",
                self.program(bazel),
                self.root,
                arguments,
                on_compiler_warning=warn,
            )
        except JaxwrightError as error:
            messages.explain(error)
            raise
        if empty := [target for target in targets if not outputs.get(target)]:
            raise JaxwrightError(f"{empty[0]} made no wheel.")
        return outputs

    def _messages(self) -> KernelMessages:
        kernels = self.plan.kernels
        folders = {f"request/{n}": real for n, real in kernel_targets.real_folders(kernels).items()}
        return KernelMessages(folders | {n: str(f) for n, f in self._toolchain_folders.items()})

    @property
    def _toolchain_folders(self) -> dict[str, Path]:
        kernels = self.plan.kernels
        return configuration.toolchain_folders(
            self.context, kernels.toolchains, kernels.cuda_runtime
        )

    @property
    def _own_rc(self) -> Path:
        return self.request_folder.with_name(f"{self.request_folder.name}.bazelrc")

    def _write_rc(self, bazel: Bazel, gpus: Sequence[str] = ()) -> None:
        placeholders.write(self.context.cache, bazel.version)
        text, startup = self.rc_text(bazel.version, gpus), self.plan.bazel.startup_options
        _, home_rc = bazel_options.ambient_rc_files(startup, self.context.environ)
        # For the owner alone: Bazel options can hold credentials.
        write_if_changed(self._own_rc, configuration.whole_rc(self.root, home_rc, text), 0o600)
        if configuration.takes_over(self.root, self.request_folder):
            write_if_changed(self.root / rcfile.GENERATED, text, 0o600)
