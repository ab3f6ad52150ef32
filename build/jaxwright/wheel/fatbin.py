"""NVIDIA's fat binary format, as far as it says which GPUs a library has code for."""

import re
import struct
from collections.abc import Iterator

from jaxwright.wheel.archive import MAX_READ_SIZE, Archive

_START = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00(.{8})", re.DOTALL)
_ENTRY = struct.Struct("<H2xLQ12xL")  # Kind, header size, payload size, architecture.
_PREFIXES = {1: "compute_", 2: "sm_"}


def architectures(library: bytes) -> Iterator[str]:
    """`sm_N` for machine code and `compute_N` for PTX."""
    for match in _START.finditer(library):
        position = match.end()
        end = min(position + int.from_bytes(match[1], "little"), len(library))
        while position + _ENTRY.size <= end:
            kind, header_size, payload_size, number = _ENTRY.unpack_from(library, position)
            if kind in _PREFIXES:
                yield f"{_PREFIXES[kind]}{number}"
            position += max(header_size + payload_size, _ENTRY.size)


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
