"""Our Bazel workspace: the jaxwright checkout itself, or a copy in the cache folder."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from jaxwright import PACKAGE
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, write_if_changed

_PACKAGED = PACKAGE / "_workspace"
IS_CHECKOUT = not _PACKAGED.is_dir()
#: Where the workspace's files come from.
SOURCE = PACKAGE.parents[1] if IS_CHECKOUT else _PACKAGED
BUNDLED_LOCKS = PACKAGE / "locks"
#: In a copy: the package that it is a copy of, so that `clean` can tell when that is gone.
ORIGIN_FILE = ".origin"
_USER_RC, _LOCKS = ".bazelrc.user", "jaxwright-locks"
_FILES = ".bazelignore .bazelrc .bazelversion MODULE.bazel WORKSPACE src/BUILD.bazel"
_LIBRARY = ("*.py", "host/*.py", "kernels/*.py", "wheel/*.py")  # src/BUILD.bazel picks from these.


def looks_like_jax(folder: Path) -> bool:
    return (folder / "jax/version.py").is_file() and (folder / "jaxlib/tools").is_dir()


@frozen
class Workspace:
    root: Path  # Where Bazel runs.
    user_rc: Path
    lock_folder: Path  # Where `lock` writes.
    bazel_version: str

    @classmethod
    def find(cls, context: Context) -> "Workspace":
        is_writable = IS_CHECKOUT and all(
            os.access(folder, os.W_OK) for folder in (SOURCE, SOURCE / "build")
        )
        if (old_locks := SOURCE / "build/jaxwright/locks").is_dir():
            from jaxwright.downloads import pins

            pins.migrate(old_locks, BUNDLED_LOCKS if is_writable else pins.folders(context)[0])
        # Bazel writes into its workspace, and Bazel 7 crashes on a path that is not ASCII.
        copy = context.cache / "workspaces" / short_digest(str(PACKAGE))
        home = SOURCE if IS_CHECKOUT else Path.cwd()
        project = context.settings.parent if context.settings else Path.cwd()
        return cls(
            root=SOURCE if is_writable and str(SOURCE).isascii() else copy,
            # The one in a JAX checkout is that checkout's, and names configs that we do not have.
            user_rc=Path(os.devnull) if looks_like_jax(home) else home / _USER_RC,
            lock_folder=BUNDLED_LOCKS if is_writable and not context.settings else project / _LOCKS,
            bazel_version=(SOURCE / ".bazelversion").read_text(encoding="utf-8-sig").strip(),
        )

    @property
    def inputs(self) -> Path:
        """The folder that holds each request's repository."""
        return self.root / "build" / "inputs"

    @property
    def lock_folders(self) -> list[Path]:
        """Weakest first."""
        return list(dict.fromkeys((BUNDLED_LOCKS, self.lock_folder)))

    @contextlib.contextmanager
    def locked(self, context: Context) -> Iterator[None]:
        """Hold the workspace for one build, from configuring until its outputs are copied."""
        with context.locked(self.inputs / ".lock", self.root):
            if self.root != SOURCE:
                self._refresh_copy()
            yield

    def _refresh_copy(self) -> None:
        wanted = {self.root / path.relative_to(SOURCE): path for path in own_files()}
        library = self.root / "src" / "jaxwright"
        for path in (path for pattern in _LIBRARY for path in PACKAGE.glob(pattern)):
            wanted[library / path.relative_to(PACKAGE)] = path
        for copy, original in wanted.items():
            write_if_changed(copy, original.read_bytes())
        write_if_changed(self.root / ORIGIN_FILE, str(PACKAGE))
        # Left by another release of jaxwright, they would be picked up by globs.
        for folder in (library, self.root / "jaxlib", self.root / "jax_plugins"):
            for path in set(_files(folder)) - wanted.keys():
                path.unlink()
        if (link := self.root / _USER_RC) != self.user_rc:
            link.unlink(missing_ok=True)
            if self.user_rc.is_file():
                link.symlink_to(self.user_rc)


def own_files() -> list[Path]:
    """List the workspace's files, other than those of the driver."""
    named = [SOURCE / name for name in _FILES.split()]
    return named + _files(SOURCE / "jaxlib") + _files(SOURCE / "jax_plugins")


def _files(folder: Path) -> list[Path]:
    return [p for p in folder.rglob("*") if p.is_file() and p.parent.name != "__pycache__"]
