"""One request, taken from its command line to wheels. `build`, `release` and `fetch` share it."""

import argparse
import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxwright.bazel import caches, locate
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.locate import Bazel
from jaxwright.configuration import Configuration
from jaxwright.console import Console
from jaxwright.errors import JaxwrightError
from jaxwright.fetch import missing
from jaxwright.fetch.locks import CondaLock, Locks
from jaxwright.kernels import editors
from jaxwright.output import publish
from jaxwright.output.publish import Built
from jaxwright.planning import architectures, bases
from jaxwright.planning.plan import Plan, make_plan
from jaxwright.plugins import library
from jaxwright.request.options import Options
from jaxwright.source import finding, preflight
from jaxwright.source.checkout import Checkout
from jaxwright.source.compiling import Compiler
from jaxwright.source.machine import Machine
from jaxwright.tools import ToolPython
from jaxwright.wheel import cache_alone, versions
from jaxwright.wheel.kinds import Kind
from jaxwright.wheel.targets import NATIVE
from jaxwright.workspace import Workspace


@dataclass
class Job:
    console: Console
    workspace: Workspace
    tools: ToolPython
    plan: Plan
    bazel_path: str | None
    remote_options: list[str]
    checkout: Checkout | None = None
    bazel_locks: list[CondaLock] = field(default_factory=list)  # Of the Bazels that we brought.
    _output_base: Path | None = None  # Set for a build that is to use no cache.

    @classmethod
    @contextlib.contextmanager
    def planned(
        cls,
        console: Console,
        args: argparse.Namespace,
        clone_into: Path,
        options: Options | None = None,
    ) -> Iterator["Job"]:
        """Holds the JAX checkout, if there is one, for as long as the job lasts."""
        options = options or Options.from_arguments(args, os.environ)
        remote = caches.remote_options(args.remote_cache, args.remote_executor)
        workspace = Workspace.find()
        bazel_run.check_machine(workspace.root)
        tools = ToolPython.find(console, args.python_bin_path)
        if options.compute_capabilities == "local":
            options = replace(options, compute_capabilities=architectures.of_local_gpus(console))

        locks, keep = Locks(workspace.lock_folder), None if args.dry_run else clone_into
        with finding.opened(console, args.jax_source, locks, clone_into=keep) as checkout:
            plan = make_plan(options, tools.python, workspace, os.environ, checkout)
            if plan.unread and not args.dry_run:
                missing.fetch(console, [base.source for base in plan.unread])
                plan = make_plan(options, tools.python, workspace, os.environ, checkout)
            if plan.source and plan.source.checkout.bazel_release < (8,):
                bazel_run.check_path(plan.source.checkout.root, "Move the JAX checkout.")

            for note in plan.notes:
                console.note(note)
            for warning in plan.warnings:
                console.warn(warning)
            if checkout:
                console.say(f"JAX {checkout.version} in {checkout.root}:")
                for base in plan.bases:
                    console.say(f"  {base.project.name}: {base.origin} ({base.reason.strip(',')})")
            if (args.remote_cache or args.remote_executor) and not args.dry_run:
                remote = caches.reachable_options(console, args.remote_cache, args.remote_executor)
            yield cls(console, workspace, tools, plan, args.bazel_path, remote, checkout)

    @property
    def locks(self) -> Locks:
        return Locks(self.workspace.lock_folder)

    @functools.cached_property
    def compiler(self) -> Compiler | None:
        source = self.plan.source
        if source and self._output_base:
            source = replace(
                source,
                startup_options=(*source.startup_options, *_fresh(self._output_base / "jax")),
                command_options=(*source.command_options, *caches.NONE),
            )
        return Compiler(source, Machine.read(), self.remote_options) if source else None

    def forget_caches(self, folder: Path) -> None:
        """Makes the build do all of its work again, in `folder`."""
        self._output_base = folder

    def check_output_folder(self) -> None:
        plan = self.plan
        files = [base.source for base in plan.bases if isinstance(base.source, Path)]
        packages = [path for found in plan.users_kernels for path in found.package_folders]
        publish.check_folder(plan.options.output_path, files, [*plan.options.overlays, *packages])

    @contextlib.contextmanager
    def built(self) -> Iterator[list[Built]]:
        """The wheels, which stay where Bazel put them for as long as this lasts."""
        compiler, workspace, plan = self.compiler, self.workspace, self.plan
        if plan.options.target == NATIVE:
            library.check_overlaid(self.console, (f for w in plan.wheels for f in w.overlay))
        theirs = self.ready_to_compile(compiler) if compiler else None
        ours = None
        if plan.wheels:
            # Before the compile, so that a failed download does not come after hours.
            with workspace.reserved(self.console):
                ours = self.bazel_for_workspace()
            self.fetch(ours)
        self.bazel_locks = [bazel.lock for bazel in (ours, theirs) if bazel and bazel.lock]
        finished = self._compile(compiler, theirs) if compiler and theirs else []
        with workspace.reserved(self.console), tempfile.TemporaryDirectory() as scratch:
            if plan.options.cache_alone:
                timestamp = versions.source_date_epoch(plan.version_settings)
                path = cache_alone.write(workspace.source, Path(scratch), plan.suffix, timestamp)
                finished.append(Built.of(path))
            yield [*(self._package(ours) if ours else ()), *finished]

    def bazel_for_workspace(self) -> Bazel:
        version, path = self.workspace.bazel_version, self.bazel_path
        # --bazel_path is for the checkout, whose Bazel may not be ours.
        if self.plan.source and self.plan.source.checkout.bazel_version != version:
            path = None
        return locate.choose(self.console, version, self.workspace.root, path, self.locks)

    def ready_to_compile(self, compiler: Compiler) -> Bazel:
        with self.console.step("Checking the compiler and this machine"):
            preflight.check(self.console, compiler.build, compiler.machine, compiler.output_root)
        return self.configure_checkout(compiler)

    def configure_checkout(self, compiler: Compiler) -> Bazel:
        version = compiler.build.checkout.bazel_version
        bazel = locate.choose(self.console, version, compiler.root, self.bazel_path, self.locks)
        missing.fetch(self.console, (), [bazel.lock])
        bazel.make_runnable()
        compiler.configure()
        return bazel

    def fetch(self, bazel: Bazel) -> None:
        """All that our own workspace needs, at once."""
        locks = [bazel.lock, *self.plan.kernels.toolchains.values()]
        missing.fetch(self.console, [base.source for base in self.plan.bases], locks)
        bazel.make_runnable()

    def _compile(self, compiler: Compiler, bazel: Bazel) -> list[Built]:
        """Makes the bases that come from source. Returns the wheels that are finished already."""
        build = compiler.build
        outputs = compiler.compile(self.console, bazel)
        paths = {project: outputs[target].path for project, target in build.bases.items()}
        for project, path in paths.items():
            bases.check_compiled(path, project, self.plan.python, build.checkout.version)
        missing.fetch(self.console, paths.values())
        self.plan = self.plan.with_compiled(paths)
        finished = [outputs[target].path for target in build.pass_through.values()]
        # The checkout's Bazel may use another hash function for its events.
        return [Built.of(path, "source") for path in finished]

    @property
    def configuration(self) -> Configuration:
        plan, suffix = self.plan, self.plan.options.version_suffix
        settings: dict[str, object] = {"strip": "true"} if plan.options.strip else {}
        if suffix is not None:
            settings |= {"version_suffix": suffix} if suffix else {"release": "true"}
        options = [f"--repo_env={name}={value}" for name, value in plan.version_settings.items()]
        options += [*self.remote_options, *plan.bazel_options]
        return Configuration(
            self.workspace,
            self.tools,
            plan.kernels,
            plan.bases,
            options,
            plan.wheels,
            settings,
            plan.options.target,
        )

    def configure(self) -> None:
        for base in (base for base in self.plan.bases if base.project.kind is Kind.JAXLIB):
            editors.write(self.console, self.plan.kernels, self.plan.users_kernels, base.path)
        self.configuration.write()

    def program(self, bazel: Bazel) -> list[str]:
        """Two workspaces cannot share an output base, so with a checkout that option is its."""
        options = self.plan.options.bazel_startup_options
        if self.plan.source:
            options = tuple(o for o in options if not o.startswith(("--output_base", "--bazelrc")))
        fresh = _fresh(self._output_base / "ours") if self._output_base else ()
        return [*bazel.command(), *options, *fresh]

    def _package(self, bazel: Bazel) -> list[Built]:
        self.configure()
        arguments = [*(caches.NONE if self._output_base else ())]
        arguments += [wheel.target for wheel in self.plan.wheels]
        title, root = "Building with Bazel", self.workspace.root
        outputs = bazel_run.build(self.console, title, self.program(bazel), root, arguments)
        built = []
        for wheel in self.plan.wheels:
            files = {file.path.suffix: file for file in outputs.get(wheel.target, [])}
            if ".whl" not in files:
                raise JaxwrightError(f"{wheel.target} made no wheel.")
            built.append(
                Built(files[".whl"], wheel.base.origin, wheel.base.reason, files.get(".zip"))
            )
        return built


def _fresh(output_base: Path) -> tuple[str, ...]:
    """With no server, nothing is left running in a folder that is about to go."""
    return f"--output_base={output_base}", "--batch"
