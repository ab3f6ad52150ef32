"""Applies a patch to files in memory. `git apply` places every hunk."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.jax_wheels.merging import git
from jaxwright.jax_wheels.patches.reading import FileDiff, Hunk, Patch

_HEADER = b"diff --git a/file b/file\n--- a/file\n+++ b/file\n"


class File(NamedTuple):
    content: bytes
    executable: bool = False


#: By path in the repository. None is a file that is gone.
Changes = dict[str, File | None]


def _by_file(diffs: Sequence[FileDiff]) -> list[list[FileDiff]]:
    """Group the diffs that are about one file, under whatever names, and keep their order."""
    groups: dict[str, list[int]] = {}
    for number, diff in enumerate(diffs):
        merged = sorted({number, *(n for path in diff.paths for n in groups.get(path, ()))})
        groups.update((path, merged) for n in merged for path in diffs[n].paths)
    return [[diffs[n] for n in group] for group in sorted(set(map(tuple, groups.values())))]


@dataclass
class Tree:
    """Files that patches are applied to, one after another."""

    context: Context
    scratch: Path
    title: str  # What the files are, such as "JAX 0.12.1".
    original: Callable[[str], File | None]
    changes: Changes = field(default_factory=dict)

    def apply(self, patch: Patch, diffs: Sequence[FileDiff]) -> tuple[set[str], list[str]]:
        """Return the paths that `diffs` changed, and the parts of them that were there already."""
        before = {path: self._file(path, {}) for diff in diffs for path in diff.paths}
        for diff in (diff for diff in diffs if diff.unusable):
            place = f"{patch.file}, line {diff.line}"
            raise UsageError(f"{place}: {diff.paths[0]} cannot be patched: {diff.unusable}.")
        present = []
        for series in _by_file(diffs):
            while series:
                if (changes := self._steps(series)) is not None:
                    self.changes |= changes
                    break
                # A later commit may have rewritten or moved what an earlier one adds.
                counts = range(len(series), 0, -1)
                undone = (n for n in counts if self._steps(series[:n], reverse=True) is not None)
                if count := next(undone, 0):
                    present.append(series[count - 1].path)
                else:
                    present += self._hunk_by_hunk(patch, series[0])
                series = series[count or 1 :]
        changed = {path for path, file in before.items() if self._file(path, {}) != file}
        return changed, list(dict.fromkeys(present))

    def _file(self, path: str, trial: Changes) -> File | None:
        known: Mapping[str, File | None] = ChainMap(trial, self.changes)
        return known[path] if path in known else self.original(path)

    def _step(self, diff: FileDiff, trial: Changes, *, reverse: bool = False) -> Changes | None:
        """Return what the diff changes, or None if it does not fit."""
        old, new = (diff.new, diff.old) if reverse else (diff.old, diff.new)
        if reverse and diff.is_copy:
            new = old
        source = self._file(old, trial) if old else File(b"")
        if source is None or (new and new != old and self._file(new, trial)):
            return None
        content = self._patched(source.content, diff.hunks, reverse)
        if content is None or (content and not new and (diff.hunks or reverse)):
            return None
        changes: Changes = {old: None} if old and not diff.is_copy else {}
        executable = source.executable if diff.executable is None else diff.executable
        return changes | {new: File(content, executable)} if new else changes

    def _steps(self, series: Sequence[FileDiff], *, reverse: bool = False) -> Changes | None:
        trial: Changes = {}
        for diff in reversed(series) if reverse else series:
            if (changes := self._step(diff, trial, reverse=reverse)) is None:
                return None
            trial |= changes
        return trial

    def _hunk_by_hunk(self, patch: Patch, diff: FileDiff) -> list[str]:
        """Apply the hunks that are not there yet, or say which one does not fit."""
        if (whole := self._step(diff, {})) is not None:
            self.changes |= whole
            return []
        moved = self._step(replace(diff, hunks=()), {}) if diff.old and diff.new else None
        if moved is None:
            is_missing = diff.old and not self._file(diff.old, {})
            why = f"has no {diff.old}" if is_missing else f"has another {diff.path}"
            raise self._misfit(f"{patch.file}, line {diff.line}: {self.title} {why}.")
        self.changes |= moved
        present = []
        for hunk in diff.hunks:
            one = replace(diff, old=diff.new, hunks=(hunk,), is_copy=False)
            if (changes := self._step(one, {})) is not None:
                self.changes |= changes
            elif self._step(one, {}, reverse=True) is not None:
                present.append(f"{diff.path}:{hunk.start}")
            else:
                raise self._misfit(
                    f"{patch.file}, line {hunk.line}: the hunk for {diff.path}:{hunk.start} does "
                    f"not fit {self.title}."
                )
        return present

    def _misfit(self, message: str) -> UsageError:
        hint = "Rebase the patch, or name the release that it was made for with --base_version."
        return UsageError(message, hint)

    def _patched(self, content: bytes, hunks: Sequence[Hunk], reverse: bool) -> bytes | None:
        if not hunks:
            return content
        content = content.replace(b"\r\n", b"\n")  # As in the patch. Windows' wheels may have them.
        result, distance = self._git_apply(content, hunks, reverse)
        if result is not None and distance and not reverse:
            # Git also fits a hunk that is there already, to similar lines further away.
            undone, nearer = self._git_apply(content, hunks, reverse=True)
            if undone is not None and nearer < distance and all(h.has_context for h in hunks):
                return None
        return result

    def _git_apply(
        self, content: bytes, hunks: Sequence[Hunk], reverse: bool
    ) -> tuple[bytes | None, int]:
        """Return the new content, and how many lines from their places the hunks were found."""
        (self.scratch / "file").write_bytes(content)
        (self.scratch / "patch").write_bytes(_HEADER + b"".join(hunk.text for hunk in hunks))
        options = ["--verbose", "--whitespace=nowarn", *["--reverse"] * reverse]
        options += [] if any(hunk.has_context for hunk in hunks) else ["--unidiff-zero"]
        result = git(self.context, ["apply", *options, "patch"], self.scratch)
        if result.status:
            return None, 0
        offsets = re.findall(r"(?m)^Hunk #\d+ succeeded .*offset -?(\d+)", result.output)
        return (self.scratch / "file").read_bytes(), sum(map(int, offsets))
