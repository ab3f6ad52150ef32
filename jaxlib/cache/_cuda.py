"""The CUDA compiler that XLA will use, and the files that it links into GPU code.

XLA has no way to ask, so this follows its AssembleCompilationProvider. Tests compare the two.
A tool that XLA does not use stays out of the key, because ranks must meet at one key.
"""

import contextlib
import ctypes
import functools
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ._digests import file_digest, file_holds
from ._elf import search_path_of
from ._loaded import linked_as

_EXECUTABLE = ".exe" if sys.platform == "win32" else ""
_OLDEST_TOOL, _BUGGY_PTXAS, _OLDEST_NVJITLINK = (11, 8, 0), (12, 3, 103), (12, 5)
#: Values of xla_gpu_libnvjitlink_mode.
AUTO, DISABLED, ENABLED = 0, 1, 2


class CudaOptions(NamedTuple):
    """The debug options by which XLA chooses its compiler."""

    data_dir: str = ""
    nvjitlink_mode: int = AUTO
    #: XLA compiles the program in pieces, and then links them.
    links: bool = False


def toolkit_digests(plugin: Path | None, options: CudaOptions) -> dict[str, str]:
    """`plugin` is the PJRT library, where the system can tell us."""
    roots = [
        *(Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)),
        *map(Path, ("/usr/local/cuda", "/opt/cuda", sys.prefix)),
    ]
    preferred = [Path(options.data_dir)] if options.data_dir else []
    bitcode = [root / "nvvm/libdevice/libdevice.10.bc" for root in preferred + roots]
    files = {"libdevice": next(filter(Path.is_file, [*bitcode, Path("libdevice.10.bc")]), None)}
    if plugin and (nvrtc := _library(plugin, "libnvrtc")):
        files["NVRTC"] = nvrtc  # cuDNN compiles its fused kernels with it, into the executable.
    if plugin and (nvjitlink := _nvjitlink(plugin, options)):
        files["nvJitLink"] = nvjitlink
    else:
        folders = [
            *(root / "bin" for root in preferred),
            *map(Path, filter(None, os.environ.get("PATH", "").split(os.pathsep))),
            *(root / "bin" for root in roots),
        ]
        tools = {name: _tool(name, folders) for name in ("ptxas", "nvlink")[: 1 + options.links]}
        files |= tools
        if not all(tools.values()) and (driver := linked_as("libcuda.so.1")):
            files["driver"] = Path(driver)  # XLA's last resort.
    return {name: file_digest(file) if file else "none" for name, file in files.items()}


@functools.cache
def _nvjitlink(plugin: Path, options: CudaOptions) -> Path | None:
    if options.links or options.nvjitlink_mode == DISABLED:
        return None
    # A plugin that was built without nvJitLink does not name its functions.
    if not file_holds(plugin, b"nvJitLinkCreate"):
        return None
    if not (library := _library(plugin, "libnvJitLink")):
        return None
    major, minor = ctypes.c_uint(), ctypes.c_uint()
    with contextlib.suppress(AttributeError):  # The function is new in CUDA 12.3.
        ctypes.CDLL(str(library)).nvJitLinkVersion(ctypes.byref(major), ctypes.byref(minor))
    is_sound = (major.value, minor.value) >= _OLDEST_NVJITLINK
    return library if is_sound or options.nvjitlink_mode == ENABLED else None


@functools.cache
def _library(plugin: Path, stem: str) -> Path | None:
    """Loads the library as the plugin would. The plugin then gets this copy, by its soname."""
    major = re.fullmatch(r"xla_cuda(\d+)", plugin.parent.name)
    before, after = search_path_of(plugin)
    for name in (f"{stem}.so.{number}" for number in ([major[1]] if major else ["13", "12"])):
        for place in (*(f"{f}/{name}" for f in before), name, *(f"{f}/{name}" for f in after)):
            if not linked_as(name):
                with contextlib.suppress(OSError):
                    ctypes.CDLL(place, os.RTLD_LAZY)
        if path := linked_as(name):
            return Path(path)
    return None


def _tool(name: str, folders: list[Path]) -> Path | None:
    """The first that runs and that is of a release which XLA accepts."""

    def usable() -> Iterator[Path]:
        for file in filter(os.path.isfile, (f"{f / name}{_EXECUTABLE}" for f in folders)):
            version = _version_of(file)
            if version >= _OLDEST_TOOL and (name, version) != ("ptxas", _BUGGY_PTXAS):
                yield Path(file)

    return next(usable(), None)


@functools.cache
def _version_of(tool: str) -> tuple[int, ...]:
    try:
        said = subprocess.run([tool, "--version"], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ()
    match = re.search(rb"\bV(\d+)\.(\d+)\.(\d+)\b", said)
    return tuple(map(int, match.groups())) if match else ()
