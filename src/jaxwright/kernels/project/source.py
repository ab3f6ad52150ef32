"""The files of a project that has a build of its own. It is built in a copy of them."""

import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of, short_digest
from jaxwright.kernels.pyproject import Pyproject
from jaxwright.wheel import ffi

MAX_FILES = 100_000

_NOT_SOURCE = re.compile(r"\.(git|hg|svn|tox|nox|idea|vscode|coverage|jaxwright.*)|__pycache__")
#: What marks a folder as an environment, a cache, or the output of an earlier build.
_MARKERS = re.compile(
    r"pyvenv\.cfg|conda-meta|CACHEDIR\.TAG|CMakeCache\.txt|meson-private|bdist\.linux.*"
    r"|temp\.linux-.*|jaxwright-(manifest|offline)\.json"
)
_BUILD_FILE = re.compile(r"CMakeLists\.txt|Makefile|meson\.\w+|.*\.(cmake|py|toml|cfg|mk|sh|rs)")
_AT_THE_TOP = ("CMakeLists.txt", "meson.build", "pyproject.toml", "setup.cfg", "setup.py")
_LEADS_UP = re.compile(rb"""\.\./|/\.\.|["']\.\.["']|parent\.parent""")


@dataclass(frozen=True)
class ProjectSource:
    pyproject: Pyproject
    #: What is copied: the project's folder, or its Git repository if the build reaches up.
    root: Path
    files: tuple[str, ...]  # From `root`.
    digest: str
    #: The repository that `root` lies in, if the backend may take the version from it.
    repository: Path | None
    variables: frozenset[str]  # The words in its build files that could name one.
    own_ffi_api: int | None  # The newest minor version among its own copies of the FFI headers.

    @classmethod
    def read(
        cls, context: Context, pyproject: Pyproject, left_out: Collection[Path]
    ) -> "ProjectSource":
        folder = pyproject.path.parent.resolve()
        repository = next((p for p in (folder, *folder.parents) if (p / ".git").exists()), None)
        tops = [folder / name for name in _AT_THE_TOP if (folder / name).is_file()]
        reaches_up = any(_LEADS_UP.search(path.read_bytes()) for path in tops)
        root = repository if repository and reaches_up else folder
        files = sources_in(root, left_out, folder)
        parts = [f"{n} {os.access(root / n, os.X_OK)} {sha256_of(root / n)}" for n in files]
        repository = None if pyproject.version else repository
        if repository:
            describe = ["git", "describe", "--tags", "--always", "--long"]
            parts.append(str(described := context.output_of(describe, cwd=repository)))
            repository = repository if described else None
        scripts = (root / name for name in files if _BUILD_FILE.fullmatch(Path(name).name))
        words = {w for path in scripts for w in re.findall(rb"[A-Z]\w+", path.read_bytes())}
        apis = [ffi.api_in((root / n).read_bytes()) for n in files if Path(n).name == "c_api.h"]
        return cls(
            pyproject=pyproject,
            root=root,
            files=tuple(files),
            digest=short_digest(*parts),
            repository=repository,
            variables=frozenset(word.decode() for word in words),
            own_ffi_api=max(filter(None, apis), default=None),
        )

    @property
    def folder(self) -> Path:
        return self.pyproject.path.parent.resolve()

    @property
    def has_cuda(self) -> bool:
        return any(name.endswith(".cu") for name in self.files)

    def copy_to(self, context: Context, destination: Path) -> Path:
        """Return the project's folder in the copy."""
        top = self.repository or self.root
        if self.repository:
            _clone(context, self.repository, destination, is_whole=self.root == top)
            if self.root != top:
                shutil.rmtree(destination / self.root.relative_to(top), ignore_errors=True)
        _copy(self.root, self.files, destination / self.root.relative_to(top))
        return destination / self.folder.relative_to(top)


def copy_folder(folder: Path, destination: Path, left_out: Collection[Path]) -> Path:
    """Copy the sources of a folder that has no build of its own."""
    _copy(folder, sources_in(folder.resolve(), left_out), destination)
    return destination


def _copy(root: Path, names: Iterable[str], destination: Path) -> None:
    for name in names:
        (path := destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(root / name, path)
        path.chmod(path.stat().st_mode | 0o200)


def sources_in(root: Path, left_out: Collection[Path], project: Path | None = None) -> list[str]:
    """List all but environments, caches and outputs. `project` is its folder, if not `root`."""
    found = _walk(root, {path.resolve() for path in left_out}, project or root, ())
    names = [str(path.relative_to(root)) for path in itertools.islice(found, MAX_FILES + 1)]
    if len(names) > MAX_FILES:
        raise UsageError(f"{root} has more than {MAX_FILES} files.")
    return names


def _walk(
    folder: Path, left_out: Collection[Path], project: Path, above: tuple[Path, ...]
) -> Iterator[Path]:
    """Links are followed, since what they lead to may not be in the copy."""
    real, entries = folder.resolve(), sorted(folder.iterdir())
    is_output = real in left_out or any(_MARKERS.fullmatch(entry.name) for entry in entries)
    if real in above or (is_output and not project.is_relative_to(real)):
        return
    for entry in entries:
        is_wheel = entry.suffix == ".whl" and (is_output or real == project / "dist")
        if is_wheel or _NOT_SOURCE.fullmatch(entry.name) or _MARKERS.fullmatch(entry.name):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not (entry.is_symlink() and entry.name.startswith("bazel-")):
            yield from _walk(entry, left_out, project, (*above, real))


def _clone(context: Context, repository: Path, destination: Path, *, is_whole: bool) -> None:
    """For setuptools-scm and its kin. With a link to .git, they would write to the user's."""
    commands: list[list[str | Path]] = [
        ["git", "clone", "--quiet", "--shared", "--no-checkout", "--", repository, destination],
        ["git", "-C", destination, "reset", "--quiet"],
    ]
    if not is_whole:  # Or the files that are not copied would count as deleted.
        commands.append(["git", "-C", destination, "checkout", "--quiet", "--", "."])
    for command in commands:
        if (result := context.run(command)).status:
            raise JaxwrightError(f"Git could not copy {repository}:\n{result.last_lines(3)}")
