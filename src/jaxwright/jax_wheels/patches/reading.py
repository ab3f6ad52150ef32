"""Splits a patch file into what it does to each file. Mail headers and prose are passed over."""

import codecs
import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.jax_wheels.patches import names
from jaxwright.wheel.archive import is_safe_name
from jaxwright.wheel.overlay import is_clutter

MAX_SIZE, _MAX_PROSE = 64 << 20, 64 << 10

_HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_GIT_HEADER = re.compile(
    rb"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|index"
    rb"|(?:dis)?similarity index|Binary files|GIT binary) (.*)"
)
_COMMIT = re.compile(rb"(From|commit) ([0-9a-f]{7,64})\b")
_ONELINE_COMMIT = re.compile(rb"()([0-9a-f]{7,64}) \S")
_BLOBS = re.compile(rb"([0-9a-f]+)\.\.([0-9a-f]+)")
_BINARY_DATA = re.compile(rb"(literal|delta) \d+|[A-Za-z][!-~]+|")
#: `patch save` ends a patch's message with it.
BASE_TRAILER = "Base-Version"
_NOT_SHOWN = re.compile(rb"Only in (.+?): (.+)|Binary files .+ and (.+) differ")
_END_OF_HUNKS = re.compile(rb"(?![-+])|-- ?$|--- |--+=|-{8}")  # A signature, or a mail's boundary.
_EPOCH = re.compile(rb"\b(1970|1969)\b")  # How `diff -N` dates a file that is not there.


@frozen
class Hunk:
    line: int  # In the patch.
    start: int  # In the file, before the change.
    text: bytes


@frozen
class FileDiff:
    line: int
    old: str | None  # None for a new file.
    new: str | None  # None for a deleted one.
    hunks: tuple[Hunk, ...] = ()
    is_copy: bool = False
    executable: bool | None = None  # None leaves the mode as it is.
    unusable: str = ""  # Why it cannot be applied. That matters only if the file does.
    blobs: tuple[str, str] = ("", "")  # Git's names for the file before and after, if it made this.
    text: bytes = b""  # As the patch has it.

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.old, self.new))))

    @property
    def path(self) -> str:
        return self.paths[-1]


@frozen
class Patch:
    file: Path
    sha256: str
    diffs: tuple[FileDiff, ...]  # In order. A series of commits may have several for one file.
    prose: tuple[bytes, ...] = ()  # What stands before each commit's diffs.

    @property
    def base_version(self) -> Version | None:
        """The release that it says it was written for."""
        for match in re.finditer(rb"(?m)^%b: (\S+)" % BASE_TRAILER.encode(), b"".join(self.prose)):
            with contextlib.suppress(InvalidVersion):
                return Version(match[1].decode("latin-1"))
        return None

    @classmethod
    def read(cls, file: Path) -> "Patch":
        if not (file.is_file() and os.access(file, os.R_OK)):
            raise UsageError(f"--patch={file} is not a readable file.")
        if file.stat().st_size > MAX_SIZE:
            raise UsageError(f"{file} is larger than the limit of {MAX_SIZE >> 20} MiB.")
        content = file.read_bytes()
        text = content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n")
        reader = _Reader([line.rstrip(b"\r") for line in text.split(b"\n")])
        try:
            for diff in reader.diffs():
                reader.commits[-1].diffs.append(diff)
        except ValueError as error:
            raise UsageError(f"{file}, line {reader.at + 1}: {error}") from None
        commits = _oldest_first(file, [commit for commit in reader.commits if commit.diffs])
        # A copy is of its source as it was before that commit.
        diffs = tuple(d for c in commits for d in sorted(c.diffs, key=lambda d: not d.is_copy))
        if not diffs:
            raise UsageError(
                f"{file} holds no unified diff.",
                "Make one with `git diff` or `diff -ruN`, and save it as UTF-8 with no colours.",
            )
        prose = tuple(commit.prose for commit in commits)
        return cls(file, hashlib.sha256(content).hexdigest(), diffs, prose)


@dataclass
class _Commit:
    name: bytes = b""
    is_logged: bool = (
        False  # From `git log`, which lists the newest first unless it is told not to.
    )
    prose: bytes = b""
    diffs: list[FileDiff] = field(default_factory=list)


