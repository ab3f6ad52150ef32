"""Files from the user's folders, packed: compressed and measured once for many splices."""

import fnmatch
import itertools
import json
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.wheel import manylinux
from jaxwright.wheel.archive import Member, is_safe_name, read_wheel, write_wheel
from jaxwright.wheel.provenance import PatchNote
from jaxwright.wheel.tags import ARCHITECTURE

MAX_FILES = 10_000

_DIST_INFO = "overlay-0.dist-info"
_FACTS = "facts.json"

# What Python, editors, file managers, patch and version control leave beside what people mean.
_CLUTTER = """
    __pycache__ *.py[co] .hypothesis .ipynb_checkpoints .mypy_cache .pytest_cache .ruff_cache
    *~ .*.sw? .#* #*# *.kate-swp *___jb_*___ .goutputstream-* .~lock.* 4913 .history .idea .vscode
    *.bak *.orig *.rej *.edited *.edited[0-9]* .editorconfig .clang-format .clang-tidy .clangd
    .DS_Store ._* __MACOSX Thumbs.db desktop.ini *:Zone.Identifier .directory .nfs* .fuse_hidden*
    .git .gitattributes .gitignore .gitkeep .hg .hgignore .jj .svn
"""
_CLUTTER_PATTERN = "|".join(map(fnmatch.translate, _CLUTTER.split()))
#: They mark a tool's cache, and a virtual environment.
_NOT_SOURCE = {"CACHEDIR.TAG", "pyvenv.cfg"}


def is_clutter(name: str) -> bool:
    return bool(re.match(_CLUTTER_PATTERN, name))


@frozen
class OverlayFile:
    installed_path: str
    source: Path
    executable: bool

    def compressed(self, spool: Path) -> Member:
        mode = 0o755 if self.executable else 0o644
        return Member.from_file(self.installed_path, self.source, mode, spool)


@frozen
class PackedOverlay:
    members: dict[str, Member]
    platforms_needed: list[str]
    #: They count as our layer, so they come off when the wheel is used as a base.
    in_layer: list[str]

    @classmethod
    def read(cls, *paths: Path) -> "PackedOverlay":
        """Read the packs of an overlay's shards."""
        whole = cls({}, [], [])
        for archive in map(read_wheel, paths):
            facts = json.loads(archive.required_info(_FACTS).read())
            whole.members.update(archive.payload())
            whole.platforms_needed.extend(facts["platforms_needed"])
            whole.in_layer.extend(facts["in_layer"])
        return whole


def without_note(files: Iterable[OverlayFile]) -> list[OverlayFile]:
    return [file for file in files if file.installed_path != PatchNote.NAME]


def files_in(folder: Path, prefix: str = "") -> list[OverlayFile]:
    """List all but clutter, each to be installed at `prefix` and its path from `folder`."""
    files = list(itertools.islice(_walk(folder, prefix, ()), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise UsageError(
            f"{folder} has more than {MAX_FILES} files, the limit.",
            "Name a folder that holds only the files that you changed.",
        )
    return files


def _walk(folder: Path, prefix: str, parents: tuple[Path, ...]) -> Iterator[OverlayFile]:
    if (real := folder.resolve()) in parents:
        raise UsageError(f"The folder {folder} is a link to a folder that contains it.")
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    if parents and _NOT_SOURCE & {entry.name for entry in entries}:
        return
    for entry in entries:
        # A hidden name can be a package's, as .libs is, but no wheel has one at its top.
        if (name := prefix + entry.name).startswith(".") or is_clutter(entry.name):
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, f"{name}/", (*parents, real))
        elif not (entry.is_file() and os.access(entry, os.R_OK)):
            raise UsageError(f"The file {path} is a broken link, or not a readable file.")
        elif not is_safe_name(name):
            raise UsageError(f"The file {str(path)!r} has a name that no wheel can hold.")
        else:
            yield OverlayFile(name, path, bool(entry.stat().st_mode & stat.S_IXUSR))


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
