"""Asks Linux which shared libraries this process has loaded. Other systems answer: none."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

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
