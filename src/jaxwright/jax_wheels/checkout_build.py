"""Runs a checkout's own wheel targets."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import Version

from jaxwright.bazel import caches, locate, rcfile
from jaxwright.bazel import options as bazel_options
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.program import Bazel
from jaxwright.downloads import wheels
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile, expand_home, sha256_of, short_digest, write_if_changed
from jaxwright.jax_wheels import preflight
from jaxwright.jax_wheels.bases import Compiled
from jaxwright.jax_wheels.checkout.git import Repository
from jaxwright.jax_wheels.checkout_plan import CheckoutBuild
from jaxwright.jax_wheels.plan import JaxPlan, SetPlan
from jaxwright.jax_wheels.resources import Resources, cpu_features
from jaxwright.wheel.distributions import Distribution
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.machines import X86_64

_LOCAL_TOOLS = (
    ("CC", ""),
    ("LOCAL_CUDA_PATH", "bin/nvcc"),
    ("LOCAL_CUDNN_PATH", "include/cudnn_version.h"),
)


@frozen
class CheckoutBuilder:
    """For a set that has `checkout_targets`."""

    context: Context
    plan: JaxPlan
    set: SetPlan
    remote_options: Sequence[str]
    output_base: Path | None = None  # Set for a build that is to reuse no result.

    @property
    def build(self) -> CheckoutBuild:
        assert self.set.checkout_build is not None
        return self.set.checkout_build

    @property
    def bazel_version(self) -> str:
        return self.build.checkout.bazel_version

    @property
    def root(self) -> Path:
        return self.build.checkout.root

    @property
    def rc_file(self) -> Path:
        return self.root / rcfile.GENERATED

    def rc_text(self) -> str:
        user_rc, cache = self.build.checkout.user_rc, self.context.cache
        given = rcfile.last_values([*user_rc.always, *self.build.options, *self.remote_options])
        options = caches.disk_options(cache, self.bazel_version, given)
        if given.get("--remote_executor"):
            options.append("--spawn_strategy=remote,local")  # JAX's .bazelrc says local.
        elif "--jobs" not in given:
            options.append(f"--jobs={Resources.read().jobs}")
        if digest := self._local_toolchain_digest():
            options += [f"--{p}action_env=JAXWRIGHT_TOOLCHAIN={digest}" for p in ("", "host_")]
        if self.build.uses_bzlmod and self._git.tracks("MODULE.bazel.lock"):
            # Bazel would rewrite it. Offline, though, it is what finds the registry's files.
            options.append(f"--lockfile_mode={'error' if self.context.offline else 'off'}")
        options += [*self.remote_options, *self.build.options]
        return rcfile.generated(self._startup_defaults(), options)

    def prepare(self) -> Bazel:
        """Check the compiler and the machine, and configure the checkout."""
        bazel_run.check_machine(self.context, "Compiling a JAX checkout")
        checkout = self.build.checkout
        startup = [*checkout.rc.startup, *self._startup_defaults(), *checkout.user_rc.startup]
        given = rcfile.last_values([*startup, *self.build.startup_options])
        default = expand_home(self.context.environ.get("XDG_CACHE_HOME") or "~/.cache")
        output = given.get("--output_base") or given.get("--output_user_root") or default
        with self.context.console.step("Checking the compiler and this machine"):
            preflight.check(self.context, self.build, Resources.read(), Path(output))
        return self._configure()

    def _startup_defaults(self) -> list[str]:
        """A contributor's output base holds hours of work, so it stays wherever it is."""
        checkout = self.build.checkout
        options = caches.startup_options(self.context.cache, checkout.user_rc.startup)
        if checkout.is_clone:
            return options
        earlier = rcfile.RcOptions.read([self.root / rcfile.GENERATED], self.root).startup
        return [o for o in options if o in earlier or not o.startswith("--output_user_root")]

    def _configure(self) -> Bazel:
        """Write the file that upstream's build writes, so that `bazel test` works afterwards."""
        context, locks = self.context, self.plan.locks
        if rcfile.release_of(self.bazel_version) < (8,):
            bazel_run.check_path(self.root, "Move the JAX checkout.")
        if self._git.tracks(rcfile.GENERATED):
            raise UsageError(
                f"Git tracks {self.root / rcfile.GENERATED}, which the build has to rewrite.",
                "Stop tracking it with `git rm --cached`, and run the build again.",
            )
        version, release = self.bazel_version, self.build.checkout.bazel_release
        bazel = locate.choose(context, [version], self.root, self.plan.bazel.path, locks, release)
        bazel.install(context)
        write_if_changed(self.root / rcfile.GENERATED, self.rc_text(), 0o600)
        return bazel

    def program(self, bazel: Bazel) -> list[str]:
        imported = self.build.checkout.imports_generated_rc
        rc = [] if imported else [f"--bazelrc={self.root / rcfile.GENERATED}"]
        fresh = caches.fresh(self.output_base, "checkout")
        return [*bazel.command(), *rc, *self.build.startup_options, *fresh]

    def arguments(self) -> list[str]:
        folder = self.context.offline
        stored = [self._store_option(folder), "--repository_disable_download"] if folder else []
        uncached = caches.NONE if self.output_base else ()
        return [*self.build.command_options, *uncached, *stored, *self.set.checkout_targets]

    def bazel_commands(self) -> Iterator[str]:
        """For a dry run."""
        from jaxwright.bazel import dry_run

        def build(bazel: Bazel) -> list[str]:
            return bazel_run.build_command(self.program(bazel), self.arguments())

        place = self.bazel_version, self.root, self.plan.bazel.path, self.plan.locks
        command = None if self.plan.configure_only else build
        return dry_run.commands(self.context, *place, self.build.checkout.bazel_release, command)

    def compile(self, bazel: Bazel) -> dict[str, Path]:
        """Return the wheel that each target made."""
        context, title = self.context, f"Compiling JAX {self.build.checkout.version}"
        outputs = bazel_run.build(context, title, self.program(bazel), self.root, self.arguments())
        made = {t: _the_wheel(t, outputs.get(t, [])).path for t in self.set.checkout_targets}
        for base in self.set.bases:
            if isinstance(base.origin, Compiled):
                _check_base(made[base.origin.target], base.project, self.set.python, base.version)
                wheels.prepare(context, made[base.origin.target])
        return made

    def fetch_into(self, folder: Path) -> None:
        """Download what the targets need, and compile nothing."""
        context, title = self.context, "Fetching JAX's dependencies"
        program = self.program(self._configure())
        store = self._store_option(folder)
        arguments = [*self.build.command_options, store, *self.set.checkout_targets]
        if self.build.uses_bzlmod:
            bazel_run.build(context, title, program, self.root, arguments, "vendor")
            return
        # Only a download fills the repository cache, and a used output base would make none.
        with context.scratch() as scratch:
            program += caches.fresh(scratch, "checkout")
            options = ["--nobuild", "--experimental_convenience_symlinks=ignore"]
            bazel_run.build(context, title, program, self.root, [*options, *arguments])

    def _local_toolchain_digest(self) -> str | None:
        """Bazel has a local tool in its keys by path alone, and "native" as just that word."""
        options = self.build.in_effect
        settings = bazel_options.repo_settings(options)
        files = [Path(settings[name], part) for name, part in _LOCAL_TOOLS if name in settings]
        parts = [sha256_of(file) for file in files if file.is_file()]
        parts += filter(None, [self.build.clang_version])  # The file may be ccache.
        if any(re.search("native_arch|=native$", option) for option in options):
            parts.append(cpu_features())
        return short_digest(*parts) if parts else None

    @property
    def _git(self) -> Repository:
        return Repository(self.context, self.root)

    def _store_option(self, folder: Path) -> str:
        if self.build.uses_bzlmod:
            return f"--vendor_dir={folder / 'bazel-vendor'}"
        return f"--repository_cache={folder / 'bazel-repositories'}"


def _the_wheel(target: str, outputs: Sequence[HashedFile]) -> HashedFile:
    wheels = [output for output in outputs if output.path.suffix == ".whl"]
    if len(wheels) != 1:
        names = ", ".join(output.path.name for output in outputs) or "no files"
        raise JaxwrightError(f"{target} made {len(wheels)} wheels instead of one: {names}.")
    return wheels[0]


def _check_base(path: Path, project: Distribution, python: Python, version: Version) -> None:
    """A checkout's own rc files can make it build something other than what was asked for."""
    wheel = WheelInfo.of(path)
    is_right = wheel.project == project and wheel.version.base_version == version.base_version
    if not (is_right and python.runs(wheel.tags) and X86_64.runs(wheel.tags)):
        raise JaxwrightError(
            f"The checkout made {path.name}, and not {project.name} {version} for Python {python}."
        )
    wheel.check_is_whole(project)
