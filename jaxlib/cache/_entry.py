"""The bytes of one cache entry.

    magic and version | SHA-256 of all that follows | length of the label | label (JSON)
    | outline | payload

The label gives the length of the outline. Version 1 had no outline.
The payload is JAX's: the compressed executable.
"""

import hashlib
import json
import struct
from typing import BinaryIO, NamedTuple

from ._names import entry_name

#: What went into a key, for people: part -> item -> value.
Description = dict[str, dict[str, str]]

#: No entry of stock JAX's starts so. The version follows.
SIGNATURE = b"jaxlib\0"

_VERSION = 2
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
    #: The program's operations, for `explain`. It may be empty.
    outline: bytes = b""


def encode(entry: Entry) -> bytes:
    fields = entry.label._asdict() | {"outline": len(entry.outline)}
    label = json.dumps(fields, separators=(",", ":")).encode()
    checksum = hashlib.sha256(len(label).to_bytes(4) + label + entry.outline)
    checksum.update(entry.payload)
    head = _HEAD.pack(_MAGIC, checksum.digest(), len(label))
    return b"".join((head, label, entry.outline, entry.payload))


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
    label, outline = _parse_label(data[_HEAD.size : end])
    if name != entry_name(label.key):
        raise DamagedEntryError("the entry was written under another name")
    return Entry(label, data[end + outline :], data[end : end + outline])


def read_label(file: BinaryIO) -> Label:
    """Reads neither the payload nor the checksum: good for reports only."""
    return _read_label(file)[0]


def read_outline(file: BinaryIO) -> bytes:
    return file.read(_read_label(file)[1])


def _read_label(file: BinaryIO) -> tuple[Label, int]:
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
    if not SIGNATURE + b"\1" <= magic <= _MAGIC:
        raise DamagedEntryError("the file does not start as an entry does")
    return checksum, length


def _parse_label(text: bytes) -> tuple[Label, int]:
    """Also returns the length of the outline."""
    try:
        fields = dict(json.loads(text))
        outline = fields.pop("outline", 0)
        key, written, seconds, description = Label(**fields)
        if is_description(description) and isinstance(outline, int) and 0 <= outline < 1 << 30:
            return Label(str(key), float(written), float(seconds), description), outline
    except (TypeError, ValueError, RecursionError):
        pass
    raise DamagedEntryError("the entry has no readable label")
