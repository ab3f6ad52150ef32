"""Applies patches to files in memory. A hunk lands where it was written, or not at all."""

import itertools
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.jax_wheels.merging import merge
from jaxwright.jax_wheels.patches.placing import Edit, Place, Text
from jaxwright.jax_wheels.patches.reading import FileDiff, Patch


class File(NamedTuple):
    content: bytes
    executable: bool = False


#: By path in the repository. None is a file that is gone.
Changes = dict[str, File | None]
#: Yields a diff's file as other versions of JAX have it, each with a title such as "JAX 0.11.2".
Elsewhere = Callable[[Patch, FileDiff], Iterable[tuple[str, bytes]]]


@dataclass
class Outcome:
    """What one patch did."""

    changed: set[str] = field(default_factory=set)
    present: list[str] = field(default_factory=list)  # Its parts that were there already.
    merged_from: set[str] = field(default_factory=set)


_LOST = Place(0, is_sure=False)


class _Misfit(Exception):
    """It holds a line for each hunk or file that does not fit."""


def _by_file(diffs: Sequence[FileDiff]) -> list[list[FileDiff]]:
    """Group the diffs that are about one file, under whatever names, and keep their order."""
    groups: dict[str, list[int]] = {}
    for number, diff in enumerate(diffs):
        merged = sorted({number, *(n for path in diff.paths for n in groups.get(path, ()))})
        groups.update((path, merged) for n in merged for path in diffs[n].paths)
    return [[diffs[n] for n in group] for group in sorted(set(map(tuple, groups.values())))]


