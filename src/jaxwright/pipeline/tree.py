"""Changes files in a folder that a running Python may be using, and that we may be killed in."""

import contextlib
import glob
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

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
def changing(root: Path, wheel: str, digests: Mapping[str, Iterable[str]]) -> Iterator[None]:
    """Leave a note of what is about to change, and take it away only once all of it has.

    `digests` has, for each file, the contents that are known not to be the user's own.
    """
    files = unfinished(root, wheel)
    for name, known in digests.items():
        files[name] = [*files.get(name, ()), *known]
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
            move_in(partial, final)
    finally:
        _remove_partial_files(root)


def move_in(source: Path, final: Path) -> None:
    final.parent.mkdir(parents=True, exist_ok=True)
    source.replace(final)
    _forget_bytecode(final)


def link_or_copy(source: Path, path: Path) -> None:
    try:
        os.link(source, path, follow_symlinks=False)
    except OSError:  # Not every file system has hard links.
        shutil.copy2(source, path, follow_symlinks=False)


def keep_edits(path: Path) -> Path:
    """Give the file a second name, unless an interrupted run already has, and return that."""
    names = (path.with_name(f"{path.name}.edited{number or ''}") for number in itertools.count())
    kept = next(n for n in names if not os.path.lexists(n) or (n.exists() and n.samefile(path)))
    if not kept.exists():
        link_or_copy(path, kept)
    return kept


def unshare(root: Path, names: Iterable[str]) -> list[Path]:
    """Replace each linked folder above `names` by a copy, so that its target stays as it is."""
    folders = {folder for name in names for folder in Path(name).parents[:-1]}
    replaced, partial = [], root / ".jaxwright-folder"
    for folder in (root / folder for folder in sorted(folders) if ".." not in folder.parts):
        if folder.is_symlink():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            if folder.is_dir():
                options: dict[str, Any] = {"dirs_exist_ok": True, "ignore_dangling_symlinks": True}
                shutil.copytree(folder, partial, **options)
            folder.unlink()
            partial.rename(folder)
            replaced.append(folder)
    return replaced


def _note(root: Path, wheel: str) -> Path:
    return root / f"jaxwright-{module_of(wheel)}.pending"


def _remove_partial_files(root: Path) -> None:
    for partial in root.glob(".jaxwright-*.part"):
        partial.unlink()


def _remove(root: Path, path: Path) -> None:
    with contextlib.suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
        path.unlink()
    _forget_bytecode(path)
    while (path := path.parent) != root and path.name != "..":
        with contextlib.suppress(OSError):  # An empty folder would import as a namespace package.
            path.rmdir()


def _forget_bytecode(path: Path) -> None:
    """Python trusts it if the source has the same size, and its date the same second."""
    if path.suffix == ".py":
        for stale in path.with_name("__pycache__").glob(f"{glob.escape(path.stem)}.*.pyc"):
            stale.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            path.with_name("__pycache__").rmdir()
