"""What we ask of Git: how a working tree differs from a commit, and clones of URL@REF."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from jaxwright.downloads.failures import download_failure
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host import process
from jaxwright.host.context import Context

_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


class CannotCompare(Exception):
    """Its message says why."""


@dataclass(frozen=True)
class Change:
    path: str
    #: The blob that it was, if it is a plain file that was edited and nothing more.
    edited_from: str | None = None

    def was(self, content: bytes) -> bool:
        if self.edited_from is None:
            return False
        algorithm = "sha1" if len(self.edited_from) == 40 else "sha256"
        blob = hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content))
        return blob.hexdigest() == self.edited_from


@dataclass(frozen=True)
class Repository:
    context: Context
    root: Path

    def changes_since(self, commit: str) -> list[Change]:
        """Committed, uncommitted and untracked alike."""
        if self._ask("rev-parse", "--show-cdup") != b"\n":
            raise CannotCompare("the checkout is no Git repository, or needs Git's safe.directory")
        if not self.has(commit):
            raise CannotCompare(
                f"the checkout lacks the release's commit (git fetch --depth=1 origin {commit})"
            )
        options = ["--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=none"]
        diff = self._ask("diff", *options, commit, "--")
        listing = self._ask("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard")
        if diff is None or listing is None:
            raise CannotCompare("Git could not compare the checkout with the release")

        changes = {}
        fields = os.fsdecode(diff).split("\0")
        for header, path in zip(fields[::2], fields[1::2], strict=False):
            _, new_mode, old_blob, _, status = header.split()
            is_edit = status == "M" and new_mode.startswith("100")
            changes[path] = Change(path, old_blob if is_edit else None)
        for entry in filter(None, os.fsdecode(listing).split("\0")):
            # Any tag but H is untracked, or a file that Git was told not to look at.
            if entry == "? MODULE.bazel.lock":  # Bazel's own notes.
                continue
            if entry[0] != "H" and os.path.lexists(self.root / entry[2:]):
                changes[entry[2:]] = Change(entry[2:])
        return [changes[path] for path in sorted(changes)]

    def has(self, commit: str) -> bool:
        return self._ask("cat-file", "-e", f"{commit}^{{tree}}") is not None

    def head(self) -> str | None:
        return (self._ask("rev-parse", "--verify", "HEAD") or b"").decode().strip() or None

    def is_modified(self, ignored: Collection[Path]) -> bool:
        """Whether anything differs from HEAD, but for untracked files that are among `ignored`."""
        if self._ask("diff", "--name-only", "HEAD", "--", "."):
            return True
        listing = self._ask("ls-files", "-z", "--others", "--exclude-standard") or b""
        untracked = [self.root / name for name in os.fsdecode(listing).split("\0") if name]
        return not all(any(map(path.is_relative_to, ignored)) for path in untracked)

    def tracks(self, name: str) -> bool:
        return bool(self._ask("ls-files", "--", name))

    def check_out(self, url: str, ref: str) -> None:
        """Makes `root`, a folder of our own, hold `ref`. No remote is saved, so no password is."""
        if not shutil.which("git"):
            raise UsageError("--jax_source=URL@REF needs git, which is not on PATH.")
        self.root.mkdir(parents=True, exist_ok=True)
        for lock in self.root.glob(".git/*.lock"):  # Left by a Git that was killed.
            lock.unlink()
        self._run("init", "--quiet")
        wanted = ref
        if not (re.fullmatch("[0-9a-f]{40}", ref) and self.has(ref)):
            result, wanted = self._run("fetch", "--depth=1", "--", url, ref), "FETCH_HEAD"
            if result.status and re.fullmatch("[0-9a-f]{7,39}", ref):
                # A server does not look up short hashes.
                everything = "+refs/heads/*:refs/remotes/source/*"
                result, wanted = self._run("fetch", "--tags", "--", url, everything), ref
            if re.search("find remote ref|not our ref", result.output):
                raise UsageError(f"{url} has no branch, tag or commit called {ref}.")
            if re.search("not appear to be a git repo|repository .* not found", result.output):
                raise UsageError(f"{url} is not a Git repository.")
            if result.status:
                raise download_failure(
                    self.context, url, result.output, self.root, "Git's configuration"
                )
        if not self.has(wanted):
            raise UsageError(f"{url} has no branch, tag or commit called {ref}.")
        result = self._run("checkout", "--quiet", "--force", "--detach", wanted)
        if result.status:
            raise JaxwrightError(f"Could not check out {ref}:\n{result.last_lines(5)}")

    def try_to_fetch(self, url: str, commit: str) -> None:
        """If this fails, the plan says that the commit is missing and compiles."""
        if not self.has(commit):
            self._run("fetch", "--depth=1", "--", url, commit)

    def _ask(self, *arguments: str) -> bytes | None:
        return self.context.output_of(["git", *arguments], cwd=self.root, env=_READ_ONLY)

    def _run(self, *arguments: str) -> process.Result:
        return self.context.run(["git", *arguments], cwd=self.root, env=_NO_PROMPT)
