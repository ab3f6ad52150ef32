"""A CPython ABI, and the wheel tags that it accepts."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.tags import Tag, compatible_tags, cpython_tags


@dataclass(frozen=True, order=True)
class Python:
    minor: int
    free_threaded: bool = False

    @classmethod
    def parse(cls, text: str) -> "Python | None":
        match = re.fullmatch(r"3\.([0-9]{1,2})(?:\.[0-9]+)?(-ft|t)?", text)
        return cls(int(match[1]), bool(match[2])) if match else None

    @classmethod
    def required_by(cls, tags: Iterable[Tag]) -> "Python | None":
        """Return the one Python that the tags name, or None if they suit several."""
        for tag in sorted(tags, key=str):
            if match := re.fullmatch(r"cp3([0-9]+)(t?)", tag.abi):
                return cls(int(match[1]), bool(match[2]))
        return None

    def __str__(self) -> str:
        return f"3.{self.minor}{'t' if self.free_threaded else ''}"

    @property
    def abi(self) -> str:
        return f"cp{str(self).replace('.', '')}"

    def runs(self, tags: Iterable[Tag]) -> bool:
        """Whether pip would install a wheel with these tags, the platform aside."""
        return any((tag.interpreter, tag.abi) in _supported(self) for tag in tags)


@functools.cache
def _supported(python: Python) -> set[tuple[str, str]]:
    version, platforms = (3, python.minor), ["any"]
    tags = (
        *cpython_tags(version, [python.abi], platforms),
        *compatible_tags(version, f"cp3{python.minor}", platforms),
    )
    return {(tag.interpreter, tag.abi) for tag in tags}
