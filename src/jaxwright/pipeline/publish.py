"""Puts wheels into the output folder, and removes only those that they replace or clash with."""

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from jaxwright import cuda
from jaxwright.errors import BadWheelError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile, naming, sha256_of
from jaxwright.pipeline import manifest
from jaxwright.pipeline.built import BuiltWheel
from jaxwright.pipeline.manifest import Entry
from jaxwright.wheel import machines, symbols
from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.versions import diagnostic_labels

CHECKSUMS, INDEX_MARKER = "SHA256SUMS", "jaxwright-index.json"
_OF_JAX = re.compile(r"jax|jaxlib|jax-[\w-]+-(pjrt|plugin)|mosaic-gpu-[\w-]+")


@frozen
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
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise UsageError(f"--output_path={folder} cannot be used: {existing} is not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"--output_path={folder} cannot be used: {existing} is not writable.")
    if (folder / INDEX_MARKER).exists():
        raise UsageError(
            f"--output_path={folder} is a package index, in which no file may be replaced.",
            "Add to it with `release --index`.",
        )
    managed = {folder.resolve() / entry.file for entry in manifest.read(folder)}
    for base in bases:
        if base.resolve() in managed:
            raise UsageError(
                f"The base {base} is in the output folder, where this build would replace it.",
                "Copy it elsewhere, or choose another --output_path.",
            )
    for source in packed:
        if folder.resolve().is_relative_to(source.resolve()):
            raise UsageError(
                f"--output_path={folder} is inside {source}, which is being packed.",
                "Choose an output folder outside it.",
            )


def check_names_are_free(folder: Path, names: Iterable[str]) -> None:
    managed = {entry.file for entry in manifest.read(folder) if entry.is_in(folder)}
    for name in names:
        if name not in managed and os.path.lexists(folder / name):
            raise _unmanaged(folder / name)


def locked(context: Context, folder: Path) -> AbstractContextManager[None]:
    """Hold this to publish, and for as long as the wheels must stay as they are."""
    return context.locked(folder / ".jaxwright.lock", folder)


def publish(
    context: Context,
    wheels: Sequence[BuiltWheel],
    folder: Path,
    release: Mapping[str, Path] | None = None,
    left_out: Collection[str] = (),
) -> Published:
    """`release` has the files that describe exactly these wheels, by name.

    `left_out` are the projects whose official wheels complete the set.
    """
    managed = {entry.file: entry for entry in manifest.read(folder) if entry.is_in(folder)}
    described = _described(folder) if CHECKSUMS in managed else None
    incoming = {wheel.output.path.name: wheel for wheel in wheels}
    incoming |= {w.symbols.path.name: BuiltWheel(w.symbols) for w in wheels if w.symbols}
    incoming |= {name: BuiltWheel(HashedFile.of(path)) for name, path in (release or {}).items()}
    new = _copy_in(incoming, folder, managed)
    built = [entry for entry in new if entry.is_wheel]
    changed = [entry for entry in built if entry.pending]

    earlier = [managed[name] for name in sorted(managed.keys() - incoming.keys())]
    files = [entry.file for entry in built]
    staying, kept = _staying(earlier, files, left_out, is_release=bool(release))
    for entry in (entry for entry in earlier if entry.is_wheel and entry not in staying):
        if entry.name not in (other.name for other in built):
            context.console.note(
                f"Removed our earlier {entry.file}, which does not fit the new set."
            )

    same = {entry.file for entry in (*staying, *built) if entry not in changed}
    with_symbols = {symbols.archive_name(file) for file in same}
    is_still_described = not release and described is not None and described <= same
    for entry in (entry for entry in earlier if not entry.is_wheel):
        is_archive = entry.file.endswith(symbols.SUFFIX)
        if entry.file in with_symbols if is_archive else is_still_described:
            staying.append(entry)
    for entry in (entry for entry in earlier if entry not in staying):
        _remove(folder, entry.file)
    manifest.write(folder, [*staying, *(replace(entry, pending=False) for entry in new)])
    _warn_of_unmanaged_wheels(context, folder, [*built, *kept], managed.keys() | incoming.keys())
    archives = [entry for entry in new if entry.file.endswith(symbols.SUFFIX)]
    return Published(folder, built, changed, kept, archives)


def kept_beside(folder: Path, files: Sequence[str], left_out: Collection[str]) -> list[Entry]:
    """Return the earlier wheels that would be in one set with `files`, once those are published."""
    earlier = [e for e in manifest.read(folder) if e.file not in files and e.is_in(folder)]
    return _staying(earlier, files, left_out, is_release=False)[1]


def _staying(
    earlier: Iterable[Entry], files: Sequence[str], left_out: Collection[str], *, is_release: bool
) -> tuple[list[Entry], list[Entry]]:
    """Return the earlier wheels that stay, and those of them that join the set of `files`."""
    is_of_jax, staying = any(map(_is_of_jax, files)), []
    for entry in (entry for entry in earlier if entry.is_wheel and entry.name not in left_out):
        # A release is whole: it does not take in JAX's wheels from an earlier build. The changes in
        # an earlier jax are no longer asked for, and it would bring them back.
        is_changed_jax = entry.name == "jax" and bool(entry.contents)
        is_superseded = is_of_jax and (is_changed_jax or (is_release and _is_of_jax(entry.file)))
        if not (is_superseded or any(_clash(entry.file, file) for file in files)):
            staying.append(entry)
    # What a matrix release left may be several sets, and then none of them is the new wheels'.
    kept = [e for e in staying if not any(o != e and _clash(e.file, o.file) for o in staying)]
    return staying, kept if is_of_jax and not is_release else []


def _described(folder: Path) -> set[str]:
    """Return the wheels of the release that the folder holds."""
    lines = (folder / CHECKSUMS).read_text(encoding="utf-8").splitlines()
    return {line.partition("  ")[2] for line in lines if line.endswith(".whl")}


def _copy_in(
    incoming: Mapping[str, BuiltWheel], folder: Path, managed: dict[str, Entry]
) -> list[Entry]:
    try:
        _remove_partial_files(folder)
        entries = [_stage(name, file, folder, managed.get(name)) for name, file in incoming.items()]
        # Only renames and deletions follow. A failure up to here has cost no earlier file.
        if changed := [entry for entry in entries if entry.pending]:
            listed = list(managed.values())
            manifest.write(folder, [*listed, *(entry for entry in changed if entry not in listed)])
        for entry in changed:
            if (partial := _partial(folder, entry.file)).exists():
                partial.replace(folder / entry.file)
    finally:
        _remove_partial_files(folder)
    return entries


def _stage(name: str, file: BuiltWheel, folder: Path, earlier: Entry | None) -> Entry:
    """Copies the file in under a temporary name, unless it is there already."""
    final, sha256 = folder / name, file.output.sha256
    if earlier and earlier.sha256 == sha256:
        return replace(earlier, origin=file.origin)
    is_same = final.is_file() and not earlier and sha256_of(final) == sha256
    if not (earlier or is_same) and os.path.lexists(final) and not _is_our_backends(final):
        raise _unmanaged(final)
    partial = _partial(folder, name)
    final.parent.mkdir(parents=True, exist_ok=True)
    with naming(final):
        # Not a link: Bazel's outputs are read-only, and are its own to replace.
        shutil.copyfile(file.output.path, partial)
    return Entry.of(name, file, partial)


def _is_our_backends(path: Path) -> bool:
    """`uv build` and its kin put the wheels of our backend into dist, with no manifest."""
    from jaxwright.wheel.standalone import GENERATOR

    with contextlib.suppress(BadWheelError, OSError):
        text = read_wheel(path, only_info=True).required_info("WHEEL").text()
        return GENERATOR in text.splitlines() and not path.is_symlink()
    return False


def _unmanaged(path: Path) -> UsageError:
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


def _is_of_jax(file: str) -> bool:
    return bool(_OF_JAX.fullmatch(parse_wheel_filename(file)[0]))


def _clash(first: str, second: str) -> bool:
    """Whether two wheels, given by file name, cannot be in one set."""
    try:
        names, versions, _, tags = zip(*map(parse_wheel_filename, (first, second)), strict=True)
    except InvalidWheelFilename:
        return False
    if not all(map(_OF_JAX.fullmatch, names)):
        # A project has a wheel for each Python, CUDA release and kind of diagnostics.
        majors = {cuda.major_of_label(version.local) for version in versions} - {None}
        pythons = set(map(Python.required_by, tags)) - {None}
        kinds = set(map(diagnostic_labels, versions))
        return names[0] == names[1] and all(len(one) < 2 for one in (majors, pythons, kinds))
    return (
        names[0] == names[1]
        or not any(all(map(machine.runs, tags)) for machine in machines.BY_NAME.values())
        or len(set(re.findall(r"(?:cuda|rocm)[0-9]+|oneapi", " ".join(names)))) > 1
        or len({version.public for version in versions}) > 1
        or len(set(map(Python.required_by, tags)) - {None}) > 1
    )


def _warn_of_unmanaged_wheels(
    context: Context, folder: Path, new_set: Sequence[Entry], managed: Collection[str]
) -> None:
    for path in sorted(folder.glob("*.whl")):
        if path.name not in managed and any(_clash(path.name, e.file) for e in new_set):
            context.console.warn(
                f"{path} was not put there by jaxwright, so it stays. It does not fit the new "
                "set: move it away before you install *.whl."
            )
