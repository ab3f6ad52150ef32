"""NVIDIA's fat binary format, as far as it says which GPUs a library has code for."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from jaxwright.wheel.archive import MAX_READ_SIZE, Archive

_MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"
_WINDOW = 1 << 16
_ENTRY = struct.Struct("<H2xLQ12xL")  # Kind, header size, payload size, architecture.
_FLAGS, _COMPRESSED = 40, 0xA0  # Where an entry has them, and LZ4 or zstd in their second byte.
_PREFIXES = {1: "compute_", 2: "sm_"}


def architectures(library: bytes) -> Iterator[str]:
    return architectures_of(io.BytesIO(library))


def architectures_of(file: BinaryIO) -> Iterator[str]:
    """`sm_N` for machine code and `compute_N` for PTX."""
    return (f"{_PREFIXES[kind]}{number}" for kind, number, _ in _entries(file) if kind in _PREFIXES)


def compressed_ranges(library: bytes) -> Iterator[range]:
    for _, _, place in _entries(io.BytesIO(library)):
        if library[place.start + _FLAGS + 1] & _COMPRESSED:
            yield place


def _entries(file: BinaryIO) -> Iterator[tuple[int, int, range]]:
    """The kind of each, its architecture, and where it lies."""
    position, size = 0, file.seek(0, io.SEEK_END)
    while position < size:
        file.seek(position)
        if (start := file.read(_WINDOW + len(_MAGIC)).find(_MAGIC)) < 0:
            position += _WINDOW
            continue
        position = file.seek(position + start + len(_MAGIC)) + 8
        end = position + int.from_bytes(file.read(8), "little")
        # The same bytes turn up in code that looks for them.
        while position + _ENTRY.size <= end <= size:
            file.seek(position)
            kind, header_size, payload_size, number = _ENTRY.unpack(file.read(_ENTRY.size))
            if header_size < _ENTRY.size or position + header_size + payload_size > end:
                break
            yield kind, number, range(position, position + header_size + payload_size)
            position += header_size + payload_size


def architectures_in(wheel: Archive) -> tuple[str, ...]:
    """Those of the wheel's smallest library that has any, leaving out kernels that we added."""
    libraries = [
        member
        for name, member in wheel.members.items()
        if name.endswith(".so") and "/kernels/" not in name and member.size <= MAX_READ_SIZE
    ]
    for member in sorted(libraries, key=lambda member: member.size):
        if found := set(architectures(member.read())):
            return tuple(sorted(found))
    return ()
