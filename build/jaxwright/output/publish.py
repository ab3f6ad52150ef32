"""Puts built wheels into the output folder, so that it holds one installable set."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.files import HashedFile, naming, sha256_of
from jaxwright.locking import exclusive
from jaxwright.output import manifest
from jaxwright.output.manifest import NO_BASE, Entry
from jaxwright.wheel import symbols, targets
from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.provenance import Provenance
from jaxwright.wheel.tags import Python

_OF_JAX = re.compile(r"jax|jaxlib|jax_\w+_(pjrt|plugin)|mosaic_gpu_\w+")


@dataclass(frozen=True)
class Built:
    output: HashedFile
    origin: str
    reason: str = ""
    symbols: HashedFile | None = None

    @classmethod
    def of(cls, path: Path, origin: str = NO_BASE) -> "Built":
        return cls(HashedFile.of(path), origin)


@dataclass(frozen=True)
class Published:
    folder: Path
    built: list[Entry]
    changed: list[Entry]
    kept: list[Entry]  # From earlier builds, and part of the same set.
    symbols: list[Entry]

    @property
    def paths(self) -> list[Path]:
        return [self.folder / entry.file for entry in (*self.built, *self.kept)]


def check_folder(folder: Path, bases: Iterable[Path], packed: Iterable[Path]) -> None:
    """Finds out before the build whether its result will have anywhere to go."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise UsageError(f"--output_path={folder} cannot be used: {existing} is not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"--output_path={folder} cannot be used: {existing} is not writable.")
    ours = {folder.resolve() / entry.file for entry in manifest.read(folder)}
    for base in bases:
        if base.resolve() in ours:
            raise UsageError(
                f"The base {base} is in the output folder, where this build would replace it.",
                "Copy it elsewhere, or choose another --output_path.",
            )
    for source in packed:
        if folder.resolve().is_relative_to(source.resolve()):
            raise UsageError(f"--output_path={folder} is inside {source}, which is being packed.")


def check_names_are_free(folder: Path, names: Iterable[str]) -> None:
    ours = {entry.file for entry in manifest.read(folder) if entry.is_in(folder)}
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            raise _not_ours(folder / name)


def reserved(console: Console, folder: Path) -> AbstractContextManager[None]:
    """Hold this to publish, and for as long as the wheels must stay as they are."""
    return exclusive(console, folder / ".jaxwright.lock", folder)


def publish(
    console: Console,
    wheels: Sequence[Built],
    folder: Path,
    release: Mapping[str, Path] | None = None,
) -> Published:
    """`release` has the files that describe exactly these wheels. With it, no earlier one stays."""
    ours = {entry.file: entry for entry in manifest.read(folder) if entry.is_in(folder)}
    incoming = {wheel.output.path.name: wheel for wheel in wheels}
    incoming |= {w.symbols.path.name: Built(w.symbols, NO_BASE) for w in wheels if w.symbols}
    incoming |= {name: Built.of(path) for name, path in (release or {}).items()}
    new = _copy_in(incoming, folder, ours)
    built = [entry for entry in new if entry.is_wheel]
    changed = [entry for entry in built if entry.pending]

    earlier = [ours[name] for name in sorted(ours.keys() - incoming.keys())]
    kept: list[Entry] = []
    for entry in (entry for entry in earlier if entry.is_wheel and release is None):
        if not any(_clash(entry.file, other.file) for other in (*built, *kept)):
            kept.append(entry)
        elif _name(entry.file) not in (_name(other.file) for other in built):
            console.note(f"Removed our earlier {entry.file}, which does not fit the new set.")

    is_same_set = not changed and len(kept) == sum(entry.is_wheel for entry in earlier)
    of_kept = {name for entry in kept for name in (entry.file, symbols.archive_name(entry.file))}
    staying = [e for e in earlier if e.file in of_kept or (is_same_set and release is None)]
    for entry in (entry for entry in earlier if entry not in staying):
        _remove(folder, entry.file)
    manifest.write(folder, [*staying, *(replace(entry, pending=False) for entry in new)])
    _warn_of_strangers(console, folder, {entry.file for entry in (*built, *kept)})
    return Published(
        folder, built, changed, kept, [e for e in new if e.file.endswith(symbols.SUFFIX)]
    )


def _copy_in(incoming: Mapping[str, Built], folder: Path, ours: dict[str, Entry]) -> list[Entry]:
    try:
        _remove_partial_files(folder)
        entries = [_stage(name, file, folder, ours.get(name)) for name, file in incoming.items()]
        # Only renames and deletions follow. A failure up to here has cost no earlier file.
        if changed := [entry for entry in entries if entry.pending]:
            listed = list(ours.values())
            manifest.write(folder, [*listed, *(entry for entry in changed if entry not in listed)])
        for entry in changed:
            if (partial := _partial(folder, entry.file)).exists():
                partial.replace(folder / entry.file)
    finally:
        _remove_partial_files(folder)
    return entries


def _stage(name: str, file: Built, folder: Path, earlier: Entry | None) -> Entry:
    """Copies the file in under a temporary name, unless it is there already."""
    final, sha256 = folder / name, file.output.sha256
    if earlier and earlier.sha256 == sha256:
        return replace(earlier, origin=file.origin, reason=file.reason)
    is_same = final.is_file() and not earlier and sha256_of(final) == sha256
    if not (earlier or is_same) and os.path.lexists(final):
        raise _not_ours(final)
    partial = _partial(folder, name)
    final.parent.mkdir(parents=True, exist_ok=True)
    with naming(final):
        # Not a link: Bazel's outputs are read-only, and are its own to replace.
        shutil.copyfile(file.output.path, partial)
    status = partial.stat()
    contents = Provenance.of(read_wheel(partial)) if name.endswith(".whl") else None
    size, mtime = status.st_size, status.st_mtime_ns
    return Entry(name, sha256, size, mtime, file.origin, file.reason, contents, pending=True)


def _not_ours(path: Path) -> UsageError:
    return UsageError(
        f"{path} was not put there by jaxwright, and a new file has the same name.",
        "Move it away, or choose another --output_path.",
    )


def _partial(folder: Path, name: str) -> Path:
    return folder / f".jaxwright-{name.replace('/', '-')}.part"


def _remove_partial_files(folder: Path) -> None:
    for partial in folder.glob(".jaxwright-*.part"):
        partial.unlink()


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink()
    with contextlib.suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _name(file: str) -> str:
    return file.partition("-")[0].lower()


def _clash(first: str, second: str) -> bool:
    """Whether two wheels, given by file name, cannot be in one set."""
    names = [_name(first), _name(second)]
    try:
        parsed = [parse_wheel_filename(first), parse_wheel_filename(second)]
    except InvalidWheelFilename:
        return False
    if names[0] == names[1]:
        return True
    if not any(all(t.runs(p[3]) for p in parsed) for t in targets.BY_NAME.values()):
        return True
    return all(map(_OF_JAX.fullmatch, names)) and (
        len(set(re.findall(r"(?:cuda|rocm)[0-9]+|oneapi", " ".join(names)))) > 1
        or len({version.public for _, version, _, _ in parsed}) > 1
        or len({Python.required_by(tags) for _, _, _, tags in parsed} - {None}) > 1
    )


def _warn_of_strangers(console: Console, folder: Path, ours: set[str]) -> None:
    for path in sorted(folder.glob("*.whl")):
        if path.name not in ours and any(_clash(path.name, name) for name in ours):
            console.warn(
                f"{path} was not put there by jaxwright, so it stays. It does not fit the new "
                "set: move it away before you install *.whl."
            )
