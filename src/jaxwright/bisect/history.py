"""Reads the commits between two releases from the user's JAX checkout, which stays as it is."""

import io
import shutil
import zipfile
from pathlib import Path

from packaging.version import Version

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.scratch import UnresolvableError


@frozen
class History:
    context: Context
    root: Path

    def check(self) -> None:
        if not (self.root.is_dir() and self._git("cat-file", "-e", "HEAD:./jax/version.py") == b""):
            raise UsageError(
                f"--jax_source={self.root} is not a Git checkout of JAX, or Git is not installed.",
                "bisect needs a folder with JAX's history. Make one with `git clone`.",
            )

    def commit_of(self, version: Version, recorded: str | None) -> str | None:
        """Return the commit that the release's wheel records, or else the one with its tag."""
        for name in filter(None, [recorded, f"refs/tags/jax-v{version}"]):
            if found := self._text("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}"):
                return found
        return None

    def between(self, older: str, newer: str) -> list[str]:
        """Return the commits that change the `jax` package, oldest first. A merge counts as one."""
        options = ("--first-parent", "--reverse")
        return self._text("rev-list", *options, f"{older}..{newer}", "--", "jax").split()

    def is_whole(self, older: str, newer: str) -> bool:
        """A shallow clone may have both commits, and nothing that joins them."""
        return bool(self._text("merge-base", older, newer))

    def subject_of(self, commit: str) -> str:
        return self._text("log", "--no-show-signature", "--format=%s", "--max-count=1", commit)

    def export(self, commit: str, site: Path) -> None:
        """Replace the `jax` package in `site` with that of the commit."""
        if not (archive := self._git("archive", "--format=zip", "-0", commit, "jax")):
            raise UnresolvableError(f"Git could not read the jax folder of {commit}.")
        shutil.rmtree(site / "jax")
        zipfile.ZipFile(io.BytesIO(archive)).extractall(site)

    def _text(self, *arguments: str) -> str:
        return (self._git(*arguments) or b"").decode(errors="replace").strip()

    def _git(self, *arguments: str) -> bytes | None:
        return self.context.output_of(["git", *arguments], cwd=self.root)
