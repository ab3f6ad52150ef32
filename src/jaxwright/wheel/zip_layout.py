"""The zip structures that zipfile passes over. Installers that stream, such as uv, read them."""

import io
import struct
import zipfile
from collections.abc import Iterator, Sequence
from typing import BinaryIO

LOCAL_HEADER = struct.Struct("<4s5H3L2H")

_END, _END_64 = struct.Struct("<4s4H2LH"), struct.Struct("<4sQ2H2L4Q")
_LOCATOR_SIZE = 20
_HAS_DESCRIPTOR, _UTF8_NAME = 0x8, 0x800
_IN_ZIP64 = 0xFFFF_FFFF


def directory_of(file: BinaryIO) -> tuple[int, int, int, int]:
    """The member count, size and offset of the directory, and the count of bytes after its end."""
    file.seek(max(file.seek(0, io.SEEK_END) - (1 << 16) - 100, 0))
    tail = file.read()
    start = tail.rfind(b"PK\5\6", 0, max(len(tail) - _END.size + 4, 0))
    if start < 0:
        raise zipfile.BadZipFile
    *_, count, size, offset, comment = _END.unpack_from(tail, start)
    wide = start - _LOCATOR_SIZE - _END_64.size
    if wide >= 0 and tail.startswith(b"PK\6\6", wide):
        *_, count, size, offset = _END_64.unpack_from(tail, wide)
    return count, size, offset, len(tail) - start - _END.size - comment


def faults(file: BinaryIO, entries: Sequence[zipfile.ZipInfo]) -> Iterator[str]:
    """Each way in which two installers could see two different wheels."""
    count, _, directory, trailing = directory_of(file)
    if count != len(entries):
        yield f"the directory says that it has {count} members, and has {len(entries)}"
    if trailing:
        yield "the file does not end where the archive does"

    position, before, size = 0, "the start", file.seek(0, io.SEEK_END)
    for entry in sorted(entries, key=lambda entry: entry.header_offset):
        name = entry.orig_filename
        if entry.header_offset < position:
            yield f"{name} overlaps {before}"
        elif entry.header_offset > position:
            yield f"there are bytes that belong to no member between {before} and {name}"
        if name.endswith("/") and entry.file_size:
            yield f"{name} is a folder that has contents"
        file.seek(min(max(entry.header_offset, 0), size))
        if fault := _local_fault(file, entry, size):
            yield f"{name} {fault}"
            return  # Where it ends is unknown.
        position, before = file.tell(), name
    if position != directory:
        yield f"the directory does not follow {before}: a member is hidden, or bytes were added"


def _local_fault(file: BinaryIO, entry: zipfile.ZipInfo, file_size: int) -> str | None:
    """Reads past the member."""
    header = file.read(LOCAL_HEADER.size)
    if len(header) < LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
        return "has no header"
    _, _, flags, method, _, _, crc, stored, size, *lengths = LOCAL_HEADER.unpack(header)
    name, extra = (file.read(length) for length in lengths)
    if name.decode("utf-8" if flags & _UTF8_NAME else "cp437", "replace") != entry.orig_filename:
        return "has another name in its own header"

    wide = _zip64_values(extra)
    if wide is not None:
        wanted = [size, stored].count(_IN_ZIP64)
        # Some writers always add both sizes. They must then be the header's own.
        if len(wide) != wanted and (wanted or wide != [size, stored]):
            return "has a malformed ZIP64 field"
        values = iter(wide)
        size, stored = (next(values) if n == _IN_ZIP64 else n for n in (size, stored))
    if file.tell() + entry.compress_size > file_size:
        return "is cut short"
    file.seek(entry.compress_size, io.SEEK_CUR)

    if flags & _HAS_DESCRIPTOR:
        if file.read(4) != b"PK\7\b":
            file.seek(-4, io.SEEK_CUR)
        is_wide = wide is not None or max(entry.file_size, entry.compress_size) >= _IN_ZIP64
        descriptor = struct.Struct("<L2Q" if is_wide else "<3L")
        crc, stored, size = descriptor.unpack(file.read(descriptor.size).ljust(descriptor.size))
    listed = (entry.compress_type, entry.CRC, entry.compress_size, entry.file_size)
    if (method, crc, stored, size) != listed:
        return "has another size or checksum in its own header"
    return None


def _zip64_values(extra: bytes) -> list[int] | None:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<2H", extra)
        body, extra = extra[4 : 4 + length], extra[4 + length :]
        if kind == 1:
            return [int.from_bytes(body[i : i + 8], "little") for i in range(0, len(body), 8)]
    return None
