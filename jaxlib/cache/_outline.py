"""A program's operations as text, kept in its entry so that `explain` can show what changed.

An outline has a line for each operation: its text, a tab, and the user's `file:line` if known.
Large constants and long attributes are digests. The whole is compressed with zlib.
"""

import functools
import hashlib
import re
import zlib
from collections.abc import Callable
from typing import Any

_LARGEST_CONSTANT = 16  # In elements.
_LONGEST_LINE = 600
_ELIDED = "dense_resource<__elided__>"
_CONSTANT = "stablehlo.constant"
_ARGUMENT_LOCATION = re.compile(r' loc\((?:"(?:[^"\\]|\\.)*"|[^()"])*\)')
_FRAME = re.compile(r'#loc\d*|"((?:[^"\\]|\\.)*)":(\d+)')
_OF_A_LIBRARY = re.compile(r"(site|dist)-packages[/\\]|^<frozen ")


def outline_of(module: Any, advance: Any) -> bytes:
    """`advance` is MLIR's WalkResult.ADVANCE. This module imports nothing of JAX."""
    text = module.operation.get_asm(enable_debug_info=True, large_elements_limit=_LARGEST_CONSTANT)
    constants = []

    def visit(operation: Any) -> Any:
        if operation.name == _CONSTANT:
            constants.append(operation)
        return advance

    if _ELIDED in text:
        module.operation.walk(visit)
    return outline_of_text(text, lambda index: _digest(constants[index].attributes["value"]))


def outline_of_text(text: str, digest_of_constant: Callable[[int], str]) -> bytes:
    lines = text.split("\n")
    aliases = dict(line.split(" = ", 1) for line in lines if line.startswith("#loc"))

    @functools.cache
    def place(location: str) -> tuple[bool, str]:
        """The innermost frame outside installed libraries, or else the innermost."""
        best = False, ""
        for frame in _FRAME.finditer(location):
            if frame[1] is None:
                found = place(aliases.get(frame[0], ""))
            else:
                found = not _OF_A_LIBRARY.search(frame[1]), f"{_unescape(frame[1])}:{frame[2]}"
            if found[0]:
                return found
            best = best if best[1] else found
        return best

    kept, constants = [], 0
    for line in (line.strip() for line in lines if line and not line.startswith("#loc")):
        operation, _, location = line.rpartition(" loc(") if line[-1:] == ")" else ("", "", "")
        operation = operation or line
        if " loc(" in operation:
            operation = _ARGUMENT_LOCATION.sub("", operation)
        if f"= {_CONSTANT} " in operation:
            if _ELIDED in operation:
                operation = operation.replace(_ELIDED, f"dense<#{digest_of_constant(constants)}>")
            constants += 1
        if len(operation) > _LONGEST_LINE:
            digest = hashlib.sha256(re.sub(r"%[\w#]+", "%", operation).encode()).hexdigest()
            operation = f"{operation[:200]}... #{digest[:10]}"
        kept.append(f"{operation}\t{place(location)[1]}")
    return zlib.compress("\n".join(kept).encode(), 3)


def _digest(attribute: Any) -> str:
    # Some releases of jaxlib crash when asked for the buffer of a type that Python lacks.
    is_plain = re.search(r"[<x](f32|f64|u?i(8|16|32|64))>$", str(attribute.type))
    data = memoryview(attribute) if is_plain else str(attribute).encode()
    return hashlib.sha256(data).hexdigest()[:10]


def _unescape(text: str) -> str:
    """MLIR writes each byte outside ASCII as a backslash and two hex digits."""
    data = re.sub(
        rb"\\([0-9A-F]{2})", lambda match: bytes.fromhex(match[1].decode()), text.encode()
    )
    return re.sub(r"[\t\n]", " ", data.decode(errors="replace").replace("\\\\", "\\"))
