"""The formats of GPU code in libraries, as far as they say which GPUs the code is for."""

import io
import re
import struct
import sys
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from jaxwright.wheel.archive import MAX_READ_SIZE, Archive

_MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"
_WINDOW = 1 << 16
_ENTRY = struct.Struct("<H2xLQ12xL")  # Kind, header size, payload size, architecture.
_FLAGS, _COMPRESSED = 40, 0xA0  # Where an entry has them, and LZ4 or zstd in their second byte.
_PREFIXES = {1: "compute_", 2: "sm_"}
_BUNDLE_ALIGNMENT = 4096
_COMPRESSED_HEADER = {b"\1": 20, b"\2": 24, b"\3": 32}  # Its size, by the format's version.
_AMD_TARGET = re.compile(rb"amdgcn-amd-amdhsa--?(gfx[0-9a-f]+(?:-[0-9]+)?(?:-generic)?)")


def architectures(library: bytes) -> Iterator[str]:
    return architectures_of(io.BytesIO(library))


def architectures_of(file: BinaryIO) -> Iterator[str]:
    """`sm_N` for machine code and `compute_N` for PTX."""
    return (f"{_PREFIXES[kind]}{number}" for kind, number, _ in _entries(file) if kind in _PREFIXES)


def offload_targets(file: BinaryIO) -> set[str]:
    """Those of Clang's offload bundles in an ELF file: `gfx942` for AMD, `spir64` for Intel."""
    from elftools.elf.elffile import ELFFile

    found = set()
    for section in ELFFile(file).iter_sections():
        if target := re.fullmatch(r"__CLANG_OFFLOAD_BUNDLE__sycl-(\w+).*", section.name):
            found.add(target[1])
        elif section.name == ".hip_fatbin":
            start = section["sh_offset"]
            end = min(start + section["sh_size"], file.seek(0, io.SEEK_END))
            for position in range(start, end, _BUNDLE_ALIGNMENT):
                file.seek(position)
                found |= {name.decode() for name in _AMD_TARGET.findall(_bundle_head(file))}
    return found


def _bundle_head(file: BinaryIO) -> bytes:
    """The list of targets that opens a bundle. Empty if no bundle starts here."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    head = file.read(8)
    if head == b"__CLANG_":
        return file.read(_BUNDLE_ALIGNMENT)
    if head[:4] != b"CCOB" or head[4:5] not in _COMPRESSED_HEADER:
        return b""
    file.seek(_COMPRESSED_HEADER[head[4:5]] - len(head), io.SEEK_CUR)
    stream = zstd.ZstdDecompressor() if head[6:7] == b"\1" else zlib.decompressobj()
    try:
        return stream.decompress(file.read(1 << 18), _BUNDLE_ALIGNMENT)  # Two of zstd's blocks.
    except (zstd.ZstdError, zlib.error):
        return b""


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
