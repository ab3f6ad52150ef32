"""Takes the building machine's folders out of a wheel, where no compiler option can."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from jaxwright.frozen import frozen
from jaxwright.wheel import elf, fatbin
from jaxwright.wheel.archive import Member
from jaxwright.wheel.contents import Contents


@frozen
class Blanked:
    contents: Contents
    changed: list[str]
    left: list[str]  # They hold such a path in data that an edit could damage.


def blank(contents: Contents, folders: Iterable[Path]) -> Blanked:
    """No other machine has these folders. The length stays, so that nothing in a library moves."""
    longest_first = sorted(map(os.fsencode, folders), key=len, reverse=True)
    pattern = re.compile(b"|".join(map(re.escape, longest_first)))
    payload, changed, left = dict(contents.payload), [], []
    for name, member in contents.payload.items():
        before = b"".join(member.chunks())
        if not (matches := list(pattern.finditer(before))):
            continue
        is_plain = before.startswith((elf.MAGIC, b"!<arch>")) or b"\0" not in before
        packed = list(fatbin.compressed_ranges(before)) if is_plain else [range(len(before))]
        after = bytearray(before)
        for match in matches:
            if any(match.start() in part for part in packed):
                left.append(name)
            else:
                size = len(match[0])
                after[match.start() : match.end()] = b"/nonexistent".ljust(size, b"_")[:size]
        if after != before:
            payload[name] = Member.from_bytes(name, bytes(after), member.mode)
            changed.append(name)
    return Blanked(replace(contents, payload=payload), changed, list(dict.fromkeys(left)))
