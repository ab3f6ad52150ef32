"""Finds a Bazel of exactly the version that a workspace names."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from jaxwright.bazel.program import Bazel, BazelRelease, on_path
from jaxwright.downloads import conda, offline
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.locks import Locks
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import executable_named, sha256_of, write_if_changed

#: The lock of the Bazel for a gRPC server. Many refuse Bazel 7, which speaks only API 2.0.
FOR_GRPC = "bazel-grpc"

_PROBE_TIMEOUT = 600  # Bazelisk may have to download the Bazel that it runs.


def candidates(context: Context, bazel_path: str | None) -> Iterable[Path]:
    return [executable_named(bazel_path, "--bazel_path")] if bazel_path else on_path(context)


def choose(
    context: Context,
    versions: Sequence[str],
    root: Path,
    bazel_path: str | None,
    locks: Locks,
    release: BazelRelease | None = None,
) -> Bazel:
    """Find or fetch the first of `versions`. The others will do too if --bazel_path names one."""
    version = versions[0]
    for candidate in candidates(context, bazel_path):
        found, reason = _probe(context, candidate, root)
        if found in (versions if bazel_path else [version]):
            context.console.detail(f"Using Bazel {found} at {candidate}")
            return Bazel(candidate, version=found)
        reason = reason or f"it is Bazel {found}, not {version}"
        if bazel_path:
            raise UsageError(
                f"--bazel_path={candidate} is refused: {reason}.",
                "Leave out --bazel_path, and jaxwright will find or download the right Bazel.",
            )
        context.console.note(f"Not using {candidate}: {reason}.")
    bazel = left_by_jax(root, release) or downloadable(context, version, locks, release)
    return replace(bazel, version=version)


def left_by_jax(root: Path, release: BazelRelease | None) -> Bazel | None:
    """JAX's own script leaves the Bazel that it downloads in the checkout."""
    if release and os.access(path := root / release.file, os.X_OK):
        return Bazel(path) if path.is_file() and sha256_of(path) == release.sha256 else None
    return None


def downloadable(
    context: Context, version: str, locks: Locks, release: BazelRelease | None
) -> Bazel:
    """Return conda-forge's build, or else Bazel's own."""
    if not release:
        return Bazel.pinned_by(context, conda_lock(context, version, locks))
    if known_lock(context, version, locks) or not release.path(context).is_file():
        try:
            return Bazel.pinned_by(context, conda_lock(context, version, locks))
        except JaxwrightError as error:
            context.console.detail(error.message)
    return Bazel(release.path(context), release=release)


def known_lock(context: Context, version: str, locks: Locks) -> CondaLock | None:
    """Return the lock for that version, if it comes with jaxwright or was solved before."""
    for lock in map(locks.toolchain, ("bazel", FOR_GRPC)):
        if lock.version == version:
            return lock
    solved = (lock_file(root, version) for root in (context.offline, context.cache) if root)
    return next((CondaLock.read(path) for path in solved if path.exists()), None)


def lock_file(root: Path, version: str) -> Path:
    """Where a solved lock is kept, in the cache folder or an offline folder."""
    return root / offline.LOCKS / version / "conda-bazel.json"


def conda_lock(context: Context, version: str, locks: Locks) -> CondaLock:
    """Return the lock for any version that a checkout names, pinning it on first use."""
    if lock := known_lock(context, version, locks):
        return lock
    if context.offline:
        raise offline.missing(context, f"Bazel {version}")
    try:
        lock = conda.solve(context, CondaLock("bazel", version, (f"bazel=={version}",), ()))
    except UsageError as error:
        error.hint = "Put that Bazel, or Bazelisk, on PATH, or name it with --bazel_path."
        raise
    write_if_changed(lock_file(context.cache, version), lock.dumps())
    return lock


def _probe(context: Context, candidate: Path, root: Path) -> tuple[str, str]:
    """Return its version, or else why it has none."""
    try:
        # --version starts no server. It runs in the workspace, where Bazelisk reads .bazelversion.
        result = context.run([candidate, "--version"], cwd=root, timeout=_PROBE_TIMEOUT)
    except OSError as error:
        return "", f"it cannot be run ({error.strerror})"
    if result.status:
        return "", f"it {result.ending} ({result.last_lines(1) or 'no output'})"
    # conda-forge's builds print "bazel 7.7.1- (@non-git)".
    match = re.search(r"^bazel (\d\S*?)-?(?:\s|$)", result.output, re.MULTILINE)
    return (match[1], "") if match else ("", "it does not print a Bazel version")
