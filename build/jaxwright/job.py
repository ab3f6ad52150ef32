"""One request, taken from its command line to wheels. `build` and `fetch` share the first steps."""

import argparse
import contextlib
import functools
import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from jaxwright import process
from jaxwright.bazel import caches, configure, locate
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.events import Output
from jaxwright.bazel.locate import Bazel
from jaxwright.console import Console
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.fetch import conda, wheels
from jaxwright.fetch.locks import Locks
from jaxwright.files import cache_folder, sha256_of
from jaxwright.output.publish import Built
from jaxwright.planning import architectures, bases
from jaxwright.planning.options import Options
from jaxwright.planning.plan import Plan, make_plan
from jaxwright.source import finding, preflight
from jaxwright.source.compiling import Compiler
from jaxwright.source.machine import Machine
from jaxwright.tools import ToolPython
from jaxwright.wheel.tags import ARCHITECTURE
from jaxwright.workspace import Workspace


@dataclass
class Job:
    console: Console
    workspace: Workspace
    tools: ToolPython
    plan: Plan
    bazel_path: str | None
    remote_options: list[str]

    @classmethod
    @contextlib.contextmanager
    def planned(
        cls, console: Console, args: argparse.Namespace, clone_into: Path
    ) -> Iterator["Job"]:
        """Holds the JAX checkout, if there is one, for as long as the job lasts."""
        if (platform.system(), platform.machine()) != ("Linux", ARCHITECTURE):
            raise UsageError(f"Builds run on Linux x86-64, not {platform.platform(terse=True)}.")
        options = Options.from_arguments(args, os.environ)
        remote = caches.remote_options(args.remote_cache, args.remote_executor)
        workspace = Workspace.find()
        bazel_run.check_path(cache_folder(), "Set JAXWRIGHT_CACHE_DIR to another folder.")
        bazel_run.check_path(workspace.root, "Move it, or pip install it and run `jaxwright`.")
        tools = ToolPython.find(console, args.python_bin_path)
        if options.compute_capabilities == "local":
            options = replace(options, compute_capabilities=architectures.of_local_gpus(console))

        locks, keep = Locks(workspace.lock_folder), None if args.dry_run else clone_into
        with finding.opened(console, args.jax_source, locks, clone_into=keep) as checkout:
            plan = make_plan(options, tools.python, workspace, os.environ, checkout)
            if plan.unread and not args.dry_run:
                _prepare(console, [base.source for base in plan.unread if base.source])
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
            yield cls(console, workspace, tools, plan, args.bazel_path, remote)

    @property
    def locks(self) -> Locks:
        return Locks(self.workspace.lock_folder)

    @functools.cached_property
    def compiler(self) -> Compiler | None:
        source = self.plan.source
        return Compiler(source, Machine.read(), self.remote_options) if source else None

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
        if bazel.lock and not conda.is_ready(bazel.lock):
            conda.install(self.console, bazel.lock)
        bazel.make_runnable()
        compiler.configure()
        return bazel

    def fetch(self, bazel: Bazel) -> None:
        """All that our own workspace needs, at once."""
        locks = [lock for lock in (bazel.lock, *self.plan.toolchains.values()) if lock]
        installs = [
            functools.partial(conda.install, self.console, lock)
            for lock in locks
            if not conda.is_ready(lock)
        ]
        _prepare(self.console, [base.source for base in self.plan.bases if base.source], installs)
        bazel.make_runnable()

    def compile(self, compiler: Compiler, bazel: Bazel) -> list[Built]:
        """Makes the bases that come from source. Returns the wheels that are finished already."""
        build = compiler.build
        outputs = compiler.compile(self.console, bazel)
        paths = {project: outputs[target].path for project, target in build.bases.items()}
        for project, path in paths.items():
            bases.check_compiled(path, project, self.plan.python, build.checkout.version)
        _prepare(self.console, list(paths.values()))
        self.plan = self.plan.with_compiled(paths)
        finished = [outputs[target].path for target in build.pass_through.values()]
        # The checkout's Bazel may use another hash function for its events.
        return [Built(Output(path, sha256_of(path)), "source", "") for path in finished]

    def configure(self) -> None:
        configure.configure(self.plan, self.tools, self.workspace, self.remote_options)

    def program(self, bazel: Bazel) -> list[str]:
        """Two workspaces cannot share an output base, so with a checkout that option is its."""
        options = self.plan.options.bazel_startup_options
        if self.plan.source:
            options = tuple(o for o in options if not o.startswith(("--output_base", "--bazelrc")))
        return [*bazel.command(), *options]

    def package(self, bazel: Bazel) -> list[Built]:
        self.configure()
        targets = [wheel.target for wheel in self.plan.wheels]
        title, root = "Building with Bazel", self.workspace.root
        outputs = bazel_run.build(self.console, title, self.program(bazel), root, targets)
        built = []
        for wheel in self.plan.wheels:
            if len(files := outputs.get(wheel.target, [])) != 1:
                raise JaxwrightError(
                    f"{wheel.target} made {len(files)} files instead of one wheel."
                )
            built.append(Built(files[0], wheel.base.origin, wheel.base.reason))
        return built


def _prepare(
    console: Console,
    sources: list[wheels.Source],
    also: list["functools.partial[None]"] | None = None,
) -> None:
    missing = [source for source in sources if not wheels.is_ready(source)]
    jobs = [functools.partial(wheels.prepare, console, source) for source in missing]
    process.in_parallel([*jobs, *(also or ())])
