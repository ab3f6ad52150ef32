"""The bytes of one cache entry.

    magic and version | SHA-256 of all that follows | length of the label | label (JSON) | payload

The payload is JAX's: the compressed executable.
"""

import hashlib
import json
import struct
from typing import BinaryIO, NamedTuple

from ._names import names_of

#: What went into a key, for people: part -> item -> value.
Description = dict[str, dict[str, str]]

#: No entry of stock JAX's starts so. The version follows.
SIGNATURE = b"jaxlib\0"

_VERSION = 1
_MAGIC = SIGNATURE + bytes([_VERSION])
_HEAD = struct.Struct(f">{len(_MAGIC)}s32sI")
_CHECKED_FROM = len(_MAGIC) + 32
_LONGEST_LABEL = 1 << 24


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


def encode(entry: Entry) -> bytes:
    label = json.dumps(entry.label._asdict(), separators=(",", ":")).encode()
    checksum = hashlib.sha256(len(label).to_bytes(4) + label)
    checksum.update(entry.payload)
    return b"".join((_HEAD.pack(_MAGIC, checksum.digest(), len(label)), label, entry.payload))


def check_fits(data: bytes, cap: int | None) -> None:
    if cap is not None and len(data) > cap:
        raise EntryTooLargeError(
            f"its size, {len(data)} bytes, exceeds the maximum cache size, "
            f"jax_compilation_cache_max_size ({cap})"
        )


def decode(name: str, data: bytes) -> Entry:
    checksum, length = _unpack_head(data)
    if hashlib.sha256(memoryview(data)[_CHECKED_FROM:]).digest() != checksum:
        raise DamagedEntryError("the entry fails its checksum")
    end = _HEAD.size + length
    label = _parse_label(data[_HEAD.size : end])
    if name not in names_of(label.key):
        raise DamagedEntryError("the entry was written under another name")
    return Entry(label, data[end:])


def read_label(file: BinaryIO) -> Label:
    """Reads neither the payload nor the checksum: good for reports only."""
    _, length = _unpack_head(file.read(_HEAD.size))
    return _parse_label(file.read(min(length, _LONGEST_LABEL)))


def is_of_later_version(data: bytes) -> bool:
    return data.startswith(SIGNATURE) and data[: len(_MAGIC)] > _MAGIC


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
    except (TypeError, ValueError, RecursionError):
        pass
    raise DamagedEntryError("the entry has no readable label")
