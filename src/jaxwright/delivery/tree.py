"""Changes files in a folder that a running Python may be using."""

import contextlib
import glob
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jaxwright.host.files import naming
from jaxwright.wheel.archive import Member


def update(root: Path, write: Sequence[Member], remove: Iterable[str]) -> None:
    """Files are replaced by renaming. Writing into a loaded library would crash its process."""
    with _staged(root, write) as partials:
        for name in remove:
            _remove(root, root / name)
        for partial, final in partials:
            final.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(final)
            _forget_bytecode(final)


@contextlib.contextmanager
def _staged(root: Path, members: Sequence[Member]) -> Iterator[list[tuple[Path, Path]]]:
    """All are unpacked before any is used, so a full disk changes nothing."""

    def clean() -> None:
        for partial in root.glob(".jaxwright-*.part"):
            partial.unlink()

    partials = [(root / f".jaxwright-{n}.part", root / m.name) for n, m in enumerate(members)]
    clean()
    try:
        for member, (partial, final) in zip(members, partials, strict=True):
            with naming(final), partial.open("wb") as file:
                file.writelines(member.chunks())
            if member.mode & 0o100:
                mode = partial.stat().st_mode
                partial.chmod(mode | (mode & 0o444) >> 2)
        yield partials
    finally:
        clean()


def _remove(root: Path, path: Path) -> None:
    path.unlink(missing_ok=True)
    _forget_bytecode(path)
    with contextlib.suppress(OSError):  # An empty folder would import as a namespace package.
        while (path := path.parent) != root:
            path.rmdir()


def _forget_bytecode(path: Path) -> None:
    """Python trusts it if the source has the same size, and its date the same second."""
    if path.suffix == ".py":
        for stale in path.with_name("__pycache__").glob(f"{glob.escape(path.stem)}.*.pyc"):
            stale.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            path.with_name("__pycache__").rmdir()
