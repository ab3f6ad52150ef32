"""Says how a Bazel would be found and run, and runs none."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jaxwright.bazel import locate
from jaxwright.bazel.program import Bazel, BazelRelease
from jaxwright.downloads import conda, conda_parts
from jaxwright.downloads.locks import Locks
from jaxwright.host.context import Context, temporary_cache
from jaxwright.host.process import pasteable


def rc_file(path: Path, text: str) -> list[str]:
    return [f"\n{path} would hold:", *(f"  {line}" for line in text.splitlines())]


def commands(
    context: Context,
    version: str,
    root: Path,
    bazel_path: str | None,
    locks: Locks,
    release: BazelRelease | None,
    build: Callable[[Bazel], Sequence[str]] | None,
) -> Iterator[str]:
    """`build` gives the command that builds, unless the run stops at configuring."""
    # Asking a Bazelisk for its version can start a download, so none is asked.
    candidates = list(locate.candidates(context, bazel_path))
    for candidate in candidates:
        yield f"  {pasteable([candidate, '--version'], root)}"
    if candidates:
        yield f"  # The next line assumes that {candidates[0]} is Bazel {version}."
    bazel = Bazel(candidates[0]) if candidates else locate.left_by_jax(root, release)
    if bazel is None:
        bazel = _downloadable(context, locks, version, release)
        if bazel.release and not bazel.executable.exists():
            yield f"  # Bazel {version} would be downloaded from {bazel.release.source(context)}"
        elif bazel.lock and not conda.is_ready(context, bazel.lock, conda_parts.BAZEL):
            yield f"  # Bazel {version} would be conda-forge's."
            yield f"  {pasteable(conda.install_command(context, bazel.lock, conda_parts.BAZEL))}"
    if build:
        yield f"  {pasteable(build(bazel), root)}"


def _downloadable(
    context: Context, locks: Locks, version: str, release: BazelRelease | None
) -> Bazel:
    if locate.known_lock(context, version, locks) or (release and release.path(context).is_file()):
        return locate.downloadable(context, version, locks, release)
    with temporary_cache(context) as download_context:
        lock = locate.downloadable(download_context, version, locks, release).lock
    if release and not lock:
        return Bazel(release.path(context), release=release)
    assert lock is not None
    return Bazel.pinned_by(context, lock)
