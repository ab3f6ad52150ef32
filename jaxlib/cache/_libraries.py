"""Finds the native libraries that decide what a compile produces."""

import functools
import hashlib
import importlib.util
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ._digests import file_digest

logger = logging.getLogger(__name__)

_PLUGIN_PACKAGES = ("jax_plugins", "jax_cuda12_plugin", "jax_cuda13_plugin")
_DELETED = " (deleted)"


@functools.cache
def native_identity(platform: str = "cpu") -> str:
    """A digest of the contents of jaxlib's libraries and, off the CPU, of the plugins' too.

    It covers whole packages, not only what is loaded so far, so that it does not depend on the
    order of imports. It does not depend on where they are installed.
    """
    packages = ("jaxlib",) if platform == "cpu" else ("jaxlib", *_PLUGIN_PACKAGES)
    try:
        return _identity_of([folder for name in packages for folder in _folders_of(name)])
    except OSError as error:
        # An identity that nothing else has: a miss is far better than a wrong hit.
        logger.warning("This process will share no compilation cache entries: %s", error)
        return os.urandom(32).hex()


def _folders_of(package: str) -> list[Path]:
    spec = importlib.util.find_spec(package)
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]


def _identity_of(folders: list[Path]) -> str:
    lines = [
        f"{library.relative_to(folder.parent).as_posix()}\0{file_digest(library)}\n"
        for folder in folders
        for library in _libraries_in(folder)
    ]
    # After hashing, so that a reinstall during it is noticed too.
    _check_not_replaced(folders)
    return hashlib.sha256(os.fsencode("".join(sorted(lines)))).hexdigest()


def _libraries_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names if name.endswith(".so") or ".so." in name)


def _check_not_replaced(folders: Iterable[Path]) -> None:
    """After a reinstall, the files on disk no longer say what this process is running."""
    try:
        mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    except FileNotFoundError:
        return
    for folder in folders:
        real = folder.resolve()
        # pip renames a package's folder, replacing its first letters with "~", then deletes it.
        for line in mappings:
            if line.endswith(_DELETED) and f" {real.parent}/" in line:
                path = Path(line[line.index("/") :].removesuffix(_DELETED))
                top = path.relative_to(real.parent).parts[0]
                if top == real.name or (top.startswith("~") and top[2:] == real.name[2:]):
                    raise OSError(f"{path.name} was replaced on disk after it was loaded")
