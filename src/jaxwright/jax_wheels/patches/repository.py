"""The Git repository of `patch edit`: a commit for the base, and one for each patch."""

import email
import email.policy
import email.utils
import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxwright.errors import JaxwrightError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.jax_wheels.merging import ALONE, GIT, check_git
from jaxwright.jax_wheels.patches.applying import File
from jaxwright.jax_wheels.patches.reading import BASE_TRAILER, Patch

BRANCH = "patches"
#: A patch's hunks for files that are in no wheel travel in its commit, as a file in this folder.
CARRIED = "not-in-wheels"
FILE_TRAILER = "Patch-File"
_TAG = "jax-"
_US = "jaxwright <jaxwright@localhost>"


@frozen
class Commit:
    id: str
    subject: str
    file: str  # The name of the patch that it came from, if its message still says.


@frozen
class Repository:
    context: Context
    root: Path

    @classmethod
    def at(cls, context: Context, root: Path) -> "Repository":
        check_git(context)
        # Inside a Git hook, the variables would lead to the user's own repository.
        environ = {n: v for n, v in context.environ.items() if not n.startswith("GIT_")}
        environ |= {**ALONE, "GIT_EDITOR": "true", "GIT_DIR": str(root / ".git")}
        environ |= {"GIT_COMMITTER_NAME": "jaxwright", "GIT_COMMITTER_EMAIL": "jaxwright@localhost"}
        return cls(replace(context, environ=environ), root)

    def succeeds(self, *arguments: str) -> bool:
        return not self.context.run([*GIT, *arguments], cwd=self.root).status

    def output(self, *arguments: str) -> bytes:
        output = self.context.output_of([*GIT, *arguments], cwd=self.root)
        if output is None:
            raise JaxwrightError(f"`git {arguments[0]}` failed in {self.root}.")
        return output

    def lines(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.output("-c", "core.quotePath=false", *arguments)).splitlines()

    def create(self) -> None:
        self.output("init", "--quiet", "--template=", f"--initial-branch={BRANCH}")
        (self.root / ".git/info").mkdir(exist_ok=True)
        (self.root / ".git/info/exclude").write_text("__pycache__/\n*.orig\n*~\n.*.sw?\n")
        (self.root / ".git/info/attributes").write_text("* -text\n")

    def commit_base(self, version: Version, files: Mapping[str, File]) -> None:
        self.commit(dict.fromkeys(self.lines("ls-files")) | dict(files), f"JAX {version}")
        self.output("tag", f"{_TAG}{version}")

    def commit_patch(self, patch: Patch, files: Mapping[str, File | None]) -> str:
        message, author, date = _described(patch)
        return self.commit(files, f"{message}\n\n{FILE_TRAILER}: {patch.file.name}", author, date)

    def commit(
        self, files: Mapping[str, File | None], message: str, author: str = _US, date: str = ""
    ) -> str:
        for name, file in files.items():
            (path := self.root / name).unlink(missing_ok=True)
            if file:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.content)
                path.chmod(0o755 if file.executable else 0o644)
        self.output("add", "--all", "--force")
        options = [
            "--quiet",
            "--allow-empty",
            f"--author={author}",
            *[f"--date={date}"] * bool(date),
        ]
        self.output("commit", *options, f"--message={message}")
        return self.lines("rev-parse", "HEAD")[0]

    def base(self) -> Version:
        """Return the release that the current commit is built on."""
        (tag,) = self.lines("describe", "--tags", "--abbrev=0", f"--match={_TAG}[0-9]*")
        return Version(tag.removeprefix(_TAG))

    def commits(self, base: Version, *options: str) -> list[Commit]:
        """List those after the base, oldest first."""
        fields = f"%H%x00%s%x00%(trailers:key={FILE_TRAILER},valueonly,separator=%x00)"
        rows = self.lines("log", "--reverse", f"--format={fields}", *options, f"{_TAG}{base}..HEAD")
        return [Commit(*row.split("\0")[:3]) for row in rows]

    def paths_of(self, commit: Commit) -> list[str]:
        return self.lines("diff-tree", "--no-commit-id", "--name-only", "-r", commit.id)

    def unmerged(self) -> list[str]:
        return self.lines("diff", "--name-only", "--diff-filter=U")

    @property
    def is_rebasing(self) -> bool:
        return any(
            (self.root / ".git" / name).exists() for name in ("rebase-merge", "rebase-apply")
        )

    def rebase(self, old: Version, new: Version) -> bool:
        """Move the branch, and return whether that ended with no conflict."""
        options = ["--empty=drop", "--no-keep-empty", "--onto", f"{_TAG}{new}", f"{_TAG}{old}"]
        return self.succeeds("rebase", *options, BRANCH)

    def conflicts(self, commits: Sequence[Commit]) -> dict[Commit, list[str]]:
        """Try each commit on the current one, going on after a conflict as if the patch had won."""
        found = {}
        for commit in commits:
            if not self.succeeds("cherry-pick", "--no-commit", commit.id):
                found[commit] = self.unmerged()
                self.output("reset", "--hard", "--quiet")
                self.succeeds("cherry-pick", "--no-commit", "--strategy-option=theirs", commit.id)
            self.commit({}, "A trial")
        return found

    def patch_of(self, commit: Commit, base: Version) -> bytes:
        """Return the commit as `git am` takes it, with the hunks that it carries."""
        options = ["--stdout", "--zero-commit", "--no-signature", "--no-stat", "--keep-subject"]
        mail = self.output("format-patch", *options, "--always", "-1", commit.id)
        head = re.split(rb"(?m)^diff --git ", mail, maxsplit=1)[0]
        head = re.sub(rb"(?m)^%b: .*\n" % FILE_TRAILER.encode(), b"", head).rstrip()
        places = ["--", ".", f":(exclude){CARRIED}"]
        own = self.output("diff", "--binary", "--find-renames", f"{commit.id}~", commit.id, *places)
        names = [
            "diff",
            "--name-only",
            "--no-renames",
            "--diff-filter=d",
            f"{commit.id}~",
            commit.id,
        ]
        carried = [
            self.output("show", f"{commit.id}:{n}") for n in self.lines(*names, "--", CARRIED)
        ]
        trailer = f"\n\n{BASE_TRAILER}: {base}\n---\n".encode()
        return b"".join([head, trailer, own, *carried])


def _described(patch: Patch) -> tuple[str, str, str]:
    """Return the message, author and date of a patch, from its mail headers or its prose."""
    messages, author, date = [], "", ""
    for prose in patch.prose:
        text = prose.decode(errors="replace").replace("\0", "")
        text = re.split(r"(?m)^(?:---$|diff |Index: )", text, maxsplit=1)[0]
        if text.startswith(("From ", "From:", "commit ")):
            headers = text if text.startswith("From:") else text.partition("\n")[2]
            mail = email.message_from_string(headers, policy=email.policy.default)
            author = author or str(mail["From"] or mail["Author"] or "")
            date = date or str(mail["Date"] or "")
            subject = re.sub(r"^\[PATCH[^]]*\] *", "", str(mail["Subject"] or ""))
            text = subject + "\n\n" + textwrap.dedent(headers.partition("\n\n")[2])
        messages.append(re.sub(rf"(?m)^{BASE_TRAILER}: .*", "", text).strip())
    is_person = re.fullmatch(r"[^<>]+ <[^<>]*>", author)
    is_date = email.utils.parsedate(date)
    message = "\n\n".join(filter(None, messages)) or patch.file.stem
    return message, author if is_person else _US, date if is_date else ""
