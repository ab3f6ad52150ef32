"""Lists the files of `--overlay` folders, and finds the wheel that each belongs to."""

import fnmatch
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.wheel.archive import is_safe_name
from jaxwright.wheel.kinds import PROJECTS, Project
from jaxwright.wheel.overlay import OverlayFile

MAX_FILES = 10_000

# What Python, editors, file managers and Git leave beside the files that people mean.
_CLUTTER = (
    *("__pycache__", "*.pyc"),
    *("*~", ".*.sw?", ".#*", "#*#", ".idea", ".vscode"),
    *(".DS_Store", "._*", "Thumbs.db"),
    *(".git", ".gitattributes", ".gitignore", ".gitkeep"),
)


def assign(
    folders: Iterable[Path],
    projects: Sequence[Project],
    beneath: Mapping[Project, Iterable[OverlayFile]],
) -> dict[Project, tuple[OverlayFile, ...]]:
    """The files of `folders`, laid over those `beneath`."""
    files = {p: {file.installed_path: file for file in beneath.get(p, ())} for p in projects}
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"--overlay={folder} is not a folder.")
        for count, (path, mode) in enumerate(_walk(folder, ())):
            if count == MAX_FILES:
                raise UsageError(f"--overlay={folder} has more than {MAX_FILES} files, the limit.")
            name = path.relative_to(folder).as_posix()
            if not is_safe_name(name):
                raise UsageError(
                    f"The overlay file {str(path)!r} has a name that no wheel can hold."
                )
            owner = _owner(name, path, projects)
            files[owner][name] = OverlayFile(name, path, bool(mode & stat.S_IXUSR))
    return {
        project: tuple(found[name] for name in sorted(found)) for project, found in files.items()
    }


def _walk(folder: Path, parents: tuple[Path, ...]) -> Iterator[tuple[Path, int]]:
    real = folder.resolve()
    if real in parents:
        raise UsageError(f"The overlay folder {folder} is a link to a folder that contains it.")
    for path in sorted(folder.iterdir()):
        if any(fnmatch.fnmatchcase(path.name, pattern) for pattern in _CLUTTER):
            continue
        if path.is_dir():
            yield from _walk(path, (*parents, real))
        elif path.is_file() and os.access(path, os.R_OK):
            yield path, path.stat().st_mode
        else:
            raise UsageError(f"The overlay file {path} is a broken link, or not a readable file.")


def _owner(name: str, path: Path, projects: Sequence[Project]) -> Project:
    owner = next((p for p in PROJECTS if name.startswith(f"{p.package}/")), None)
    if owner and owner in projects:
        return owner
    folders = ", ".join(f"{project.package}/" for project in projects)
    raise UsageError(
        f"The overlay file {path} belongs to "
        + (f"{owner.name}, which is not being built." if owner else "no wheel."),
        f"Overlay files are laid out as they are installed. This build takes {folders}",
    )
