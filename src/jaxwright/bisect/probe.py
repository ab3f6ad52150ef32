"""Prints JAX's options and XLA's flags with their true defaults. It runs in a trial's environment.

`XLA_FLAGS=--help` leaves out most flags, and has some defaults wrong. But a serialized
CompileOptions holds the defaults, and jaxlib's library holds the schema that names them.
"""

from __future__ import annotations

import contextlib
import json
import mmap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SCHEMA_START = b"\n\rxla/xla.proto\x12\x03xla"
_INTEGERS, _BOOL, _ENUM, _REPEATED = (3, 5), 8, 14, 3  # As descriptor.proto numbers them.


def _varint(data: bytes, at: int) -> tuple[int, int]:
    end = at
    while data[end] & 0x80:
        end += 1
    value = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[at : end + 1]))
    return value - (value >> 63 << 64), end + 1


def fields_of(data: bytes) -> dict[int, list[Any]]:
    """Decode a protocol buffer by field number. Stop at bytes that are no part of it."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    with contextlib.suppress(IndexError, KeyError):
        while data[at]:
            key, at = _varint(data, at)
            if key & 7 == 0:
                value, at = _varint(data, at)
                fields[key >> 3].append(value)
                continue
            size, at = _varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
            fields[key >> 3].append(data[at : at + size])
            at += abs(size)
    return fields


def _numbers(values: list[Any]) -> Iterator[int]:
    """A repeated field may be packed."""
    for value in values:
        at = 0
        while isinstance(value, bytes) and at < len(value):
            number, at = _varint(value, at)
            yield number
        if isinstance(value, int):
            yield value


def _schema(folder: Path) -> dict[int, list[Any]]:
    files = [path for path in folder.iterdir() if path.suffix in (".so", ".dylib", ".dll", ".pyd")]
    with max(files, key=lambda path: path.stat().st_size).open("rb") as file:
        library = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = library.find(_SCHEMA_START)
    messages = map(fields_of, fields_of(library[start : start + (1 << 20)])[4])
    return next(message for message in messages if message[1] == [b"DebugOptions"])


def xla_flags() -> Iterator[tuple[str, Any, list[Any]]]:
    """Yield each flag's name, value and choices. Strings are left out: they may be paths."""
    from jax._src.lib import xla_client

    schema = _schema(Path(xla_client.__file__).parent)
    build_options = fields_of(xla_client.CompileOptions().SerializeAsString())[3][0]
    values = fields_of(fields_of(build_options)[3][0])
    enums = {
        enum[1][0]: {
            (value[2] or [0])[0]: value[1][0].decode() for value in map(fields_of, enum[2])
        }
        for enum in map(fields_of, schema[4])
    }
    for field in map(fields_of, schema[2]):
        name, kind, given = field[1][0].decode(), field[5][0], values[field[3][0]]
        if kind == _ENUM and (names := enums.get(field[6][0].rpartition(b".")[2])):
            chosen = [names.get(number, str(number)) for number in _numbers(given)]
            value = chosen if field[4] == [_REPEATED] else (chosen or [names.get(0, "")])[0]
            yield name, value, list(names.values())
        elif kind == _BOOL:
            yield name, any(given), [False, True]
        elif kind in _INTEGERS and field[4] != [_REPEATED]:
            yield name, (given or [0])[0], []


def jax_options() -> Iterator[tuple[str, Any, list[Any]]]:
    import jax

    for name, value in jax.config.values.items():
        value = getattr(value, "value", value)
        if isinstance(value, bool):
            yield name, value, [False, True]
        elif choices := jax.config.meta[name][2].get("enum_values"):
            yield name, value, list(choices)
        elif isinstance(value, (int, float)):
            yield name, value, []


if __name__ == "__main__":
    for read in (jax_options, xla_flags):
        found = {name: [value, choices] for name, value, choices in read()}
        print("\noptions", json.dumps(found, default=str), flush=True)