def _oldest_first(file: Path, commits: list[_Commit]) -> list[_Commit]:
    """Each diff begins with the blob that the one before it ended with, which gives the order."""
    if not all(commit.is_logged for commit in commits):
        return commits
    orders = [order for order in (commits, commits[::-1]) if _is_chained(order)]
    paths = [path for commit in commits for path in {p for d in commit.diffs for p in d.paths}]
    if len(orders) == 1 or len(paths) == len(set(paths)):
        return next(iter(orders), commits)
    # A change and its revert chain both ways.
    orders = [order for order in orders or (commits, commits[::-1]) if _may_be_history(order)]
    if len(orders) != 1:
        raise UsageError(
            f"{file} is from `git log`, and does not show which of its commits came first.",
            "Make the patch with `git format-patch --stdout`.",
        )
    return orders[0]


def _is_chained(commits: list[_Commit]) -> bool:
    last: dict[str, str] = {}
    for diff in (diff for commit in commits for diff in commit.diffs if all(diff.blobs)):
        if last.get(diff.paths[0], diff.blobs[0]) != diff.blobs[0]:
            return False
        last[diff.path] = diff.blobs[1]
    return True


def _may_be_history(commits: list[_Commit]) -> bool:
    """Whether no commit names a later one, and the dates do not run backwards."""
    from email.utils import mktime_tz, parsedate_tz

    position = {commit.name[:7]: number for number, commit in enumerate(commits)}
    named = [
        position[name] < number
        for number, commit in enumerate(commits)
        for name in re.findall(rb"This reverts commit (\w{7})", commit.prose)
        if name in position
    ]
    texts = (date for c in commits for date in re.findall(rb"(?m)^Date: +(.*)", c.prose)[:1])
    dates = [mktime_tz(date) for text in texts if (date := parsedate_tz(text.decode("latin-1")))]
    return all(named) if named else dates == sorted(dates)


