"""Asks Linux which shared libraries this process has loaded. Other systems answer: none."""

import ctypes
import functools
import os
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

_DELETED = " (deleted)"


class Loaded(NamedTuple):
    #: The path that it was loaded by.
    name: str
    #: Where that file is now.
    path: str
    is_deleted: bool
    address: int


class _AddressInfo(ctypes.Structure):
    _fields_ = (
        ("file_name", ctypes.c_char_p),
        ("file_base", ctypes.c_void_p),
        ("symbol_name", ctypes.c_char_p),
        ("symbol_address", ctypes.c_void_p),
    )


def loaded_libraries() -> list[Loaded]:
    try:
        mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).split("\n")
    except OSError:
        return []
    libraries = []
    for line in [line for line in mappings if "/" in line and " 00000000 " in line]:  # File starts.
        path = line[line.index("/") :].removesuffix(_DELETED)
        address = int(line[: line.index("-")], 16)
        info = _library_at(address)
        if info.file_base == address and info.file_name:
            is_deleted = line.endswith(_DELETED)
            libraries.append(Loaded(os.fsdecode(info.file_name), path, is_deleted, address))
    return libraries


def defines(library: Loaded, function: str) -> bool:
    """Whether the library itself exports it. This loads nothing, and works for a deleted file."""
    if sys.platform == "win32":
        return False
    try:
        found = ctypes.CDLL(library.name, os.RTLD_NOLOAD | os.RTLD_LAZY)[function]
    except (AttributeError, OSError):
        return False
    address = ctypes.cast(found, ctypes.c_void_p).value or 0
    return bool(_library_at(address).file_base == library.address)


def linked_as(name: str) -> str | None:
    """The `name` of the loaded library that serves those that need `name`. This loads nothing."""
    if sys.platform != "linux":
        return None
    try:
        handle = ctypes.CDLL(name, os.RTLD_NOLOAD | os.RTLD_LAZY)._handle
    except OSError:
        return None
    # A handle points to a struct link_map, whose second member is the path.
    return os.fsdecode((ctypes.c_char_p * 2).from_address(handle)[1] or b"")


def addresses_behind(capsule: Any) -> set[int]:
    """The `address` of each library that holds a plugin's PJRT_Api, or one of its functions."""
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    table = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    size = ctypes.c_size_t.from_address(table).value  # Its first member.
    words = struct.unpack_from(f"{size // struct.calcsize('P')}P", ctypes.string_at(table, size))
    return {_library_at(address).file_base for address in {table, *words}} - {None}


def _library_at(address: int) -> _AddressInfo:
    info = _AddressInfo()
    _dladdr()(ctypes.c_void_p(address), ctypes.byref(info))
    return info


@functools.cache
def _dladdr() -> Callable[..., int]:
    try:
        return ctypes.CDLL(None).dladdr
    except AttributeError:  # Before glibc 2.34.
        return ctypes.CDLL("libdl.so.2").dladdr
