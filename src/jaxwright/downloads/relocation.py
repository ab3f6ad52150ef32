"""Rewrites the build folder that a conda package's files mention to where they are installed.

rattler's installer does this too, but maps each file whole, and one of the JVM's is 144 MB.
"""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

CHUNK = 1 << 20
_LONGEST_STRING = 1 << 16


def relocate(path: Path, placeholder: str, prefix: Path, is_binary: bool) -> None:
    if path.is_symlink():
        return
    old, new = placeholder.encode(), os.fsencode(prefix)
    path.chmod(path.stat().st_mode | stat.S_IWUSR)
    if is_binary:
        with path.open("r+b") as file:
            replace_in_c_strings(file, old, new)
    else:
        path.write_bytes(path.read_bytes().replace(old, new))


def replace_in_c_strings(file: BinaryIO, old: bytes, new: bytes) -> None:
    """Pads each string with NULs, so that nothing after it moves."""
    if len(new) > len(old):
        raise ValueError(f"the path {os.fsdecode(new)} is longer than {len(old)} bytes")
    for start in list(_offsets(file, old)):
        file.seek(start)
        string = file.read(_LONGEST_STRING).partition(b"\0")[0]
        if string.startswith(old):  # If not, it was within a string that is done already.
            file.seek(start)
            file.write(string.replace(old, new).ljust(len(string), b"\0"))


def _offsets(file: BinaryIO, wanted: bytes) -> Iterator[int]:
    for start in range(0, file.seek(0, os.SEEK_END), CHUNK):
        file.seek(start)
        window, found = file.read(CHUNK + len(wanted) - 1), -1
        while (found := window.find(wanted, found + 1)) >= 0:
            yield start + found
