"""The compile options' part of the key, read from their serialized form."""

import functools
import hashlib
import os
from pathlib import Path

from . import _protobuf
from . import _xla_options as xla
from ._digests import file_digest

_Values = list[int | bytes]


def options_part(serialized: bytes, *, any_devices: bool) -> dict[str, str]:
    """`any_devices` leaves out which devices run the program, though not how many."""
    items, input_files = _read(serialized, any_devices)
    contents = {f"contents of {name}": _contents(paths) for name, paths in input_files.items()}
    return items | contents


@functools.lru_cache(maxsize=16)
def cuda_options(serialized: bytes) -> tuple[str, int, bool]:
    """The values of CUDA_OPTIONS, in order. Those given to one `jit` win over the flags."""
    options = _protobuf.split(serialized)
    build = _take_message(options, xla.COMPILE_OPTIONS["executable_build_options"])
    debug = _take_message(build, xla.BUILD_OPTIONS["debug_options"])
    values = {name: debug.get(number, [b""])[-1] for name, number in xla.CUDA_OPTIONS.items()}
    for name, value in _overrides(options):
        if name in values:
            values[name] = next(iter(value.values()), [b""])[-1]
    folder, mode, links = values.values()
    if isinstance(mode, bytes):  # Absent, or the name of the enum's value.
        mode = mode.endswith(b"DISABLED") + 2 * mode.endswith(b"ENABLED")
    is_linked = links.lower() in (b"true", b"1") if isinstance(links, bytes) else bool(links)
    return os.fsdecode(folder) if isinstance(folder, bytes) else "", mode, is_linked


def _overrides(options: _protobuf.Fields) -> list[tuple[str, _protobuf.Fields]]:
    """A value's field number is its type: 1 for a string, 2 a bool, 3 an int, 4 a double."""
    entries = _protobuf.blobs(options.pop(xla.COMPILE_OPTIONS["env_option_overrides"], []))
    return [
        (os.fsdecode(b"".join(_protobuf.blobs(entry.get(1, [])))), _take_message(entry, 2))
        for entry in map(_protobuf.split, entries)
    ]


@functools.lru_cache(maxsize=16)
def _read(serialized: bytes, any_devices: bool) -> tuple[dict[str, str], dict[str, list[bytes]]]:
    options = _protobuf.split(serialized)
    build = _take_message(options, xla.COMPILE_OPTIONS["executable_build_options"])
    debug = _take_message(build, xla.BUILD_OPTIONS["debug_options"])
    overrides = _overrides(options)

    for number in xla.LEFT_OUT.values():
        debug.pop(number, None)
    if any_devices and (assignment := _take_message(build, xla.BUILD_OPTIONS["device_assignment"])):
        # Fields 1 and 2 count the replicas and the computations.
        build[xla.BUILD_OPTIONS["device_assignment"]] = [*assignment[1], *assignment[2]]
    input_files = {
        name: paths
        for name, number in xla.INPUT_FILE_OPTIONS.items()
        if any(paths := _protobuf.blobs(debug.get(number, [])))
    }
    items = (
        _name_fields(options, xla.COMPILE_OPTIONS, "other compile options")
        | _name_fields(build, xla.BUILD_OPTIONS, "other build options")
        | _name_fields(debug, xla.NAMED_DEBUG_OPTIONS, "other debug options")
    )
    for name, value in overrides:
        if name not in xla.LEFT_OUT:
            items[f"compiler_options[{name!r}]"] = _show_override(value)
        if name in xla.INPUT_FILE_OPTIONS:
            input_files.setdefault(name, []).extend(_protobuf.blobs(value.get(1, [])))
    return items, input_files


def _take_message(fields: _protobuf.Fields, number: int) -> _protobuf.Fields:
    return _protobuf.split(b"".join(_protobuf.blobs(fields.pop(number, []))))


def _name_fields(fields: _protobuf.Fields, names: dict[str, int], rest: str) -> dict[str, str]:
    items = {name: _show(fields.pop(number)) for name, number in names.items() if number in fields}
    return items | {rest: hashlib.sha256(repr(sorted(fields.items())).encode()).hexdigest()}


def _show(values: _Values) -> str:
    """Different values never give the same text."""
    return ", ".join(map(_show_value, values))


def _show_value(value: int | bytes) -> str:
    if isinstance(value, int):
        return str(value)
    if len(value) > 200:
        return f"#{hashlib.sha256(value).hexdigest()}"
    text = value.decode("latin-1")
    return repr(text) if text.isascii() and text.isprintable() else f"0x{value.hex()}"


def _show_override(value: _protobuf.Fields) -> str:
    types = {1: "str", 2: "bool", 3: "int", 4: "double"}
    return " ".join(f"{types.get(number, number)}({_show(v)})" for number, v in value.items())


def _contents(paths: list[bytes]) -> str:
    digests = []
    for path in (Path(os.fsdecode(path)) for path in paths if path):
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            if file.is_file():
                digests.append((file.name, file_digest(file)))
    return hashlib.sha256(repr(digests).encode()).hexdigest()
