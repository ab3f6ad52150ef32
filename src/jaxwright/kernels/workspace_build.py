"""Runs Bazel in our own workspace, which compiles kernels and splices wheels."""

import functools
from collections.abc import Mapping
from pathlib import Path

from jaxwright.bazel import caches, configuration, locate, placeholders, rcfile, toolchains
from jaxwright.bazel import options as bazel_options
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.program import Bazel
from jaxwright.downloads import conda, wheels
from jaxwright.errors import JaxwrightError
from jaxwright.host.cache import mark_used
from jaxwright.host.files import HashedFile, write_if_changed
from jaxwright.jax_wheels import bazel_inputs
from jaxwright.jax_wheels.bases import Base, Compiled, Released
from jaxwright.jax_wheels.builder import Builder
from jaxwright.kernels import compile_commands
from jaxwright.kernels import targets as kernel_targets
from jaxwright.kernels.messages import KernelMessages


class WorkspaceBuilder(Builder):
    @property
    def root(self) -> Path:
        return self.plan.facts.workspace.root

    @property
    def request_folder(self) -> Path:
        """Each kind of request has its own, so that none changes the targets of another."""
        request = self.plan.request
        name = configuration.CONFIGURED if request.configure_only else configuration.BUILT
        if request.own_wheel:
            name = f"kernels-{self.set.kernels.names[0]}"
        return self.plan.facts.workspace.inputs / ("release" if request.is_release else name)

    @property
    def rc_file(self) -> Path:
        is_for_plain_bazel = self.plan.request.configure_only
        return self.root / rcfile.GENERATED if is_for_plain_bazel else self._own_rc

    @property
    def bazel_version(self) -> str:
        """That of .bazelversion, unless a gRPC server is to be used and may refuse it."""
        context, facts = self.context, self.plan.facts
        usual = facts.workspace.bazel_version
        if not caches.uses_grpc([*facts.options.in_workspace, *self.remote_options]):
            return usual
        newer = facts.locks.toolchain(locate.FOR_GRPC).version
        # An offline folder that was fetched without the flag has only the usual one.
        is_at_hand = not context.offline or locate.lock_file(context.offline, newer).exists()
        return max(usual, newer, key=rcfile.release_of) if is_at_hand else usual

    @property
    def bazel_path(self) -> str | None:
        """With a checkout to compile, --bazel_path is for that, and its version may differ."""
        build = self.set.checkout_build
        is_other = build and build.checkout.bazel_version != self.bazel_version
        return None if is_other else self.plan.request.bazel_path

    def program(self, bazel: Bazel) -> list[str]:
        request = self.plan.request
        options = request.bazel_startup_options
        if self.set.checkout_build:  # Two workspaces cannot share an output base or an rc file.
            options = tuple(o for o in options if not o.startswith(("--output_base", "--bazelrc")))
        own = [] if request.configure_only else configuration.startup_options(self._own_rc)
        return [*bazel.command(), *own, *options, *caches.fresh(self.output_base, "workspace")]

    def rc_text(self, bazel_version: str = "") -> str:
        request, facts, kernels = self.plan.request, self.plan.facts, self.set.kernels
        cache, user_rc = self.context.cache, facts.options.user_rc
        version = bazel_version or self.bazel_version
        common = placeholders.options(cache, version)
        common += configuration.repository_options(
            self.context, facts.tools, kernels.toolchains, self.request_folder
        )
        common += [f"--repo_env={n}={value}" for n, value in self.plan.version_settings.items()]
        settings = {
            "cuda_compute_capabilities": ",".join(kernels.architectures),
            "strip": request.strip and "true",
            "version_suffix": request.version_suffix,
            "release": request.version_suffix == "" and "true",
        }
        options = [f"--//jaxlib/tools:{name}={value}" for name, value in settings.items() if value]
        options += caches.disk_options(cache, version, rcfile.last_values(user_rc.always))
        options += [*self.remote_options, *facts.options.for_workspace]
        return rcfile.generated(caches.startup_options(cache, user_rc.startup), options, common)

    def prepare(self) -> Bazel:
        """Find Bazel, and download what the cache folder lacks, all at once."""
        context, workspace, locks = self.context, self.plan.facts.workspace, self.plan.facts.locks
        with workspace.locked(context):
            versions = [self.bazel_version, workspace.bazel_version]
            bazel = locate.choose(context, versions, self.root, self.bazel_path, locks)
        jobs = [
            functools.partial(toolchains.install, context, lock)
            for lock in self.set.kernels.toolchains.values()
            if not toolchains.is_ready(context, lock)
        ]
        if packages := self.set.kernels.packages:
            jobs.append(functools.partial(conda.install, context, packages))
        is_slow = bool(jobs) and not self.plan.request.configure_only
        for source in filter(None, (base.prebuilt for base in self.set.bases)):
            if not wheels.is_ready(context, source):
                jobs.append(functools.partial(wheels.prepare, context, source))

        def start_bazel() -> None:
            bazel.install(context)
            # The server can start, and make the thin wheels, while the rest still downloads.
            if is_slow and (layers := [recipe.layer_target for recipe in self.set.layered]):
                with workspace.locked(context):
                    self._write_rc(bazel)
                    bazel_run.build(
                        context, "Starting Bazel", self.program(bazel), self.root, layers
                    )

        context.children.in_parallel([start_bazel, *jobs])
        for lock in self.set.kernels.locks:
            mark_used(conda.prefix_of(context, lock))
        for origin in (base.origin for base in self.set.bases):
            if isinstance(origin, Released):
                mark_used(wheels.path_of(context, origin.wheel).parent)
        return bazel

    def base_paths(self, compiled: Mapping[str, Path]) -> dict[Base, Path]:
        """`compiled` has the wheel that each of the checkout's targets made."""
        return {
            base: compiled[base.origin.target]
            if isinstance(base.origin, Compiled)
            else wheels.path_of(self.context, base.origin.wheel)
            for base in self.set.bases
        }

    def configure(self, bazel: Bazel, base_paths: Mapping[Base, Path]) -> None:
        """Write what Bazel reads. The workspace must be locked."""
        headers, folders = self.set.headers, self.plan.facts.users_kernels
        if headers and folders and (jaxlib := base_paths.get(headers)):
            compile_commands.write(self.context, self.set.kernels, folders, jaxlib)
        lock = self.set.kernels.packages
        packages = conda.prefix_of(self.context, lock) if lock else None
        bazel_inputs.write(self.request_folder, self.plan, self.set, base_paths, packages)
        self._write_rc(bazel)

    def build(self, bazel: Bazel, base_paths: Mapping[Base, Path]) -> dict[str, list[HashedFile]]:
        """Return each target's outputs, which last for as long as the workspace is locked."""
        self.configure(bazel, base_paths)
        context, targets = self.context, self.set.workspace_targets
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
        for target in (target for target in targets if not outputs.get(target)):
            raise JaxwrightError(f"{target} made no wheel.")
        return outputs

    def _messages(self) -> KernelMessages:
        kernels = self.set.kernels
        folders = {f"request/{n}": real for n, real in kernel_targets.real_folders(kernels).items()}
        for role, lock in kernels.toolchains.items():
            folders[configuration.REPOSITORIES[role]] = str(
                toolchains.repository(self.context, lock)
            )
        return KernelMessages(folders)

    @property
    def _own_rc(self) -> Path:
        return self.request_folder.with_name(f"{self.request_folder.name}.bazelrc")

    def _write_rc(self, bazel: Bazel) -> None:
        placeholders.write(self.context.cache, bazel.version)
        text, startup = self.rc_text(bazel.version), self.plan.request.bazel_startup_options
        _, home_rc = bazel_options.ambient_rc_files(startup, self.context.environ)
        # For the owner alone: Bazel options can hold credentials.
        write_if_changed(self._own_rc, configuration.whole_rc(self.root, home_rc, text), 0o600)
        if configuration.takes_over(self.root, self.request_folder):
            write_if_changed(self.root / rcfile.GENERATED, text, 0o600)
