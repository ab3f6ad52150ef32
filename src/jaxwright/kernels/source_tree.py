"""The files that belong to a project, and a copy of them to build or to test in."""

import contextlib
import functools
import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.kernels import git

MAX_FILES = 100_000  # Of those that Git does not track.

_NOT_SOURCE = re.compile(r"\.(git|hg|svn|tox|nox|idea|vscode|coverage|jaxwright.*)|__pycache__")
#: What marks a folder as an environment, a cache, or the output of an earlier build.
_MARKERS = re.compile(
    r"pyvenv\.cfg|conda-meta|CACHEDIR\.TAG|CMakeCache\.txt|meson-private|bdist\.linux.*"
    r"|temp\.linux-.*|jaxwright-(manifest|offline)\.json"
)
_COMPILED = re.compile(r".*\.(a|o|so[.\d]*)")
_LONG_AGO = 946684800  # The year 2000. A zip cannot hold a date before 1980.


@frozen
class SourceTree:
    """In a Git repository these are the files that Git tracks or does not ignore."""

    folder: Path  # The project's.
    root: Path  # What is copied: the project's repository, or else its folder.
    files: tuple[str, ...]  # From `root`.
    repositories: tuple[str, ...]  # Likewise. They are the root and its submodules.

    @classmethod
    def read(cls, folder: Path, outputs: Collection[Path], *, alone: bool = False) -> "SourceTree":
        """`alone` leaves out the rest of the repository. `outputs` are our own folders."""
        folder = folder.resolve()
        repository = None if alone else git.repository_of(folder)
        # A repository that has never held the project may be a whole home folder.
        root = repository if repository and git.tracked(folder) else folder
        lister = _Lister(root, folder, {path.resolve() for path in outputs})
        files = [str(path.relative_to(root)) for path in lister.files_in(root, ())]
        repositories = (str(path.relative_to(root)) for path in lister.repositories)
        return cls(folder, root, tuple(files), tuple(repositories))

    @functools.cached_property
    def own_files(self) -> list[Path]:
        """Those in the project's folder."""
        start = "" if self.folder == self.root else f"{self.folder.relative_to(self.root)}/"
        return [self.root / name for name in self.files if name.startswith(start)]

    def copy_to(self, destination: Path) -> Path:
        """Return the project's folder in the copy."""
        for name in self.files:
            source, copy = self.root / name, destination / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.is_symlink() and (real := _real(source)).is_relative_to(self.root):
                text = source.readlink()
                way = Path(os.path.normpath(Path(name).parent / text))
                stays = not way.is_absolute() and ".." not in way.parts
                copy.symlink_to(text if stays else os.path.relpath(real, source.parent))
                continue
            with contextlib.suppress(FileNotFoundError):  # It was deleted since it was listed.
                shutil.copy2(source, copy)
                copy.chmod(copy.stat().st_mode | 0o200)
                if _COMPILED.fullmatch(name):  # If make has a rule for it, it is made again.
                    os.utime(copy, (_LONG_AGO, _LONG_AGO))
        for name in self.repositories:
            git.copy_metadata(self.root / name, destination / name)
        (folder := destination / self.folder.relative_to(self.root)).mkdir(exist_ok=True)
        return folder


class _Lister:
    def __init__(self, root: Path, project: Path, outputs: Collection[Path]) -> None:
        self.root, self.project, self.outputs = root, project, outputs
        self.repositories: list[Path] = []
        self._untracked = itertools.count(1)
        self._is_output = functools.cache(self._looks_like_output)

    def files_in(self, folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        """A link that leads out of the root is followed, since the copy would not have its end."""
        if (real := folder.resolve()) in above:
            return
        if git.repository_of(folder):
            self.repositories += [folder] * git.is_repository(folder)
            paths = [folder / name for name in git.tracked(folder)]
            paths += filter(self._is_source, (folder / name for name in git.untracked(folder)))
        else:
            paths = [*filter(self._is_source, self._walk(folder))]
        for path in sorted(paths):
            if (path.is_symlink() and _real(path).is_relative_to(self.root)) or path.is_file():
                yield path
            elif path.is_dir() and (path.is_symlink() or git.is_repository(path)):
                yield from self.files_in(path, (*above, real))

    def _walk(self, folder: Path) -> Iterator[Path]:
        for path in folder.iterdir():
            if path.is_symlink() or not path.is_dir() or git.is_repository(path):
                yield path
            elif not self._is_output(path):
                yield from self._walk(path)

    def _is_source(self, path: Path) -> bool:
        """For a file that Git does not track."""
        if path.is_symlink() and path.name.startswith("bazel-"):
            return False
        is_delivered = path.parent in (self.project / "dist", *self.outputs)
        if (path.suffix == ".whl" and is_delivered) or _MARKERS.fullmatch(path.name):
            return False
        if _NOT_SOURCE.fullmatch(path.name) or self._is_output(
            path if path.is_dir() else path.parent
        ):
            return False
        if next(self._untracked) > MAX_FILES:
            raise UsageError(
                f"{self.root} has more than {MAX_FILES} files that Git does not track."
            )
        return True

    def _looks_like_output(self, folder: Path) -> bool:
        if self.project.is_relative_to(folder):
            return False
        return (
            self._is_output(folder.parent)
            or bool(_NOT_SOURCE.fullmatch(folder.name))
            or folder.resolve() in self.outputs
            or any(_MARKERS.fullmatch(entry.name) for entry in folder.iterdir())
        )


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop.
