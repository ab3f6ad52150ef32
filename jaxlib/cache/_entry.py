"""The bytes and the file name of one cache entry.

    magic and version | SHA-256 of all that follows | length of the label | label (JSON) | payload

The payload is JAX's: the compressed executable.
"""

import hashlib
import json
import re
import struct
from typing import BinaryIO, NamedTuple

#: What went into a key, for people: part -> item -> value.
Description = dict[str, dict[str, str]]

#: Inside the cache folder. Another version of any format here gets another folder.
SUBFOLDER = "jaxlib-v1"

_MAGIC = b"jaxlib\0\1"
_HEAD = struct.Struct(f">{len(_MAGIC)}s32sI")
_CHECKED_FROM = len(_MAGIC) + 32
_LONGEST_LABEL = 1 << 24
_FILE_NAME = re.compile(r"([\w.-]*)-[0-9a-f]{64}\.entry", re.ASCII)


class DamagedEntryError(Exception):
    """The bytes are not the ones that were written under this name."""


class EntryTooLargeError(Exception):
    """It would not fit even in an empty cache."""


class Label(NamedTuple):
    key: str
    written: float
    compile_seconds: float
    description: Description


class Entry(NamedTuple):
    label: Label
    payload: bytes


def file_name(key: str) -> str:
    """The key itself where every file system can hold it, which is nearly always."""
    if len(key) <= 160 and _FILE_NAME.fullmatch(name := f"{key}.entry"):
        return name
    program = re.sub(r"[^\w.-]", "_", key.rpartition("-")[0], flags=re.ASCII)[:80]
    return f"{program}-{hashlib.sha256(key.encode(errors='replace')).hexdigest()}.entry"


def program_of(name: str) -> str | None:
    """The program that a file of this name holds. None if it is no entry's name."""
    match = _FILE_NAME.fullmatch(name)
    return match[1] if match else None


def encode(entry: Entry) -> bytes:
    label = json.dumps(entry.label._asdict(), separators=(",", ":")).encode()
    checksum = hashlib.sha256(len(label).to_bytes(4) + label)
    checksum.update(entry.payload)
    return b"".join((_HEAD.pack(_MAGIC, checksum.digest(), len(label)), label, entry.payload))


def check_fits(data: bytes, cap: int | None) -> None:
    if cap is not None and len(data) > cap:
        raise EntryTooLargeError(
            f"its {len(data)} bytes are more than jax_compilation_cache_max_size ({cap})"
        )


def decode(name: str, data: bytes) -> Entry:
    checksum, length = _unpack_head(data)
    if hashlib.sha256(memoryview(data)[_CHECKED_FROM:]).digest() != checksum:
        raise DamagedEntryError("the entry fails its checksum")
    end = _HEAD.size + length
    label = _parse_label(data[_HEAD.size : end])
    if file_name(label.key) != name:
        raise DamagedEntryError("the entry was written under another name")
    return Entry(label, data[end:])


def read_label(file: BinaryIO) -> Label:
    """Reads neither the payload nor the checksum: good for reports only."""
    _, length = _unpack_head(file.read(_HEAD.size))
    return _parse_label(file.read(min(length, _LONGEST_LABEL)))


def is_description(value: object) -> bool:
    return isinstance(value, dict) and all(
        isinstance(part, dict) and all(isinstance(item, str) for item in part.values())
        for part in value.values()
    )


def _unpack_head(data: bytes) -> tuple[bytes, int]:
    if len(data) < _HEAD.size:
        raise DamagedEntryError("the entry is cut short")
    magic, checksum, length = _HEAD.unpack_from(data)
    if magic != _MAGIC:
        raise DamagedEntryError("the file does not start as an entry does")
    return checksum, length


def _parse_label(text: bytes) -> Label:
    try:
        key, written, seconds, description = Label(**json.loads(text))
        if is_description(description):
            return Label(str(key), float(written), float(seconds), description)
    except (TypeError, ValueError):
        pass
    raise DamagedEntryError("the entry has no readable label")
