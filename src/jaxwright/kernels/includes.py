"""Finds the headers that a source may read, so that only their edits recompile it.

Conditions are not evaluated, so it finds too many rather than too few. One that it misses fails
the build: only what is found here is declared to Bazel.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.kernels import source_text

MAX_HEADERS = 10_000
MAX_FILE_SIZE = 64 << 20

# Macros count too, because `#include MACRO` is allowed.
_NAMED = re.compile(
    rb"""(?:\#\s*(?:include(?:_next)?|define\s+\w+(?:\(\))?)|__has_include\s*\()
        (?:\s|\\\r?\n|/\*[^*]*\*/)* ["<]([^">\r\n\0]{1,1000})[">]""",
    re.VERBOSE,
)


def read_source(path: Path) -> bytes:
    try:
        if path.stat().st_size <= MAX_FILE_SIZE:
            return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    raise UsageError(f"{path} is larger than the limit of {MAX_FILE_SIZE >> 20} MiB.")


class Scanner:
    """Files go by their path from the kernel folder, which is the same wherever that lies."""

    def __init__(
        self, search: Mapping[str, Path], defines: Iterable[str], included: Iterable[str] = ()
    ) -> None:
        """`included` names headers that every source is given, as by -include."""
        self._search = search
        macros = "".join(f"#define {define.replace('=', ' ', 1)}\n" for define in defines)
        self._in_defines = [*_names_in(os.fsencode(macros)), *included]
        self._direct: dict[str, dict[str, Path]] = {}
        self._unconditional: dict[str, bytes] = {}

    def reach(self, name: str, path: Path, others: Mapping[str, Path]) -> dict[str, Path]:
        """Return the source, the `others` that it reads, and every file that they may include."""
        found = {**others, name: path}
        waiting = list(found)
        while waiting:
            includer = waiting.pop()
            for header, place in self._included_by(includer, found[includer]).items():
                if header not in found:
                    found[header] = place
                    waiting.append(header)
            if len(found) > MAX_HEADERS:
                raise UsageError(f"{path} reaches more than {MAX_HEADERS} headers, the limit.")
        return found

    def always_read(self, name: str, path: Path) -> Iterator[bytes]:
        """Yield what is compiled whatever the macros are: the source's text, then its headers'."""
        waiting, seen = [(name, path)], {name}
        while waiting:
            name, path = waiting.pop()
            if name not in self._unconditional:
                self._unconditional[name] = source_text.unconditional(read_source(path))
            yield (text := self._unconditional[name])
            included = self._found(name, path, _names_in(text))
            waiting += [pair for pair in included.items() if pair[0] not in seen]
            seen.update(included)

    def _found(self, name: str, path: Path, spellings: Iterable[str]) -> dict[str, Path]:
        folders = {posixpath.dirname(name): path.parent, **self._search}
        return {
            posixpath.normpath(posixpath.join(prefix, spelled)): folder / spelled
            for spelled in spellings
            for prefix, folder in folders.items()
            if os.path.isfile(folder / spelled)  # noqa: PTH113 (Path raises on long names)
        }

    def _included_by(self, name: str, path: Path) -> dict[str, Path]:
        if name not in self._direct:
            spellings = (*_names_in(read_source(path)), *self._in_defines)
            self._direct[name] = self._found(name, path, spellings)
        return self._direct[name]


def _names_in(text: bytes) -> list[str]:
    return sorted({os.fsdecode(name) for name in _NAMED.findall(text)})
