"""Finds where a hunk belongs in a file, and says how sure that is.

Git takes the nearest lines that match. But JAX has hundreds of functions with a twin, and when the
one that a hunk was written for has changed, only its twin still matches.
"""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from jaxwright.frozen import frozen
from jaxwright.jax_wheels.patches.reading import Hunk

_HEADER = re.compile(rb"@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)")
_DEFINITION = re.compile(rb"(\s*)(?:async +)?(def|class) +(\w+)")
_RESEMBLANCE = 0.6  # The share of a hunk's lines that another place must have to look like it.


@frozen
class Edit:
    """A hunk, as the lines that it expects and those that it leaves."""

    before: tuple[bytes, ...]
    after: tuple[bytes, ...]
    start: int  # The index of `before` in the file that it was written for,
    start_after: int  # and that of `after` in the result.
    leading: int  # Lines of context.
    trailing: int
    heading: bytes  # The line that diff found above it, if it looked for one.

    @classmethod
    def of(cls, hunk: Hunk) -> "Edit":
        header, *body = hunk.text.removesuffix(b"\n").split(b"\n")
        rows: list[tuple[bytes, bytes]] = []
        for line in body:
            if not line.startswith(b"\\"):
                rows.append((line[:1] or b" ", line[1:] + b"\n"))
            elif rows:  # "No newline at end of file"
                rows[-1] = rows[-1][0], rows[-1][1].removesuffix(b"\n")
        before, after = (tuple(text for kind, text in rows if kind != k) for k in (b"+", b"-"))
        kinds = b"".join(kind for kind, _ in rows)
        leading = len(kinds) - len(kinds.lstrip())
        trailing = min(len(kinds) - len(kinds.rstrip()), len(kinds) - leading)
        match = _HEADER.match(header)
        assert match is not None
        starts = int(match[1]) - bool(before), int(match[2]) - bool(after)
        return cls(before, after, *starts, leading, trailing, match[3].strip())

    def reversed(self) -> "Edit":
        return replace(
            self,
            before=self.after,
            after=self.before,
            start=self.start_after,
            start_after=self.start,
        )

    @property
    def added(self) -> tuple[bytes, ...]:
        return self.after[self.leading : len(self.after) - self.trailing]

    @property
    def removed(self) -> tuple[bytes, ...]:
        return self.before[self.leading : len(self.before) - self.trailing]


class Place(NamedTuple):
    line: int
    #: If not, nothing in this file speaks against it, but it may have had a twin that is now gone.
    is_sure: bool