@dataclass
class Tree:
    """Files that patches are applied to, one after another. `misfits` gathers what does not fit."""

    context: Context
    title: str  # What the files are, such as "JAX 0.12.1".
    original: Callable[[str], File | None]
    elsewhere: Elsewhere = lambda patch, diff: ()
    changes: Changes = field(default_factory=dict)
    misfits: list[str] = field(default_factory=list)
    #: The hunks that each file has been given, and what they made of it in each other version.
    _history: dict[str, list[Sequence[Edit]]] = field(default_factory=lambda: defaultdict(list))
    _replayed: dict[tuple[str, str], tuple[int, Text]] = field(default_factory=dict)

    def apply(self, patch: Patch, diffs: Sequence[FileDiff]) -> Outcome:
        if unusable := next((diff for diff in diffs if diff.unusable), None):
            place = f"{patch.file}, line {unusable.line}"
            raise UsageError(
                f"{place}: {unusable.paths[0]} cannot be patched: {unusable.unusable}."
            )
        before = {path: self._file(path) for diff in diffs for path in diff.paths}
        outcome = Outcome()
        for series in _by_file(diffs):
            while series:
                series = series[self._take(patch, series, outcome) :]
        outcome.changed = {path for path, file in before.items() if self._file(path) != file}
        return outcome

    def _take(self, patch: Patch, series: Sequence[FileDiff], outcome: Outcome) -> int:
        """Apply the first diff, or pass over those that are there. Return how many are done."""
        diff, count = series[0], 1
        if (changes := self._step(diff, {}, Text.exactly)) is not None:
            self.changes |= changes
        elif count := self._count_present(series):
            outcome.present.append(series[count - 1].path)
        else:
            try:
                self.changes |= self._moved(patch, diff, outcome)
                count = 1
            except _Misfit as misfit:
                self.misfits += misfit.args
                count = len(series)  # The later ones build on it.
        for done in series[:count]:
            self._history[done.path].append([*map(Edit.of, done.hunks)])
        return count

    def _count_present(self, series: Sequence[FileDiff]) -> int:
        """A later commit may rewrite what an earlier one adds, so they are undone in turn."""
        for count in range(len(series), 0, -1):
            trial: Changes = {}
            for diff in (series[number] for number in reversed(range(count))):
                if (changes := self._step(diff, trial, _surely, reverse=True)) is None:
                    break
                trial |= changes
            else:
                return count
        return 0

    def _file(self, path: str, trial: Changes | None = None) -> File | None:
        known: Mapping[str, File | None] = ChainMap(trial or {}, self.changes)
        return known[path] if path in known else self.original(path)

    def _step(
        self,
        diff: FileDiff,
        trial: Changes,
        edit: Callable[[Text, Sequence[Edit]], bytes | None],
        *,
        reverse: bool = False,
    ) -> Changes | None:
        """Return what the diff changes, or None if it does not fit."""
        old, new = (diff.new, diff.old) if reverse else (diff.old, diff.new)
        if reverse and diff.is_copy:
            new = old
        source = self._file(old, trial) if old else File(b"")
        if source is None or (new and new != old and self._file(new, trial)):
            return None
        edits = [one.reversed() if reverse else one for one in map(Edit.of, diff.hunks)]
        content = edit(Text(source.content), edits) if edits else source.content
        if content is None or (content and not new and (edits or reverse)):
            return None
        changes: Changes = {old: None} if old and not diff.is_copy else {}
        executable = source.executable if diff.executable is None else diff.executable
        return changes | {new: File(content, executable)} if new else changes

    def _moved(self, patch: Patch, diff: FileDiff, outcome: Outcome) -> Changes:
        """Apply a diff to a file that is not as it expects."""

        def edit(text: Text, edits: Sequence[Edit]) -> bytes | None:
            return self._fitted(patch, diff, text, edits, outcome)

        if diff.old and diff.new and (changes := self._step(diff, {}, edit)) is not None:
            return changes
        if diff.old and diff.new and not self._file(diff.old) and self._file(diff.new):
            return self._moved(
                patch, replace(diff, old=diff.new), outcome
            )  # It is renamed already.
        is_missing = diff.old and not self._file(diff.old)
        why = f"has no {diff.old}" if is_missing else f"has another {diff.path}"
        raise _Misfit(f"{patch.file}, line {diff.line}: {self.title} {why}.")

    def _fitted(
        self, patch: Patch, diff: FileDiff, text: Text, edits: Sequence[Edit], outcome: Outcome
    ) -> bytes:
        present = {n for n, edit in enumerate(edits) if _is_done(text, edit)}
        places = text.places({n: edit for n, edit in enumerate(edits) if n not in present})
        doubtful = [
            n for n in range(len(edits)) if n not in present and not places.get(n, _LOST).is_sure
        ]

        witnesses = []
        for title, other in self._other_versions(patch, diff) if doubtful else ():
            if (patched := other.exactly(edits)) is None:
                witnesses.append(other)
                continue
            merged = merge(self.context, other.content, patched, text.content)
            if merged is None:
                witnesses = [other]
                break
            if merged == text.content:
                outcome.present.append(diff.path)
            elif title != self.title:
                outcome.merged_from.add(title)
            return merged

        faults = {}
        for number, edit in ((number, edits[number]) for number in doubtful):
            if number in places:
                here = text.scope(places[number].line + edit.leading)
                there = {w.scope(at + edit.leading) for w in witnesses for at in w.matches(edit)}
                if there - {here}:
                    faults[number] = f"fits {self.title} in another function than in other releases"
            elif text.matches(edit):
                faults[number] = f"may belong in more than one place in {self.title}"
            elif text.find(edit.reversed()) or text.has_nearly(edit):
                present.add(number)
            else:
                faults[number] = f"does not fit {self.title}"
        content = text.edited((place.line, edits[number]) for number, place in places.items())
        if faults or content is None:
            hunks = {diff.hunks[n]: why for n, why in (faults or {0: "overlaps another"}).items()}
            raise _Misfit(
                *(
                    f"{patch.file}, line {hunk.line}: the hunk for {diff.path}:{hunk.start} {why}."
                    for hunk, why in hunks.items()
                )
            )
        outcome.present += [f"{diff.path}:{diff.hunks[number].start}" for number in sorted(present)]
        return content

    def _other_versions(self, patch: Patch, diff: FileDiff) -> Iterator[tuple[str, Text]]:
        """Yield each file that the diff may be of: as released, and with the earlier patches."""
        path, own = diff.paths[0], self.original(diff.paths[0])
        versions = [(self.title, own.content)] if own and path in self.changes else []
        for title, content in itertools.chain(versions, self.elsewhere(patch, diff)):
            yield title, (released := Text(content))
            count, text = self._replayed.get((title, path), (0, released))
            for edits in self._history[path][count:]:
                text = Text(text.exactly(edits) or _surely(text, edits) or text.content)
            self._replayed[title, path] = len(self._history[path]), text
            if text.content != released.content:
                yield title, text


def _is_done(text: Text, edit: Edit) -> bool:
    """Whether the change is at the very lines that the hunk gives."""
    undo = edit.reversed()
    is_there = text.has_at(undo, undo.start) or text.has_at(undo, edit.start)
    return is_there and not text.has_at(edit, edit.start)


def _surely(text: Text, edits: Sequence[Edit]) -> bytes | None:
    """Return the edited text, if there is no doubt about the place of any hunk."""
    places = []
    for edit in edits:
        if text.has_at(edit, edit.start):
            places.append((edit.start, edit))
        elif (found := text.find(edit)) and found.is_sure and not text.matches(edit.reversed()):
            places.append((found.line, edit))
        else:
            return None
    return text.edited(places)
