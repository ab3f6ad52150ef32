"""Puts built wheels into the output folder, so that it holds one installable set."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from jaxwright.bazel.events import Output
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.files import naming, sha256_of
from jaxwright.locking import exclusive
from jaxwright.output import manifest
from jaxwright.output.manifest import Entry
from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.provenance import Provenance
from jaxwright.wheel.tags import Python

_PARTIAL = ".jaxwright-{}.part"
_OF_JAX = re.compile(r"jax|jaxlib|jax_\w+_(pjrt|plugin)|mosaic_gpu_\w+")


@dataclass(frozen=True)
class Built:
    output: Output
    origin: str
    reason: str = ""

    @classmethod
    def of(cls, path: Path, origin: str = manifest.NO_BASE) -> "Built":
        return cls(Output(path, sha256_of(path)), origin)


@dataclass(frozen=True)
class Published:
    folder: Path
    built: list[Entry]
    changed: list[Entry]
    kept: list[Entry]  # From earlier builds, and part of the same set.


def check_folder(folder: Path, bases: Iterable[Path], overlays: Iterable[Path]) -> None:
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
    for overlay in overlays:
        if folder.resolve().is_relative_to(overlay.resolve()):
            raise UsageError(f"--output_path={folder} is inside {overlay}, which is being packed.")


def reserved(console: Console, folder: Path) -> AbstractContextManager[None]:
    """Hold this to publish, and for as long as the wheels must stay as they are."""
    return exclusive(console, folder / ".jaxwright.lock", folder)


def publish(console: Console, wheels: Sequence[Built], folder: Path) -> Published:
    ours = {entry.file: entry for entry in manifest.read(folder) if entry.is_in(folder)}
    try:
        _remove_partial_files(folder)
        built = [_stage(wheel, folder, ours) for wheel in wheels]
        # Only renames and deletions follow. A failure up to here has cost no earlier wheel.
        changed = [entry for entry in built if entry.pending]
        if changed:
            manifest.write(
                folder, [*ours.values(), *(e for e in changed if e not in ours.values())]
            )
        for entry in changed:
            if (partial := folder / _PARTIAL.format(entry.file)).exists():
                partial.replace(folder / entry.file)
    finally:
        _remove_partial_files(folder)

    names = {entry.file for entry in built}
    kept: list[Entry] = []
    for entry in (ours[name] for name in sorted(ours.keys() - names)):
        if not any(_clash(entry.file, other) for other in (*names, *(e.file for e in kept))):
            kept.append(entry)
            continue
        (folder / entry.file).unlink()
        if _name(entry.file) not in map(_name, names):
            console.note(f"Removed our earlier {entry.file}, which does not fit the new set.")
    manifest.write(folder, [*kept, *(replace(entry, pending=False) for entry in built)])
    _warn_of_strangers(console, folder, names | {entry.file for entry in kept})
    return Published(folder, built, changed, kept)


def _stage(wheel: Built, folder: Path, ours: dict[str, Entry]) -> Entry:
    """Copies the wheel in under a temporary name, unless it is there already."""
    source, sha256 = wheel.output.path, wheel.output.sha256
    earlier = ours.get(source.name)
    if earlier and earlier.sha256 == sha256:
        return replace(earlier, origin=wheel.origin, reason=wheel.reason)

    final = folder / source.name
    if (
        not earlier
        and os.path.lexists(final)
        and not (final.is_file() and sha256_of(final) == sha256)
    ):
        raise UsageError(
            f"{final} was not put there by jaxwright, and the new wheel has the same name.",
            "Move it away, or choose another --output_path.",
        )
    partial = folder / _PARTIAL.format(source.name)
    with naming(final):
        # Not a link: Bazel's outputs are read-only, and are its own to replace.
        shutil.copyfile(source, partial)
    status = partial.stat()
    contents = Provenance.of(read_wheel(partial))
    size, mtime = status.st_size, status.st_mtime_ns
    return Entry(source.name, sha256, size, mtime, wheel.origin, wheel.reason, contents, True)


def _remove_partial_files(folder: Path) -> None:
    for partial in folder.glob(_PARTIAL.format("*")):
        partial.unlink()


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
