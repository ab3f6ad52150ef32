"""Runs Bazel in our own workspace, which compiles kernels and splices wheels."""

import functools
from collections.abc import Mapping
from pathlib import Path

from jaxwright.bazel import caches, locate, placeholders, rcfile
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.program import Bazel
from jaxwright.downloads import conda, wheels
from jaxwright.errors import JaxwrightError
from jaxwright.execution import bazel_inputs, compile_commands
from jaxwright.execution.builder import Builder
from jaxwright.host.cache import mark_used
from jaxwright.host.files import HashedFile, write_if_changed
from jaxwright.planning.bases import Base, Compiled, Released


class WorkspaceBuilder(Builder):
    @property
    def root(self) -> Path:
        return self.plan.facts.workspace.root

    @property
    def bazel_version(self) -> str:
        return self.plan.facts.workspace.bazel_version

    @property
    def bazel_path(self) -> str | None:
        """With a checkout to compile, --bazel_path is for that, and its version may differ."""
        build = self.set.checkout_build
        is_other = build and build.checkout.bazel_version != self.bazel_version
        return None if is_other else self.plan.request.bazel_path

    def program(self, bazel: Bazel) -> list[str]:
        options = self.plan.request.bazel_startup_options
        if self.set.checkout_build:  # Two workspaces cannot share an output base or an rc file.
            options = tuple(o for o in options if not o.startswith(("--output_base", "--bazelrc")))
        return [*bazel.command(), *options, *caches.fresh(self.output_base, "workspace")]

    def rc_text(self) -> str:
        request, facts, kernels = self.plan.request, self.plan.facts, self.set.kernels
        prefixes = {r: conda.prefix_of(self.context, c) for r, c in kernels.toolchains.items()}
        settings = {
            "python": facts.tools.executable,
            "python_tools": facts.tools.digest,
            "cxx": prefixes.get("cxx"),
            "nvcc": prefixes.get("nvcc"),
            "cuda_compute_capabilities": ",".join(kernels.architectures),
            "strip": request.strip and "true",
            "version_suffix": request.version_suffix,
            "release": request.version_suffix == "" and "true",
        }
        options = [f"--//jaxlib/tools:{name}={value}" for name, value in settings.items() if value]
        cache, user_rc = self.context.cache, facts.options.user_rc
        options += caches.disk_options(
            cache, self.bazel_version, rcfile.last_values(user_rc.always)
        )
        if self._placeholders:
            options += placeholders.options(self._placeholders)
        options += [f"--repo_env={n}={value}" for n, value in self.plan.version_settings.items()]
        options += [*self.remote_options, *facts.options.for_workspace]
        return rcfile.generated(caches.startup_options(cache, user_rc.startup), options)

    def prepare(self) -> Bazel:
        """Find Bazel, and download what the cache folder lacks, all at once."""
        context, workspace = self.context, self.plan.facts.workspace
        with workspace.locked(context):
            version, locks = workspace.bazel_version, self.plan.facts.locks
            bazel = locate.choose(context, version, self.root, self.bazel_path, locks)
        jobs = [
            functools.partial(conda.install, context, lock)
            for lock in self.set.kernels.toolchains.values()
            if not conda.is_ready(context, lock)
        ]
        is_slow = bool(jobs) and not self.plan.request.configure_only
        for source in filter(None, (base.prebuilt for base in self.set.bases)):
            if not wheels.is_ready(context, source):
                jobs.append(functools.partial(wheels.prepare, context, source))

        def start_bazel() -> None:
            bazel.install(context)
            # The server can start, and make the thin wheels, while the rest still downloads.
            if is_slow and (layers := [recipe.layer_target for recipe in self.set.layered]):
                with workspace.locked(context):
                    self._write_rc()
                    bazel_run.build(
                        context, "Starting Bazel", self.program(bazel), self.root, layers
                    )

        context.children.in_parallel([start_bazel, *jobs])
        for lock in self.set.kernels.toolchains.values():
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

    def configure(self, base_paths: Mapping[Base, Path]) -> None:
        """Write what Bazel reads. The workspace must be locked."""
        headers, folders = self.set.headers, self.plan.facts.users_kernels
        if headers and folders and (jaxlib := base_paths.get(headers)):
            compile_commands.write(self.context, self.set.kernels, folders, jaxlib)
        bazel_inputs.write(self.context, self.plan, self.set, base_paths)
        self._write_rc()

    def build(self, bazel: Bazel, base_paths: Mapping[Base, Path]) -> dict[str, list[HashedFile]]:
        """Return each target's outputs, which last for as long as the workspace is locked."""
        self.configure(base_paths)
        targets, title = self.set.workspace_targets, "Building with Bazel"
        arguments = [*(caches.NONE if self.output_base else ()), *targets]
        outputs = bazel_run.build(self.context, title, self.program(bazel), self.root, arguments)
        for target in (target for target in targets if not outputs.get(target)):
            raise JaxwrightError(f"{target} made no wheel.")
        return outputs

    def _write_rc(self) -> None:
        if self._placeholders:
            placeholders.write(self._placeholders)
        # For the owner alone: Bazel options can hold credentials.
        write_if_changed(self.root / rcfile.GENERATED, self.rc_text(), 0o600)

    @property
    def _placeholders(self) -> Path | None:
        """Bazel 9 has no WORKSPACE mode."""
        is_needed = rcfile.release_of(self.bazel_version) >= (9,)
        return self.context.cache / "placeholders" if is_needed else None
