"""The Bazel workspace: the checkout, or for an installed jaxwright a copy in the cache folder."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jaxwright.console import Console
from jaxwright.files import cache_folder, short_digest, write_if_changed
from jaxwright.locking import exclusive

PACKAGE = Path(__file__).resolve().parent
_PACKAGED_WORKSPACE = PACKAGE / "_workspace"
_USER_RC = ".bazelrc.user"


def looks_like_jax(folder: Path) -> bool:
    return (folder / "jax/version.py").is_file() and (folder / "jaxlib/tools").is_dir()


@dataclass(frozen=True)
class Workspace:
    root: Path  # Where Bazel runs.
    source: Path  # Where the workspace's files come from.
    home: Path  # Where the user keeps .bazelrc.user.

    @classmethod
    def find(cls) -> "Workspace":
        if not _PACKAGED_WORKSPACE.is_dir():
            checkout = PACKAGE.parents[1]
            return cls(checkout, checkout, checkout)
        # Bazel writes into its workspace, and site-packages is not ours to write to.
        copy = cache_folder() / "workspaces" / short_digest(str(PACKAGE))
        return cls(copy, _PACKAGED_WORKSPACE, Path.cwd())

    @property
    def is_checkout(self) -> bool:
        return self.root == self.source

    @property
    def bazel_version(self) -> str:
        return (self.source / ".bazelversion").read_text(encoding="utf-8-sig").strip()

    @property
    def bazel_release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall("[0-9]+", self.bazel_version)[:2]))

    @property
    def user_rc(self) -> Path:
        # The one in a JAX checkout is that checkout's, and names configs that we do not have.
        return Path(os.devnull) if looks_like_jax(self.home) else self.home / _USER_RC

    @property
    def inputs(self) -> Path:
        return self.root / "build" / "inputs"

    @property
    def lock_folder(self) -> Path:
        """Where `lock` writes, and the first place that a build looks."""
        return PACKAGE / "locks" if self.is_checkout else self.home / "jaxwright-locks"

    @contextlib.contextmanager
    def reserved(self, console: Console) -> Iterator[None]:
        """Holds the workspace for one build, from configuring until its outputs are copied."""
        with exclusive(console, self.inputs / ".lock", self.root):
            if not self.is_checkout:
                self._refresh_copy()
            yield

    def _refresh_copy(self) -> None:
        wanted = {self.root / path.relative_to(self.source): path for path in _files(self.source)}
        library = self.root / "build" / "jaxwright"
        for path in (
            p for folder in (".", "kernels", "wheel") for p in (PACKAGE / folder).glob("*.py")
        ):
            wanted[library / path.relative_to(PACKAGE)] = path
        for copy, original in wanted.items():
            write_if_changed(copy, original.read_bytes())
        # Left by another release of jaxwright, they would be picked up by globs.
        for folder in (library, self.root / "jaxlib", self.root / "jax_plugins"):
            for path in set(_files(folder)) - wanted.keys():
                path.unlink()

        if self.root != self.home:
            link = self.root / _USER_RC
            link.unlink(missing_ok=True)
            if self.user_rc.is_file():
                link.symlink_to(self.user_rc)


def _files(folder: Path) -> list[Path]:
    return [p for p in folder.rglob("*") if p.is_file() and p.parent.name != "__pycache__"]
