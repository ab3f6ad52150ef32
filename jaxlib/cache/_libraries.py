"""Digests of the native libraries that decide what a compile produces.

A package counts as a whole, not only what is loaded so far, so that the order of imports does not
matter. Neither does the place where it is installed.
"""

import collections
import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from ._digests import file_digest, file_digests
from ._loaded import Loaded, addresses_behind, defines, linked_as, loaded_libraries

# A plugin's kernels, such as jax_cuda13_plugin. An editable install has only its metadata here.
_KERNELS_PACKAGE = r"(jax_\w+_plugin)(-.*\.(dist|egg)-info)?"
_WITHOUT_LIBRARIES = ("__pycache__", "include")
# The system's libraries, the drivers and the collectives' libraries only run executables. They
# differ between hosts that should share entries.
_ONLY_RUNS = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|util|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|atomic|z|zstd|numa|elf"
    r"|tinfo|cuda|cudart|cupti|nvidia-.*|drm.*|[nr]ccl|nvshmem.*|mpi.*|python.*))\.so.*"
)
_IMPORTED = time.time()


class ReplacedLibraryError(OSError):
    """The files on disk no longer say what this process is running."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} was replaced on disk after it was loaded")


def native_identity(platform: str = "cpu") -> str:
    """A digest of the contents of jaxlib's libraries and, off the CPU, of the plugins' too.

    Raises OSError if one cannot be read, or was replaced after it was loaded.
    """
    digests = jaxlib_digests()
    if platform != "cpu":
        # What is installed too, so that the answer is the same before JAX has loaded its plugins.
        digests = digests | _digests_of_plugins(_pjrt_libraries(), _installed_plugins())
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


def plugin_digests(api: Any, other_apis: Iterable[Any]) -> dict[str, str]:
    """One plugin's PJRT library, its package and what it links, and all plugins' kernels.

    The arguments are capsules of PJRT_Api. For a plugin that JAX loads itself, `api` is None.
    """
    if not loaded_libraries():
        return _digests_of_plugins([], _installed_plugins())
    return _digests_of_plugins(plugin_libraries(api, other_apis), [])


def plugin_libraries(api: Any, other_apis: Iterable[Any]) -> list[Loaded]:
    own = set() if api is None else addresses_behind(api)
    if libraries := [library for library in loaded_libraries() if library.address in own]:
        return libraries
    others = set().union(*map(addresses_behind, other_apis))
    return [library for library in _pjrt_libraries() if library.address not in others]


def _pjrt_libraries() -> list[Loaded]:
    return [library for library in loaded_libraries() if defines(library, "GetPjrtApi")]


def _installed_plugins() -> list[Path]:
    """Their folders. Users' wheels of FFI kernels are there too, but are in no executable."""
    found = (path for folder in _folders_of(["jax_plugins"]) for path in folder.iterdir())
    plugins = [path for path in found if path.is_dir() and not any(path.glob("*/targets.json"))]
    return [*plugins, *_folders_of(["libtpu"])]


def _kernels_packages() -> set[str]:
    names: list[str] = []
    for folder in sys.path:
        with contextlib.suppress(OSError, TypeError):
            names += os.listdir(folder or ".")  # noqa: PTH208 - only the names are wanted.
    return {match[1] for name in names if (match := re.fullmatch(_KERNELS_PACKAGE, name))}


def _digests_of_plugins(libraries: list[Loaded], folders: list[Path]) -> dict[str, str]:
    files = _files_of([*_folders_of(_kernels_packages()), *folders])
    plugins = []
    for library in libraries:
        path = Path(library.name)
        if library.is_deleted:
            raise ReplacedLibraryError(path.name)
        if path.is_absolute() and path.with_name("__init__.py").exists():
            files |= _files_of([path.parent])
        plugins.append((path.name, file_digest(library.path)))
    digests = _digests_as_loaded(files)
    for name, digest in sorted(plugins) + sorted(_linked_by(libraries).items()):
        if digest not in digests.values():
            while name in digests:
                name += "'"
            digests[name] = digest
    return digests


def _linked_by(plugins: list[Loaded]) -> dict[str, str]:
    """The digests of the libraries that these link, directly or not, by soname."""
    from ._elf import needed_by  # Only a plugin's backend gets here.

    loaded = {library.name: library for library in loaded_libraries()}
    digests, users = {}, [plugin.path for plugin in plugins]
    for user in users:
        for name in needed_by(Path(user)):
            if name in digests or _ONLY_RUNS.fullmatch(name):
                continue
            if library := loaded.get(linked_as(name) or ""):
                if library.is_deleted:
                    raise ReplacedLibraryError(name)
                digests[name] = file_digest(library.path)
                users.append(library.path)
    return {Path(name).name: digest for name, digest in digests.items()}


def _folders_of(packages: Iterable[str]) -> list[Path]:
    specs = filter(None, map(importlib.util.find_spec, sorted(packages)))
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
    loaded, by_name = loaded_libraries(), collections.defaultdict(list)
    for library in loaded:
        by_name[library.name.rpartition("/")[2]].append(library)
    in_use = {label for label, found in files.items() if _is_loaded(found, by_name[found.name])}
    for label, found in files.items():
        # LD_PRELOAD or LD_LIBRARY_PATH may supply another file for a library that is linked by
        # name. Any other library of the same name, such as another libkernels.so, is no concern.
        if label in in_use or not found.name.startswith("lib"):
            continue
        name = linked_as(found.name)
        stand_in = next((library for library in loaded if library.name == name), None)
        if stand_in and _is_needed(found.name, [files[user].path for user in in_use]):
            if stand_in.is_deleted:
                raise ReplacedLibraryError(found.name)
            digests[label] = file_digest(stand_in.path)
    return digests


def _is_loaded(found: os.DirEntry[str], namesakes: list[Loaded]) -> bool:
    for library in namesakes:
        if library.path == found.path and not library.is_deleted:
            return True
        if os.path.realpath(library.name) == os.path.realpath(found):
            if library.is_deleted or not Path(found).samefile(library.path):
                raise ReplacedLibraryError(found.name)
            return True
    return False


def _is_needed(name: str, users: Collection[str]) -> bool:
    from ._elf import needed_by  # Few processes get here.

    return any(name in needed_by(Path(user)) for user in users)
