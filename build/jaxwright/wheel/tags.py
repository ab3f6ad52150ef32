"""Which Pythons and machines a wheel's tags admit."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from packaging.tags import Tag

ARCHITECTURE = "x86_64"  # The only one that we have toolchains for.

_LEGACY_GLIBC = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_ANY_GLIBC = (99, 0)  # A plain linux tag promises nothing, so it ranks above every manylinux.


@dataclass(frozen=True, order=True)
class Python:
    """A CPython ABI."""

    minor: int
    free_threaded: bool = False

    @classmethod
    def parse(cls, text: str) -> "Python | None":
        match = re.fullmatch(r"3\.([0-9]{1,2})(?:\.[0-9]+)?(-ft|t)?", text)
        return cls(int(match[1]), bool(match[2])) if match else None

    @classmethod
    def described_by(cls, facts: Mapping[str, Any]) -> "Python":
        return cls(facts["minor"], facts["free_threaded"])

    @classmethod
    def required_by(cls, tags: Iterable[Tag]) -> "Python | None":
        """The Python that the tags name, or None if they suit any."""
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
        tags = list(tags)
        floors = (re.fullmatch(r"(?:cp|py)3([0-9]*)", tag.interpreter) for tag in tags)
        return (self.required_by(tags) or self) == self and any(
            floor and int(floor[1] or 0) <= self.minor for floor in floors
        )


def glibc_floor(platform: str) -> tuple[int, int] | None:
    """The oldest glibc that a platform tag promises to run on; None for other platforms."""
    family = re.sub(r"_(x86_64|aarch64|ppc64le)$", "", platform)
    if match := re.fullmatch(r"manylinux_([0-9]+)_([0-9]+)", family):
        return int(match[1]), int(match[2])
    return _ANY_GLIBC if family == "linux" else _LEGACY_GLIBC.get(family)


def raised_to(platform: str, needs: Iterable[str]) -> str:
    """`platform`, or the strictest of `needs` if that would make it untrue."""
    return max((platform, *needs), key=lambda tag: glibc_floor(tag) or _ANY_GLIBC)


def for_own_wheel(needs: Iterable[str]) -> str:
    """The tag of a wheel with no base. No jaxlib runs on a glibc older than 2.17."""
    return raised_to(f"manylinux_2_17_{ARCHITECTURE}", needs)
