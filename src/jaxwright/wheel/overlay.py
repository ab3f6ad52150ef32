"""Files from the user's folders, packed: compressed and measured once for many splices."""

import fnmatch
import json
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.wheel import manylinux
from jaxwright.wheel.archive import Member, is_safe_name, read_wheel, write_wheel
from jaxwright.wheel.tags import ARCHITECTURE

MAX_FILES = 10_000

_DIST_INFO = "overlay-0.dist-info"
_FACTS = "facts.json"

# What Python, editors, file managers and Git leave beside the files that people mean.
_CLUTTER = (
    *("__pycache__", "*.pyc"),
    *("*~", ".*.sw?", ".#*", "#*#", ".idea", ".vscode"),
    *(".DS_Store", "._*", "Thumbs.db"),
    *(".git", ".gitattributes", ".gitignore", ".gitkeep"),
)


@dataclass(frozen=True)
class OverlayFile:
    installed_path: str
    source: Path
    executable: bool

    @classmethod
    def at(cls, installed_path: str, source: Path) -> "OverlayFile":
        return cls(installed_path, source, bool(source.stat().st_mode & stat.S_IXUSR))

    def compressed(self, spool: Path) -> Member:
        mode = 0o755 if self.executable else 0o644
        return Member.from_file(self.installed_path, self.source, mode, spool)


@dataclass(frozen=True)
class PackedOverlay:
    members: dict[str, Member]
    platforms_needed: list[str]
    #: They count as our layer, so they come off when the wheel is used as a base.
    in_layer: list[str]

    @classmethod
    def read(cls, path: Path) -> "PackedOverlay":
        archive = read_wheel(path)
        return cls(archive.payload(), **json.loads(archive.required_info(_FACTS).read()))


def files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each file but for clutter, with its path from `folder`."""
    for count, path in enumerate(_walk(folder, ())):
        if count == MAX_FILES:
            raise UsageError(f"{folder} has more than {MAX_FILES} files, the limit.")
        name = path.relative_to(folder).as_posix()
        if not is_safe_name(name):
            raise UsageError(f"The file {str(path)!r} has a name that no wheel can hold.")
        yield name, path


def _walk(folder: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in parents:
        raise UsageError(f"The folder {folder} is a link to a folder that contains it.")
    for path in sorted(folder.iterdir()):
        if any(fnmatch.fnmatchcase(path.name, pattern) for pattern in _CLUTTER):
            continue
        if path.is_dir():
            yield from _walk(path, (*parents, real))
        elif path.is_file() and os.access(path, os.R_OK):
            yield path
        else:
            raise UsageError(f"The file {path} is a broken link, or not a readable file.")


def pack(
    files: Iterable[OverlayFile],
    output: Path,
    in_layer: Sequence[str] = (),
    machine: str = ARCHITECTURE,
) -> None:
    members, needs = [], set()
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        for file in files:
            name = f"The overlay's {file.installed_path}"
            if needed := manylinux.platform_needed(file.source, name, machine):
                needs.add(needed)
            members.append(file.compressed(Path(scratch, "spool")))
        facts = json.dumps({"platforms_needed": sorted(needs), "in_layer": in_layer})
        members.append(Member.from_bytes(f"{_DIST_INFO}/{_FACTS}", facts.encode()))
        write_wheel(output, members, _DIST_INFO)
