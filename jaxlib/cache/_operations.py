"""Finds the first operations in which two programs differ, from their outlines."""

import difflib
import itertools
import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

_SHOWN, _COMPARED = 5, 200  # Many may be alike, as one learning rate is used in each layer.
_WINDOW = 200  # difflib takes quadratic time, so it sees only this many lines at once.
_LARGEST_OUTLINE = 1 << 28
_VALUE = re.compile(r"%[\w#]+")
_NUMBERING = re.compile(r"%[\w#]+(:\d+)?|(?<=\w)_\d+(?=\()")
_FLOAT32 = re.compile(r"-?\d+\.\d+(?:e[-+]\d+)?(?=.*[<x]f32>$)")


class Change(NamedTuple):
    was: str | None
    now: str | None
    #: `file:line` in the new program, or in the old one for an operation that has gone.
    source: str | None


class _Program:
    def __init__(self, outline: bytes) -> None:
        text = zlib.decompressobj().decompress(outline, _LARGEST_OUTLINE).decode(errors="replace")
        lines = [line.rpartition("\t") for line in text.split("\n")]
        self.operations = [operation for operation, _, _ in lines]
        self._places = [place for _, _, place in lines]

    def show(self, index: int, *, with_names: bool) -> str:
        operation = self.operations[index].replace("stablehlo.", "")
        if " = constant " in operation:
            operation = _FLOAT32.sub(lambda number: _as_typed(number[0]), operation)
        return operation if with_names else re.sub(r"^%\S+ = ", "", operation)

    def source(self, index: int) -> str | None:
        name, _, rest = self.operations[index].partition(" = ")
        if rest.startswith("stablehlo.constant "):  # JAX gives it the place of its whole function.
            later = range(index + 1, len(self.operations))
            index = next((i for i in later if name in _VALUE.findall(self.operations[i])), index)
        for _ in range(20):  # A helper of JAX's has no place of its own, but its caller has.
            if self._places[index]:
                return self._places[index]
            heads = (re.match(r"func\.func \w+ (@.+?\()", op) for op in self.operations[index::-1])
            call = f"call {head[1]}" if (head := next(filter(None, heads), None)) else "\n"
            index = next((i for i, op in enumerate(self.operations) if call in op), index)
        return None


def first_changes(was: bytes, now: bytes) -> list[Change]:
    """Empty if an outline is missing or damaged, or does not show the change."""
    if not (was and now):
        return []
    try:
        old, new = _Program(was), _Program(now)
    except zlib.error:
        return []
    # One more operation renumbers all later values, so their names count only as a last resort.
    unnumbered = ([_NUMBERING.sub("%", op) for op in each.operations] for each in (old, new))
    pairs = list(itertools.islice(_unequal(*unnumbered), _COMPARED))
    with_names = not pairs
    pairs = pairs or list(itertools.islice(_unequal(old.operations, new.operations), _COMPARED))
    changes = (
        Change(
            None if i is None else old.show(i, with_names=with_names),
            None if j is None else new.show(j, with_names=with_names),
            old.source(i or 0) if j is None else new.source(j),
        )
        for i, j in pairs
    )
    return list(dict.fromkeys(changes))[:_SHOWN]


def _unequal(old: list[str], new: list[str]) -> Iterator[tuple[int | None, int | None]]:
    """The indexes of lines that were replaced, removed or added."""
    i = j = 0
    while i < len(old) or j < len(new):
        if old[i : i + 1] == new[j : j + 1]:
            i, j = i + 1, j + 1
            continue
        matcher = difflib.SequenceMatcher(None, old[i : i + _WINDOW], new[j : j + _WINDOW], False)
        # In a program of repeated layers, the longest match may be a whole layer away.
        is_edit = old[i + 1 : i + 4] == new[j + 1 : j + 4] and i < len(old) and j < len(new)
        _, _, removed, _, added = ("", 0, 1, 0, 1) if is_edit else matcher.get_opcodes()[0]
        yield from itertools.zip_longest(range(i, i + removed), range(j, j + added))
        i, j = i + removed, j + added


def _as_typed(number: str) -> str:
    """MLIR prints the float32 nearest to 0.01 as 0.00999999977."""
    try:
        exact = struct.pack("f", float(number))
        shorter = (float(f"{float(number):.{digits}g}") for digits in range(1, 10))
        return next((repr(value) for value in shorter if struct.pack("f", value) == exact), number)
    except OverflowError:
        return number
