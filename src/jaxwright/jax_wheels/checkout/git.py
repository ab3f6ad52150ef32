"""What we ask of Git: how a working tree differs from a commit, and clones of URL@REF."""

import datetime
import functools
import hashlib
import os
import re
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from jaxwright.downloads.failures import download_failure
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.frozen import frozen
from jaxwright.host import process
from jaxwright.host.context import Context
from jaxwright.wheel.overlay import is_clutter

_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=none")
_FOUND_BY_BAZEL = re.compile(
    r"BUILD|WORKSPACE(\.bzlmod)?|[^/]*(\.bzl|\.bazel\w*|bazelrc|bazel.*\.cfg)|tools/bazel.*"
)
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


class CannotCompare(Exception):
    """Its message says why."""


@frozen
class Change:
    path: str
    #: The blob that it was, if it is a plain file that was edited and nothing more.
    edited_from: str | None = None
    #: It is new, in a top-level file or folder that is new too and that Bazel does not look for.
    is_stray: bool = False

    def was(self, content: bytes) -> bool:
        if self.edited_from is None:
            return False
        algorithm = "sha1" if len(self.edited_from) == 40 else "sha256"
        blob = hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content))
        return blob.hexdigest() == self.edited_from


@frozen
class Repository:
    context: Context
    root: Path

    def changes_since(self, commit: str) -> list[Change]:
        """Committed, uncommitted and untracked alike."""
        changes = {change.path: change for change in self._diff(commit)}
        for path in self._not_in_diffs:
            changes[path] = Change(path)
        return self._with_strays_marked(commit, [changes[path] for path in sorted(changes)])

    def changes_between(self, commit: str, later: str) -> list[Change]:
        return self._with_strays_marked(commit, self._diff(commit, later))

    @functools.cached_property
    def upstream(self) -> str | None:
        """The remote that is JAX's own repository, by its address or else its name."""
        remotes = self._words("config", "--get-regexp", r"^remote\..*\.url$")
        for key, url in zip(remotes[::2], remotes[1::2], strict=False):
            if re.search(r"[:/](jax-ml|google)/jax(\.git)?/?$", url):
                return key.removeprefix("remote.").removesuffix(".url")
        return "upstream" if self.has("refs/remotes/upstream/main") else None

    def fork_point(self) -> str:
        """Return the last commit that HEAD shares with upstream's main branch."""
        for branch in (f"remotes/{self.upstream}/main", "remotes/*/main", "heads/main", None):
            refs = self._words("for-each-ref", "--format=%(objectname)", f"refs/{branch}")
            if shared := self._words("merge-base", "HEAD", *(refs if branch else ["HEAD"])):
                return shared[0] if self.upstream else self._before_own_commits(shared[0])
        return "HEAD"

    def _before_own_commits(self, commit: str) -> str:
        """The main branch of a fork, or a local one, may end in commits of the user's."""
        user = self._words("config", "user.email")
        log = self._words("log", "--first-parent", "--format=%H <%ae>", "--max-count=200", commit)
        others = (h for h, by in zip(log[::2], log[1::2], strict=False) if [by[1:-1]] != user)
        return next(others, commit)

    @functools.cached_property
    def is_shallow(self) -> bool:
        """Or no repository at all, which has even less history."""
        return self._words("rev-parse", "--show-cdup", "--is-shallow-repository") != ["false"]

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self._ask("merge-base", "--is-ancestor", commit, of) is not None

    def may_descend_from(self, commit: str) -> bool:
        """Whether HEAD does, or there is not enough history to say that it does not."""
        if self.is_ancestor(commit, "HEAD") or self.is_shallow:
            return True
        # A vendored copy has the same files under a commit of its own.
        tree = self._words("rev-parse", "--verify", "--quiet", f"{commit}^{{tree}}")
        return bool(tree) and tree[0] in self._words("log", "--format=%T", "--max-count=1000")

    def date_of(self, commit: str) -> datetime.date:
        seconds = self._words("log", "--format=%ct", "--max-count=1", commit, "--") or [
            str(time.time())
        ]
        return datetime.datetime.fromtimestamp(float(seconds[0]), datetime.UTC).date()

    def _diff(self, commit: str, *later: str) -> list[Change]:
        if self._ask("rev-parse", "--show-cdup") != b"\n":
            raise CannotCompare("the checkout is no Git repository, or needs Git's safe.directory")
        if not self.has(commit):
            raise CannotCompare(
                f"the checkout lacks the release's commit (git fetch --depth=1 origin {commit})"
            )
        changes, fields = [], self._names("diff", *_RAW, commit, *later, "--")
        for header, path in zip(fields[::2], fields[1::2], strict=False):
            _, new_mode, old_blob, _, status = header.split()
            is_edit = status == "M" and new_mode.startswith("100")
            changes.append(Change(path, old_blob if is_edit else None))
        return changes

    @functools.cached_property
    def _not_in_diffs(self) -> list[str]:
        """Any tag but H is untracked, or a file that Git was told not to look at."""
        listing = self._names("ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard")
        entries = (e for e in listing if e[0] != "H" and not (e[0] == "?" and _is_litter(e[2:])))
        return [entry[2:] for entry in entries if os.path.lexists(self.root / entry[2:])]

    def _with_strays_marked(self, commit: str, changes: list[Change]) -> list[Change]:
        """A tracked file would have to change to make use of one, and that change counts."""
        if all(change.edited_from for change in changes):
            return changes
        known = self._names("ls-tree", "-z", "--name-only", commit)
        return [
            change
            if change.path.partition("/")[0] in known or _FOUND_BY_BAZEL.fullmatch(change.path)
            else Change(change.path, is_stray=True)
            for change in changes
        ]

    def _names(self, *arguments: str) -> list[str]:
        if (output := self._ask(*arguments)) is None:
            raise CannotCompare("Git could not compare the checkout with the release")
        return [name for name in os.fsdecode(output).split("\0") if name]

    def _words(self, *arguments: str) -> list[str]:
        return os.fsdecode(self._ask(*arguments) or b"").split()

    def has(self, commit: str) -> bool:
        return self._ask("cat-file", "-e", f"{commit}^{{tree}}") is not None

    def head(self) -> str | None:
        return next(iter(self._words("rev-parse", "--verify", "HEAD")), None)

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
            raise UsageError(
                "--jax_source=URL@REF needs git, which is not on PATH.", "Install Git."
            )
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
        if not self.has(commit):
            self._run("fetch", "--depth=1", "--", url, commit)

    def _ask(self, *arguments: str) -> bytes | None:
        return self.context.output_of(["git", *arguments], cwd=self.root, env=_READ_ONLY)

    def _run(self, *arguments: str) -> process.ProcessResult:
        return self.context.run(["git", *arguments], cwd=self.root, env=_NO_PROMPT)


def _is_litter(untracked: str) -> bool:
    """Whether it is Bazel's own notes, or what an editor or `patch` left."""
    return untracked == "MODULE.bazel.lock" or any(map(is_clutter, untracked.split("/")))
