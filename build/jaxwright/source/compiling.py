"""Runs a checkout's own wheel targets."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright.bazel import caches, rcfile
from jaxwright.bazel import run as bazel_run
from jaxwright.bazel.locate import Bazel
from jaxwright.console import Console
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.fetch import offline
from jaxwright.files import HashedFile, cache_folder, sha256_of, short_digest, write_if_changed
from jaxwright.request import bazel_options
from jaxwright.source.machine import Machine, cpu_features
from jaxwright.source.translate import SourceBuild

_LOCAL_TOOLS = (
    ("CC", ""),
    ("LOCAL_CUDA_PATH", "bin/nvcc"),
    ("LOCAL_CUDNN_PATH", "include/cudnn_version.h"),
)


@dataclass(frozen=True)
class Compiler:
    """A source build, fitted to this machine."""

    build: SourceBuild
    machine: Machine
    remote_options: Sequence[str]

    @property
    def root(self) -> Path:
        return self.build.checkout.root

    @property
    def output_root(self) -> Path:
        """Where Bazel's files will be."""
        given = rcfile.last_values([*self._own.startup, *self.build.startup_options])
        return Path(
            given.get("--output_base") or given.get("--output_user_root") or caches.output_root()
        )

    def rc_text(self) -> str:
        checkout = self.build.checkout
        given = rcfile.last_values([*self._own.always, *self.build.options, *self.remote_options])
        options = [] if "--disk_cache" in given else caches.disk_options(checkout.bazel_release)
        if given.get("--remote_executor"):
            options.append("--spawn_strategy=remote,local")  # JAX's .bazelrc says local.
        elif "--jobs" not in given:
            options.append(f"--jobs={self.machine.jobs}")
        if digest := self._local_toolchain_digest():
            options += [
                f"--{host}action_env=JAXWRIGHT_TOOLCHAIN={digest}" for host in ("", "host_")
            ]
        if self.build.uses_bzlmod and checkout.git.tracks("MODULE.bazel.lock"):
            # Bazel would rewrite it. Offline, though, it is what finds the registry's files.
            options.append(f"--lockfile_mode={'error' if offline.folder() else 'off'}")
        options += [*self.remote_options, *self.build.options]
        return rcfile.generated(caches.startup_options(self._own), options)

    def configure(self) -> None:
        """Writes the file that upstream's build writes, so that `bazel test` works afterwards."""
        if self.build.checkout.git.tracks(rcfile.GENERATED):
            raise UsageError(
                f"Git tracks {self.root / rcfile.GENERATED}, which the build has to rewrite."
            )
        write_if_changed(self.root / rcfile.GENERATED, self.rc_text(), 0o600)

    def program(self, bazel: Bazel) -> list[str]:
        imported = self.build.checkout.imports(rcfile.GENERATED)
        rc = [] if imported else [f"--bazelrc={self.root / rcfile.GENERATED}"]
        return [*bazel.command(), *rc, *self.build.startup_options]

    def arguments(self) -> list[str]:
        folder = offline.folder()
        stored = [self._store_option(folder), "--repository_disable_download"] if folder else []
        return [*self.build.command_options, *stored, *self.build.targets]

    def compile(self, console: Console, bazel: Bazel) -> dict[str, HashedFile]:
        """The wheel that each target made."""
        title = f"Compiling JAX {self.build.checkout.version}"
        outputs = bazel_run.build(console, title, self.program(bazel), self.root, self.arguments())
        return {
            target: _the_wheel(target, outputs.get(target, [])) for target in self.build.targets
        }

    def fetch_into(self, console: Console, bazel: Bazel, folder: Path) -> None:
        """Downloads what the targets need, and compiles nothing."""
        title, program = "Fetching JAX's dependencies", self.program(bazel)
        arguments = [*self.build.command_options, self._store_option(folder), *self.build.targets]
        if self.build.uses_bzlmod:
            bazel_run.build(console, title, program, self.root, arguments, "vendor")
            return
        # Only a download fills the repository cache, and a used output base would make none.
        with tempfile.TemporaryDirectory(dir=cache_folder(), prefix="fetch-") as output_base:
            program += [f"--output_base={output_base}", "--batch"]
            options = ["--nobuild", "--experimental_convenience_symlinks=ignore"]
            bazel_run.build(console, title, program, self.root, [*options, *arguments])

    def _local_toolchain_digest(self) -> str | None:
        """Bazel has a local tool in its keys by path alone, and "native" as just that word."""
        options = self.build.in_effect
        settings = bazel_options.repo_settings(options)
        files = [Path(settings[name], part) for name, part in _LOCAL_TOOLS if name in settings]
        parts = [sha256_of(file) for file in files if file.is_file()]
        if any(re.search("native_arch|=native$", option) for option in options):
            parts.append(cpu_features())
        return short_digest(*parts) if parts else None

    def _store_option(self, folder: Path) -> str:
        if self.build.uses_bzlmod:
            return f"--vendor_dir={folder / 'bazel-vendor'}"
        return f"--repository_cache={folder / 'bazel-repositories'}"

    @property
    def _own(self) -> rcfile.RcOptions:
        return rcfile.RcOptions.read([self.build.checkout.user_rc], self.root)


def _the_wheel(target: str, outputs: Sequence[HashedFile]) -> HashedFile:
    wheels = [output for output in outputs if output.path.suffix == ".whl"]
    if len(wheels) != 1:
        names = ", ".join(output.path.name for output in outputs) or "no files"
        raise JaxwrightError(f"{target} made {len(wheels)} wheels instead of one: {names}.")
    return wheels[0]
