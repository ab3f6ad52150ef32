"""Digests of the native libraries that decide what a compile produces.

A package counts as a whole, not only what is loaded so far, so that the order of imports does not
matter. Neither does the place where it is installed.
"""

import functools
import hashlib
import importlib.util
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ._digests import file_digest
from ._loaded import Loaded, defines, loaded_libraries

_GPU_PACKAGES = ("jax_cuda12_plugin", "jax_cuda13_plugin", "jax_rocm7_plugin")
_PLUGIN_PACKAGES = ("jax_plugins", "libtpu")
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$")
_WITHOUT_LIBRARIES = ("__pycache__", "include")
_IMPORTED = time.time()


class ReplacedLibraryError(OSError):
    """The files on disk no longer say what this process is running."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} was replaced on disk after it was loaded")


def native_identity(platform: str = "cpu") -> str:
    """A digest of the contents of jaxlib's libraries and, off the CPU, of the plugins' too.

    Raises OSError if one cannot be read, or was replaced after it was loaded.
    """
    digests = jaxlib_digests() | ({} if platform == "cpu" else plugin_digests(platform))
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@functools.cache
def jaxlib_digests() -> dict[str, str]:
    files = _files_of(_folders_of(["jaxlib"]))
    for path in files.values():
        # An overwrite in place leaves no trace in the list of loaded libraries.
        if _IMPORTED < path.stat().st_mtime <= time.time():
            raise ReplacedLibraryError(path.name)
    return _digests_as_loaded(files)


def plugin_digests(platform: str) -> dict[str, str]:
    """Every PJRT library that is loaded, wherever it came from, and the libraries beside it."""
    loaded = loaded_libraries()
    # jaxlib's own library may export the function too.
    jaxlib = {path.name for path in _files_of(_folders_of(["jaxlib"])).values()}
    packages = [
        *(_GPU_PACKAGES if platform != "cpu" else ()),
        *(() if loaded else _PLUGIN_PACKAGES),
    ]
    files = _files_of(_folders_of(packages))
    loose = []
    for library in loaded:
        name = Path(library.name).name
        if name not in jaxlib and defines(library, "GetPjrtApi"):
            if library.is_deleted:
                raise ReplacedLibraryError(name)
            folder = Path(library.name).parent
            if folder.is_absolute() and (folder / "__init__.py").exists():
                files |= _files_of([folder])
            loose.append((name, file_digest(Path(library.path))))
    digests = _digests_as_loaded(files)
    for name, digest in sorted(loose):
        if digest not in digests.values():
            while name in digests:
                name += "'"
            digests[name] = digest
    return digests


def _folders_of(packages: Iterable[str]) -> list[Path]:
    specs = filter(None, map(importlib.util.find_spec, packages))
    return [Path(folder) for spec in specs for folder in spec.submodule_search_locations or ()]


def _files_of(folders: Iterable[Path]) -> dict[str, Path]:
    return {
        folder.name + path[len(str(folder)) :].replace(os.sep, "/"): Path(path)
        for folder in folders
        for path in _libraries_in(str(folder))
    }


def _libraries_in(folder: str) -> Iterator[str]:
    with os.scandir(folder) as listing:
        for found in listing:
            if _LIBRARY_NAME.search(found.name):
                if found.is_file():
                    yield found.path
            elif found.is_dir(follow_symlinks=False) and found.name not in _WITHOUT_LIBRARIES:
                yield from _libraries_in(found.path)


def _digests_as_loaded(files: dict[str, Path]) -> dict[str, str]:
    digests = {label: file_digest(path) for label, path in files.items()}
    # After hashing, so that a reinstall during it is noticed too.
    by_name: dict[str, list[Loaded]] = {}
    for library in loaded_libraries():
        by_name.setdefault(library.name.rpartition("/")[2], []).append(library)
    for label, path in files.items():
        for library in by_name.get(path.name, ()):
            if library.path == str(path) and not library.is_deleted:
                continue
            is_this_file = os.path.realpath(library.name) == os.path.realpath(path)
            if is_this_file and (library.is_deleted or not path.samefile(library.path)):
                raise ReplacedLibraryError(path.name)
            # The linker finds these by name, so LD_PRELOAD or LD_LIBRARY_PATH can supply another.
            if not is_this_file and path.name.startswith("lib"):
                if library.is_deleted:
                    raise ReplacedLibraryError(path.name)
                digests[label] = file_digest(Path(library.path))
    return digests
