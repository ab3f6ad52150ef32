"""The lists in which a compiler or linker says what it read, in Make's format."""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath


def prerequisites(path: Path) -> list[str]:
    """Read the one rule that gcc, nvcc or the assembler writes."""
    rule = os.fsdecode(path.read_bytes()).replace("\\\n", " ")
    words = re.findall(r"(?:\\[ \t#]|[^ \t\n])+", rule.partition(":")[2])
    return [re.sub(r"\\([ \t#])|\$(\$)", r"\1\2", word) for word in words]


def read_by_linker(path: Path) -> list[str]:
    """The linker escapes nothing, but ends with an empty rule for each file."""
    lines = os.fsdecode(path.read_bytes()).split("\n")
    return [line.removesuffix(":") for line in lines[1:] if line.endswith(":")]


def undeclared(read: Iterable[str], declared: Iterable[str], local: Iterable[str]) -> list[str]:
    """Return those of `read` that are neither `declared` nor in a folder that is.

    Those in `local` are links, and the files that they lead to may be read by absolute path.
    """
    inputs, linked = set(declared), set(map(os.path.realpath, local))

    def is_declared(name: str) -> bool:
        if posixpath.isabs(name):
            return os.path.realpath(name) in linked
        path = PurePosixPath(posixpath.normpath(name))
        return str(path) in inputs or any(str(folder) in inputs for folder in path.parents)

    return [name for name in dict.fromkeys(read) if not is_declared(name)]