class Text:
    """A file's lines."""

    def __init__(self, content: bytes) -> None:
        self.content = content.replace(b"\r\n", b"\n")  # As in a patch. Windows' wheels have CRLF.
        self.lines = re.findall(rb"[^\n]*\n|[^\n]+", self.content)

    def has_at(self, edit: Edit, index: int) -> bool:
        """Whether the lines that it expects are there, in the function that it names."""
        end = index + len(edit.before)
        if index < 0 or end > len(self.lines) or tuple(self.lines[index:end]) != edit.before:
            return False
        if edit.leading or edit.trailing:  # With less context, it was at an end of the file.
            is_at_start = edit.start == 0 and edit.leading < edit.trailing
            if (is_at_start and index) or (not edit.trailing and end != len(self.lines)):
                return False
        elif not edit.before and self.lines:
            return False
        return _names_itself(edit) or self._is_under(edit.heading, index)

    def matches(self, edit: Edit) -> list[int]:
        if not edit.before:
            return [0] * self.has_at(edit, 0)
        rarest = min(range(len(edit.before)), key=lambda n: len(self._where[edit.before[n]]))
        starts = (index - rarest for index in self._where[edit.before[rarest]])
        return [index for index in starts if self.has_at(edit, index)]

    def find(self, edit: Edit) -> Place | None:
        """Return the one place that a hunk can have, now that it is not at its own lines."""
        if len(matches := self.matches(edit)) != 1:
            return None
        named = _DEFINITION.match(edit.heading)
        is_in_function = bool(named and named[2] == b"def")
        if _names_itself(edit) or is_in_function or (edit.leading and not edit.trailing):
            return Place(matches[0], True)
        others = (n for n in self._resembling(edit) if abs(n - matches[0]) >= len(edit.before))
        return None if any(True for _ in others) else Place(matches[0], False)

    def places(self, edits: Mapping[int, Edit]) -> dict[int, Place]:
        """Place the hunks of one diff. One that has moved just as far as its neighbour is sure."""
        found = {}
        for number, edit in edits.items():
            is_at_home = self.has_at(edit, edit.start)
            if place := Place(edit.start, True) if is_at_home else self.find(edit):
                found[number] = place
        order = list(edits)
        for known, number in (*itertools.pairwise(order), *itertools.pairwise(reversed(order))):
            if known in found and not (number in found and found[number].is_sure):
                line = edits[number].start + found[known].line - edits[known].start
                if self.has_at(edits[number], line):
                    found[number] = Place(line, True)
        return found

    def has_nearly(self, edit: Edit) -> bool:
        """Whether the change is here, in one place only, though a line of its context differs."""
        if not any(line.strip() for line in edit.added):
            return False
        core = replace(edit, before=edit.added, leading=0, trailing=0, heading=b"")
        size, gone = len(edit.after), _telling(edit.removed) - _telling(edit.after)
        for start in (index - edit.leading for index in self.matches(core)):
            window = self.lines[max(start, 0) : start + size]
            if (
                start < 0
                or sum(a == b for a, b in zip(window, edit.after, strict=False)) < size - 1
            ):
                continue
            if gone & set(self.lines[max(start - size, 0) : start + 2 * size]):
                continue
            places = [*self._resembling(edit), *self._resembling(edit.reversed())]
            is_alone = all(abs(index - start) < size + len(edit.before) for index in places)
            if size - len(edit.added) > 2 and is_alone and self._is_under(edit.heading, start):
                return True
        return False

    def scope(self, index: int) -> tuple[bytes, ...]:
        """Return the names of the last definitions above a line, each inside the one before."""
        return tuple(match[3] for match in self._definitions_above(index))

    def edited(self, places: Iterable[tuple[int, Edit]]) -> bytes | None:
        """Return the text with each edit made at its index, or None if two of them overlap."""
        parts, done = [], 0
        for index, edit in sorted(places, key=lambda place: place[0] + place[1].leading):
            if (start := index + edit.leading) < done:
                return None
            parts += [*self.lines[done:start], *edit.added]
            done = start + len(edit.removed)
        return b"".join([*parts, *self.lines[done:]])

    def exactly(self, edits: Sequence[Edit]) -> bytes | None:
        """Return the edited text, if each hunk is at the very lines that it gives."""
        is_exact = all(self.has_at(edit, edit.start) for edit in edits)
        return self.edited((edit.start, edit) for edit in edits) if is_exact else None

    @cached_property
    def _where(self) -> dict[bytes, list[int]]:
        found = defaultdict(list)
        for index, line in enumerate(self.lines):
            found[line].append(index)
        return found

    @cached_property
    def _definitions(self) -> list[tuple[int, re.Match[bytes]]]:
        matches = enumerate(map(_DEFINITION.match, self.lines))
        return [(index, match) for index, match in matches if match]

    def _definitions_above(self, index: int) -> list[re.Match[bytes]]:
        chain: list[re.Match[bytes]] = []
        count = bisect.bisect_left(self._definitions, index, key=lambda found: found[0])
        for _, match in reversed(self._definitions[:count]):
            if not chain or len(match[1]) < len(chain[0][1]):
                chain.insert(0, match)
            if not match[1]:
                break
        return chain

    def _is_under(self, heading: bytes, index: int) -> bool:
        named = _DEFINITION.match(heading)
        # diff cuts a long heading short.
        return not named or any(
            name == named[3] or (named.end() == len(heading) and name.startswith(named[3]))
            for name in self.scope(index)
        )

    def _resembling(self, edit: Edit) -> Iterable[int]:
        """Yield each place that has most of the lines that the hunk expects."""
        telling, span = _telling(edit.before), len(edit.before) + 3
        found = sorted((index, line) for line in telling for index in self._where[line])
        needed = max(2, len(telling) * _RESEMBLANCE)
        for number, (index, _) in enumerate(found):
            near = {line for other, line in found[number : number + span] if other < index + span}
            if len(near) >= needed and self._is_under(edit.heading, index):
                yield index


def _telling(lines: Iterable[bytes]) -> set[bytes]:
    """Leave out blank lines and lone brackets."""
    return {line for line in lines if re.search(rb"\w", line)}


def _names_itself(edit: Edit) -> bool:
    """Whether its lines hold a definition at the top level, above or among those that change."""
    above = edit.before[: len(edit.before) - edit.trailing]
    return any((match := _DEFINITION.match(line)) and not match[1] for line in above)
