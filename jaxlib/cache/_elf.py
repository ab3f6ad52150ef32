"""Reads the names of the libraries that a shared library is linked against."""

import struct
from pathlib import Path

_MAGIC = b"\x7fELF\2\1"  # 64 bits and little-endian, as every jaxlib for Linux is.
_HEADER = struct.Struct("<32xQ16xH")  # The offset and the count of the segments.
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")  # Type, offset, address, size in the file.
_TAG = struct.Struct("<qQ")
_LOAD, _DYNAMIC = 1, 2
_NEEDED, _STRINGS = 1, 5


def needed_by(library: Path) -> list[str]:
    """Empty if the file is no such library."""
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
                places = (offset + strings - address + at for tag, at in tags if tag == _NEEDED)
                return [read(at, 256).partition(b"\0")[0].decode("latin-1") for at in places]
    return []
