"""Platform tags, and the glibc that each promises."""

import re
from collections.abc import Iterable

from packaging.tags import Tag

from jaxwright.host.abi import Python
from jaxwright.wheel.machines import HOST

ARCHITECTURE = HOST.name  # That of native code, unless it is said to be for another machine.

_LEGACY_GLIBC = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_ANY_GLIBC = (99, 0)  # A plain linux tag promises nothing, so it ranks above every manylinux.


def glibc_floor(platform: str) -> tuple[int, int] | None:
    """The oldest glibc that a platform tag promises to run on; None for other platforms."""
    family = re.sub(r"_(x86_64|aarch64|ppc64le)$", "", platform)
    if match := re.fullmatch(r"manylinux_([0-9]+)_([0-9]+)", family):
        return int(match[1]), int(match[2])
    return _ANY_GLIBC if family == "linux" else _LEGACY_GLIBC.get(family)


def raised_to(platform: str, needs: Iterable[str]) -> str:
    """`platform`, or the strictest of `needs` if that would make it untrue."""
    return max((platform, *needs), key=lambda tag: glibc_floor(tag) or _ANY_GLIBC)


def for_own_wheel(needs: Iterable[str], machine: str = ARCHITECTURE) -> str:
    """The tag of a wheel with no base. No jaxlib runs on a glibc older than 2.17."""
    return raised_to(f"manylinux_2_17_{machine}", needs)


def python_of(file: str) -> Python | None:
    """The one Python that an extension module's name is for."""
    match = re.search(r"\.cpython-3([0-9]+)(t?)[a-z]*-[^/]*\.so$", file)
    return Python(int(match[1]), bool(match[2])) if match else None


def for_files(claimed: Iterable[Tag], files: Iterable[str], platform: str) -> set[Tag]:
    """The claimed tags on `platform`, narrowed to the Pythons that extension modules are for."""
    claimed, pythons = list(claimed), set(filter(None, map(python_of, files)))
    if Python.required_by(claimed) or not pythons:
        return {Tag(tag.interpreter, tag.abi, platform) for tag in claimed}
    # Every pair, since a file's name can say no less.
    return {Tag(f"cp3{one.minor}", other.abi, platform) for one in pythons for other in pythons}
