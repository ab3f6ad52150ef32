"""Digests of the native libraries that decide what a compile produces.

A package counts as a whole, not only what is loaded so far, so that the order of imports does not
matter. Neither does the place where it is installed.
"""

import functools
import hashlib
import importlib.util
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ._digests import file_digest, file_digests
from ._loaded import Loaded, defines, loaded_libraries

_GPU_PACKAGES = ("jax_cuda12_plugin", "jax_cuda13_plugin", "jax_rocm7_plugin")
_PLUGIN_PACKAGES = ("jax_plugins", "libtpu")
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
    if not files:
        raise ReplacedLibraryError("jaxlib")
    for found in files.values():
        # An overwrite in place leaves no trace in the list of loaded libraries.
        if _IMPORTED < found.stat().st_mtime <= time.time():
            raise ReplacedLibraryError(found.name)
    return _digests_as_loaded(files)


def plugin_digests(platform: str) -> dict[str, str]:
    """Every PJRT library that is loaded, wherever it came from, and the rest of its package."""
    loaded = loaded_libraries()
    packages = [
        *(_GPU_PACKAGES if platform != "cpu" else ()),
        *(() if loaded else _PLUGIN_PACKAGES),
    ]
    files = _files_of(_folders_of(packages))
    plugins = []
    for library in loaded:
        if defines(library, "GetPjrtApi"):
            path = Path(library.name)
            if library.is_deleted:
                raise ReplacedLibraryError(path.name)
            if path.is_absolute() and path.with_name("__init__.py").exists():
                files |= _files_of([path.parent])
            plugins.append((path.name, file_digest(library.path)))
    digests = _digests_as_loaded(files)
    for name, digest in sorted(plugins):
        if digest not in digests.values():
            while name in digests:
                name += "'"
            digests[name] = digest
    return digests


def _folders_of(packages: Iterable[str]) -> list[Path]:
    specs = filter(None, map(importlib.util.find_spec, packages))
    folders = (Path(path) for spec in specs for path in spec.submodule_search_locations or ())
    return [folder for folder in folders if folder.is_dir()]


def _files_of(folders: Iterable[Path]) -> dict[str, os.DirEntry[str]]:
    """By their paths from the package's parent."""
    files = {}
    for folder in folders:
        real = os.path.realpath(folder)
        for found in _libraries_in(real):
            files[folder.name + found.path[len(real) :].replace(os.sep, "/")] = found
    return files


def _libraries_in(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        for found in listing:
            if found.name.endswith((".so", ".dylib", ".dll", ".pyd")) or ".so." in found.name:
                if found.is_file():
                    yield found
            elif found.is_dir(follow_symlinks=False) and found.name not in _WITHOUT_LIBRARIES:
                yield from _libraries_in(found.path)


def _digests_as_loaded(files: dict[str, os.DirEntry[str]]) -> dict[str, str]:
    digests = dict(zip(files, file_digests([found.path for found in files.values()]), strict=True))
    # After hashing, so that a reinstall during it is noticed too.
    by_name: dict[str, list[Loaded]] = {}
    for library in loaded_libraries():
        by_name.setdefault(library.name.rpartition("/")[2], []).append(library)
    for label, found in files.items():
        for library in by_name.get(found.name, ()):
            if library.path == found.path and not library.is_deleted:
                continue
            if os.path.realpath(library.name) == os.path.realpath(found):
                if library.is_deleted or not Path(found).samefile(library.path):
                    raise ReplacedLibraryError(found.name)
            elif found.name.startswith("lib"):
                # The linker finds these by name: LD_PRELOAD or LD_LIBRARY_PATH may supply another.
                if library.is_deleted:
                    raise ReplacedLibraryError(found.name)
                digests[label] = file_digest(library.path)
    return digests