@dataclass
class _Reader:
    lines: list[bytes]
    at: int = 0
    commits: list[_Commit] = field(default_factory=lambda: [_Commit()])

    def peek(self, ahead: int = 0) -> bytes:
        return self.lines[self.at + ahead] if self.at + ahead < len(self.lines) else b"end"

    def diffs(self) -> Iterator[FileDiff]:
        while self.at < len(self.lines):
            line, start = self.peek(), self.at
            if line.startswith(b"diff --git "):
                diff = self._git_diff()
            elif self._is_at_names():
                diff = self._plain_diff()
            elif line.startswith((b"diff --cc ", b"diff --combined ")):
                raise ValueError("this is a merge's diff. Make one against a single commit.")
            elif _HUNK.match(line):
                raise ValueError("this hunk has no file. The lines before it are damaged.")
            else:
                self._take_prose(line)
                if match := _NOT_SHOWN.fullmatch(line):
                    yield from _not_shown(self.at, match)
                continue
            for path in (path for path in diff.paths if not is_safe_name(path)):
                self.at = start
                raise ValueError(f"{path!r} is not a path inside the repository.")
            if diff.old or not any(map(is_clutter, diff.path.split("/"))):
                yield replace(diff, text=b"\n".join([*self.lines[start : self.at], b""]))

    def _take_prose(self, line: bytes) -> None:
        self.at += 1
        is_before_diff = self.peek().startswith(b"diff --git ")
        if match := _COMMIT.match(line) or (
            _ONELINE_COMMIT.match(line) if is_before_diff else None
        ):
            self.commits.append(_Commit(match[2], is_logged=match[1] != b"From"))
        if not (commit := self.commits[-1]).diffs and len(commit.prose) < _MAX_PROSE:
            commit.prose += line + b"\n"

    def _is_at_names(self) -> bool:
        has_names = self.peek().startswith(b"--- ") and self.peek(1).startswith(b"+++ ")
        return has_names and self.peek(2).startswith((b"@@", b"end"))

    def _names(self) -> list[tuple[str | None, bytes]]:
        """Return each side's name, or None for /dev/null, and its date."""
        sides = [re.split(rb"\t| +(?=\d{4}-\d\d-\d\d )|$", self.peek(n)[4:]) for n in (0, 1)]
        self.at += 2
        return [(None if n == b"/dev/null" else names.unquoted(n), date) for n, date, *_ in sides]

    def _plain_diff(self) -> FileDiff:
        line = self.at + 1
        (old, old_date), (new, new_date) = self._names()
        hunks = self._hunks()
        path = names.of_pair(old, new) if old and new else names.in_repository(old or new or "")
        is_new = not old or (_EPOCH.search(old_date) and hunks[0].start == 0)
        is_gone = not new or (_EPOCH.search(new_date) and b" +0,0 @@" in hunks[0].text)
        return _file_diff(line, None if is_new else path, None if is_gone else path, hunks)

    def _git_diff(self) -> FileDiff:
        line, both = self.at + 1, self.peek().removeprefix(b"diff --git ")
        self.at += 1
        headers: dict[str, bytes] = {}
        while match := _GIT_HEADER.fullmatch(self.peek()):
            headers[match[1].decode()] = match[2]
            self.at += 1
        while (
            "GIT binary" in headers
            and self.at < len(self.lines)
            and _BINARY_DATA.fullmatch(self.peek())
        ):
            self.at += 1
        words, hunks = both.split(b" "), tuple[Hunk, ...]()
        name = names.unquoted(b" ".join(words[len(words) // 2 :]))
        if self.peek().startswith(b"--- "):
            (before, _), (after, _) = self._names()
            name, hunks = after or before or name, self._hunks()
        elif headers.keys() <= {"index"}:
            raise ValueError("the patch is cut short here, or damaged.")
        old, new = (
            names.in_repository(names.unquoted(moved), has_prefix=False)
            if (moved := headers.get(f"rename {side}") or headers.get(f"copy {side}"))
            else names.in_repository(name)
            for side in ("from", "to")
        )
        is_new, is_gone = "new file mode" in headers, "deleted file mode" in headers
        diff = _file_diff(line, None if is_new else old, None if is_gone else new, hunks)
        mode = headers.get("new mode") or headers.get("new file mode")
        if headers.keys() & {"Binary files", "GIT binary"}:
            diff = replace(diff, unusable="it is binary. Put such a file in an overlay")
        elif (mode or headers.get("index", b"")).endswith((b"120000", b"160000")):
            diff = replace(diff, unusable="it is a link or a submodule")
        blobs = _BLOBS.match(headers.get("index", b""))
        return replace(
            diff,
            is_copy="copy to" in headers,
            executable=mode.endswith(b"755") if mode else None,
            blobs=(blobs[1].decode(), blobs[2].decode()) if blobs else ("", ""),
        )

    def _hunks(self) -> tuple[Hunk, ...]:
        hunks = []
        while header := _HUNK.match(self.peek()):
            first, old, new = self.at, int(header[2] or 1), int(header[4] or 1)
            self.at += 1
            while old or new or self.peek().startswith(b"\\"):
                kind = self.peek()[:1] or b" "  # Editors take the space off an empty line.
                old, new = old - (kind in b" -"), new - (kind in b" +")
                if kind not in b" -+\\" or min(old, new) < 0:
                    raise ValueError(f"the hunk of line {first + 1} is cut short, or miscounted.")
                self.at += 1
            text = b"\n".join([*self.lines[first : self.at], b""])
            hunks.append(Hunk(first + 1, int(header[1]), text))
        if not hunks:
            raise ValueError("a hunk should begin here. The patch is cut short, or damaged.")
        if not _END_OF_HUNKS.match(self.peek()):  # Git would drop such lines in silence.
            raise ValueError(f"the hunk of line {hunks[-1].line} is longer than its header says.")
        return tuple(hunks)


def _file_diff(line: int, old: str | None, new: str | None, hunks: tuple[Hunk, ...]) -> FileDiff:
    if not (old or new):
        raise ValueError("this diff names no file.")
    is_blind = any(re.match(rb"@@ -[1-9]\d*,0 ", hunk.text) for hunk in hunks)
    why = "it adds lines with no context to place them by. Make the diff without -U0"
    return FileDiff(line, old, new, hunks, unusable=why if is_blind else "")


def _not_shown(line: int, match: re.Match[bytes]) -> Iterator[FileDiff]:
    """`diff -r` names a new, deleted or binary file, and does not give its contents."""
    name = os.fsdecode(match[3] or b"%b/%b" % (match[1], match[2]))
    path = names.in_repository(name)
    if is_safe_name(path) and not any(map(is_clutter, path.split("/"))):
        why = "it is binary" if match[3] else "the patch only names it. Make it with diff -ruN"
        yield FileDiff(line, path, path, unusable=why)
