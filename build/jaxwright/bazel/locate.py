"""Finds a Bazel of exactly the version that a workspace names."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jaxwright import process
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.fetch import conda, offline
from jaxwright.fetch.locks import CondaLock, Locks
from jaxwright.files import cache_folder, write_if_changed
from jaxwright.tools import executable_named

_YEAR = 365 * 24 * 3600
_PROBE_TIMEOUT = 600  # Bazelisk may have to download the Bazel that it runs.


@dataclass(frozen=True)
class Bazel:
    executable: Path
    lock: CondaLock | None = None  # Set if it is ours to install.

    @classmethod
    def installed_from(cls, lock: CondaLock) -> "Bazel":
        return cls(conda.prefix_of(lock) / "launcher" / "bazel", lock)

    def command(self) -> list[str]:
        if self.lock:
            return [str(self.executable)]
        return _conda_command(self.executable.resolve().parents[1]) or [str(self.executable)]

    def make_runnable(self) -> None:
        """Finishes a conda-forge install, and gives the user a plain `bazel` to run."""
        if self.lock is None:
            return
        prefix = conda.prefix_of(self.lock)
        command = _conda_command(prefix)
        if command is None:
            raise UsageError(f"The Bazel in {prefix} is damaged.", "Delete it, and run again.")
        _keep_dated_ahead(prefix / "share" / "bazel" / "install")
        script = (
            "#!/bin/sh\n"
            f'if [ "$*" = --version ]; then exec {shlex.quote(command[0])} --version; fi\n'
            f'exec {shlex.join(command)} "$@"\n'
        )
        write_if_changed(self.executable, script, 0o777)


def candidates(bazel_path: str | None) -> Iterator[Path]:
    if bazel_path:
        yield executable_named(bazel_path, "--bazel_path")
        return
    seen = set()
    for folder in os.get_exec_path():
        for name in ("bazel", "bazelisk"):
            if (found := shutil.which(name, path=folder)) and os.path.realpath(found) not in seen:
                seen.add(os.path.realpath(found))
                yield Path(found).absolute()


def choose(
    console: Console, version: str, root: Path, bazel_path: str | None, locks: Locks
) -> Bazel:
    for candidate in candidates(bazel_path):
        reason = _refusal(console, candidate, version, root)
        if reason is None:
            console.detail(f"Using Bazel {version} at {candidate}")
            return Bazel(candidate)
        if bazel_path:
            raise UsageError(
                f"--bazel_path={candidate} is refused: {reason}.",
                "Leave the flag out, and the right Bazel is found or fetched.",
            )
        console.note(f"Not using {candidate}: {reason}.")
    return Bazel.installed_from(conda_lock(console, version, locks))


def known_lock(version: str, locks: Locks) -> CondaLock | None:
    """The lock for that version, if it comes with jaxwright or was solved before."""
    folders = [
        root / offline.LOCKS / version for root in (offline.folder(), cache_folder()) if root
    ]
    found = (place.toolchain("bazel") for place in (locks, *map(Locks, folders)))
    return next((lock for lock in found if lock.version == version), None)


def conda_lock(console: Console, version: str, locks: Locks) -> CondaLock:
    """A JAX checkout may name any version. One that we have no lock for is pinned on first use."""
    if lock := known_lock(version, locks):
        return lock
    if offline.folder():
        raise offline.missing(f"Bazel {version}")
    try:
        lock = conda.solve_again(console, CondaLock("bazel", version, (f"bazel=={version}",), ()))
    except UsageError as error:
        error.hint = "Put that Bazel, or Bazelisk, on PATH, or name it with --bazel_path."
        raise
    Locks(cache_folder() / offline.LOCKS / version).save(lock)
    return lock


def _refusal(console: Console, candidate: Path, version: str, root: Path) -> str | None:
    try:
        # --version starts no server. It runs in the workspace, where Bazelisk reads .bazelversion.
        result = process.run(console, [candidate, "--version"], cwd=root, timeout=_PROBE_TIMEOUT)
    except OSError as error:
        return f"it cannot be run ({error.strerror})"
    if result.status:
        return f"it {result.ending} ({result.last_lines(1) or 'no output'})"
    # conda-forge's builds print "bazel 7.7.1- (@non-git)".
    match = re.search(r"^bazel (\d\S*?)-?(?:\s|$)", result.output, re.MULTILINE)
    if match is None:
        return "it does not print a Bazel version"
    return None if match[1] == version else f"it is Bazel {match[1]}, not {version}"


def _conda_command(prefix: Path) -> list[str] | None:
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
