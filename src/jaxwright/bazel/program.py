"""A Bazel program, and how to start conda-forge's."""

import os
import shlex
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxwright.downloads import conda, conda_parts, offline
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host.cache import mark_used
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.host.process import pasteable

_YEAR = 365 * 24 * 3600


@frozen
class BazelRelease:
    """A binary from Bazel's own site, as a JAX checkout records it."""

    version: str
    file: str
    sha256: str
    url: str

    def path(self, context: Context) -> Path:
        return context.cache / f"toolchains/bazel-release-{self.version}-{self.sha256[:12]}/bazel"

    def source(self, context: Context) -> str:
        if context.offline:
            return (context.offline / offline.BAZEL / self.file).as_uri()
        site = context.environ.get("BAZELISK_BASE_URL", "").rstrip("/")
        return f"{site}/{self.version}/{self.file}" if site else self.url

    def install(self, context: Context) -> None:
        if not (path := self.path(context)).is_file():
            from jaxwright.downloads.index import download

            with context.console.step(f"Downloading {self.file}") as report:
                try:
                    download(context, {path: self.sha256}, url=self.source(context), report=report)
                except JaxwrightError as error:
                    error.hint = "Name a mirror in BAZELISK_BASE_URL, or a Bazel with --bazel_path."
                    raise
        if not os.access(path, os.X_OK):
            path.chmod(0o755)
        mark_used(path.parent)


@frozen
class Bazel:
    executable: Path
    lock: CondaLock | None = None  # Set if we install it from conda-forge,
    release: BazelRelease | None = None  # and this if from its own site.
    version: str = ""  # Set once it has been chosen.

    @classmethod
    def pinned_by(cls, context: Context, lock: CondaLock) -> "Bazel":
        return cls(conda.prefix_of(context, lock) / "launcher" / "bazel", lock)

    def command(self) -> list[str]:
        if self.lock:
            return [str(self.executable)]
        return conda_command(self.executable.resolve().parents[1]) or [str(self.executable)]

    def by_hand(self, program: Sequence[str], arguments: Sequence[str], root: Path) -> list[str]:
        """Return the lines that run it. `program` is `command()` with any startup options."""
        if not self.lock:
            return ["  " + pasteable([*program, *arguments], root)]
        return [
            f'  export PATH={pasteable([self.executable.parent])}:"$PATH"',
            "  " + pasteable(["bazel", *program[1:], *arguments], root),
        ]

    def install(self, context: Context) -> None:
        """Install a pinned Bazel, with a plain `bazel` script that the user can run too."""
        if self.release:
            self.release.install(context)
        if self.lock is None:
            return
        conda.install(context, self.lock, conda_parts.BAZEL)
        prefix = conda.prefix_of(context, self.lock)
        mark_used(prefix)
        # Resolved, since cache folders that share their toolchains by a link share the script.
        command = conda_command(prefix.resolve())
        if command is None:
            raise UsageError(f"The Bazel in {prefix} is damaged.", "Run: jaxwright clean --all")
        _keep_dated_ahead(prefix / "share" / "bazel" / "install")
        script = (
            "#!/bin/sh\n"
            f'if [ "$*" = --version ]; then exec {shlex.quote(command[0])} --version; fi\n'
            f'exec {shlex.join(command)} "$@"\n'
        )
        write_if_changed(self.executable, script, 0o777)


def on_path(context: Context) -> Iterator[Path]:
    """Yield each `bazel` and `bazelisk` on PATH, once."""
    seen = set()
    for folder in os.get_exec_path(context.environ):
        for name in ("bazel", "bazelisk"):
            if (found := shutil.which(name, path=folder)) and os.path.realpath(found) not in seen:
                seen.add(os.path.realpath(found))
                yield Path(found).absolute()


def conda_command(prefix: Path) -> list[str] | None:
    """conda's own wrapper splits arguments at spaces, so we start the binary behind it."""
    real = prefix / "bin" / "bazel-real"
    install_bases = [path for path in (prefix / "share/bazel/install").glob("*") if path.is_dir()]
    if not real.is_file() or len(install_bases) != 1:
        return None
    return [str(real), f"--install_base={install_bases[0]}", f"--server_javabase={prefix}/lib/jvm"]


def _keep_dated_ahead(folder: Path) -> None:
    """Bazel takes its own files for tampered with unless they are dated over nine years ahead.

    conda-forge's dates are fixed when it builds the package, so they run out.
    """
    markers = list(folder.glob("*/install_base_key"))
    if all(marker.stat().st_mtime > time.time() + 9.5 * _YEAR for marker in markers):
        return
    future = time.time() + 10 * _YEAR
    # The markers go last, so that an interrupted pass is done again.
    for path in [*(p for p in folder.rglob("*") if p.is_file() and p not in markers), *markers]:
        os.utime(path, (future, future))
