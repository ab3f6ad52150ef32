"""Reads which libraries a shared library is linked against, and where it looks for them."""

import os
import re
import struct
from pathlib import Path

_MAGIC = b"\x7fELF\2\1"  # 64 bits and little-endian, as every jaxlib for Linux is.
_HEADER = struct.Struct("<32xQ16xH")  # The offset and the count of the segments.
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")  # Type, offset, address, size in the file.
_TAG = struct.Struct("<qQ")
_LOAD, _DYNAMIC = 1, 2
_NEEDED, _STRINGS, _RPATH, _RUNPATH = 1, 5, 15, 29


def needed_by(library: Path) -> list[str]:
    """Empty if the file is no such library."""
    return _texts(library, _NEEDED)


def search_path_of(library: Path) -> tuple[list[str], list[str]]:
    """The folders that the loader searches before LD_LIBRARY_PATH, and those after it."""

    def folders(tag: int) -> list[str]:
        entries = (entry for text in _texts(library, tag) for entry in text.split(":") if entry)
        return [re.sub(r"\$\{?ORIGIN\}?", lambda _: str(library.parent), e) for e in entries]

    runpath = folders(_RUNPATH)
    return ([] if runpath else folders(_RPATH)), runpath


def _texts(library: Path, wanted: int) -> list[str]:
    with library.open("rb") as file:

        def read(offset: int, size: int) -> bytes:
            file.seek(min(offset, 1 << 40))
            return file.read(min(size, 1 << 20))

        try:
            if not (header := read(0, _HEADER.size)).startswith(_MAGIC):
                return []
            start, count = _HEADER.unpack(header)
            segments = list(_SEGMENT.iter_unpack(read(start, count * _SEGMENT.size)))
            dynamic = (read(at, size) for kind, at, _, size in segments if kind == _DYNAMIC)
            tags = list(_TAG.iter_unpack(b"".join(dynamic)))
        except struct.error:
            return []
        strings = dict(tags).get(_STRINGS, -1)
        for kind, offset, address, size in segments:
            if kind == _LOAD and address <= strings < address + size:
                places = (offset + strings - address + at for tag, at in tags if tag == wanted)
                return [os.fsdecode(read(at, 8192).partition(b"\0")[0]) for at in places]
    return []
