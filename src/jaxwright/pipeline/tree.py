"""Changes files in a folder that a running Python may be using, and that we may be killed in."""

import contextlib
import glob
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jaxwright.host.files import (
    dump_document,
    load_document,
    naming,
    signature_of,
    write_if_changed,
)
from jaxwright.wheel.archive import Member, digest_of, is_safe_name
from jaxwright.wheel.names import module_of

SCHEMA = 1

#: Two texts for each file: its digest, and its signature when it had that digest.
Files = dict[str, list[str]]


def read_files(path: Path) -> Files:
    """Read the `files` of a document. If it is missing or damaged, none are known."""
    try:
        files = load_document(path.read_bytes(), SCHEMA, path)["files"]
        return {
            name: list(map(str, texts))
            for name, texts in files.items()
            if texts and is_safe_name(name)
        }
    except (AttributeError, FileNotFoundError, KeyError, TypeError, ValueError):
        return {}


def digest_now(root: Path, name: str, known: Files) -> str | None:
    """Return a file's digest, without reading it if nothing has touched it since it was known."""
    if not (path := root / name).is_file():
        return None
    digest, *signature = known.get(name) or ["sha256"]
    is_untouched = signature == [signature_of(path)]
    return digest if is_untouched else digest_of(path, digest.partition("=")[0] or "sha256")


def has_mode_of(root: Path, member: Member) -> bool:
    return (root / member.name).stat().st_mode & 0o100 == member.mode & 0o100


def unfinished(root: Path, wheel: str) -> Files:
    """Return the files that interrupted runs began to change, and what they might write."""
    return read_files(_note(root, wheel))


@contextlib.contextmanager
def changing(root: Path, wheel: str, digests: Mapping[str, str]) -> Iterator[None]:
    """Leave a note of what is about to change, and take it away only once all of it has."""
    files = unfinished(root, wheel)
    for name, digest in digests.items():
        files[name] = [*files.get(name, ()), digest]
    if digests:
        write_if_changed(_note(root, wheel), dump_document(SCHEMA, {"files": files}))
    yield
    _remove_partial_files(root)
    _note(root, wheel).unlink(missing_ok=True)


def update(root: Path, write: Sequence[Member], remove: Iterable[str]) -> None:
    """Files are replaced by renaming. Writing into a loaded library would crash its process."""
    partials = [(root / f".jaxwright-{n}.part", root / m.name) for n, m in enumerate(write)]
    _remove_partial_files(root)
    try:
        # All are unpacked before any is used, so a full disk changes nothing.
        for member, (partial, final) in zip(write, partials, strict=True):
            with naming(final), partial.open("wb") as file:
                file.writelines(member.chunks())
            if member.mode & 0o100:
                mode = partial.stat().st_mode
                partial.chmod(mode | (mode & 0o444) >> 2)
        for name in remove:
            _remove(root, root / name)
        for partial, final in partials:
            final.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(final)
            _forget_bytecode(final)
    finally:
        _remove_partial_files(root)


def _note(root: Path, wheel: str) -> Path:
    return root / f"jaxwright-{module_of(wheel)}.pending"


def _remove_partial_files(root: Path) -> None:
    for partial in root.glob(".jaxwright-*.part"):
        partial.unlink()


def _remove(root: Path, path: Path) -> None:
    with contextlib.suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
        path.unlink()
    _forget_bytecode(path)
    while (path := path.parent) != root:
        with contextlib.suppress(OSError):  # An empty folder would import as a namespace package.
            path.rmdir()


def _forget_bytecode(path: Path) -> None:
    """Python trusts it if the source has the same size, and its date the same second."""
    if path.suffix == ".py":
        for stale in path.with_name("__pycache__").glob(f"{glob.escape(path.stem)}.*.pyc"):
            stale.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            path.with_name("__pycache__").rmdir()
