"""Writes `compile_commands.json`, from which editors learn how a kernel is compiled."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from jaxwright.console import Console
from jaxwright.fetch import conda
from jaxwright.files import cache_folder, short_digest, write_if_changed
from jaxwright.kernels.folder import CPU, KernelFolder, Source
from jaxwright.kernels.plan import KernelPlan
from jaxwright.wheel import ffi
from jaxwright.wheel.archive import read_wheel

FILE_NAME = "compile_commands.json"

_HEADERS = "jaxwright-ffi-headers"  # It also tells our file from another tool's.
_CXX = "bin/x86_64-conda-linux-gnu-g++"


def write(
    console: Console, plan: KernelPlan, folders: Sequence[KernelFolder], jaxlib: Path
) -> None:
    if not folders:
        return
    members = ffi.headers_in(read_wheel(jaxlib))
    headers = cache_folder() / _HEADERS / short_digest(*(m.digest for m in members.values()))
    for name, member in members.items():
        write_if_changed(headers / name, member.read())

    for folder in folders:
        path = folder.path / FILE_NAME
        if path.is_symlink() or (path.exists() and _HEADERS.encode() not in path.read_bytes()):
            console.note(f"{path} is another tool's, so it is left as it is.")
        elif not os.access(folder.path, os.W_OK):
            console.note(f"{path} is not written: the folder is read-only.")
        else:
            entries = [
                {
                    "directory": str(folder.path),
                    "file": str(folder.path / source.name),
                    "arguments": _arguments(plan, folder, source, headers),
                }
                for source in folder.sources
                if source.platform in plan.destinations
            ]
            write_if_changed(path, json.dumps(entries, indent=2) + "\n")


def _arguments(plan: KernelPlan, folder: KernelFolder, source: Source, headers: Path) -> list[str]:
    cxx = str(conda.prefix_of(plan.toolchains["cxx"]) / _CXX)
    words = [cxx]
    if source.platform != CPU:
        nvcc = conda.prefix_of(plan.toolchains["nvcc"]) / "bin/nvcc"
        words = [str(nvcc), f"-ccbin={cxx}", f"-arch=sm_{plan.architectures[-1].split('_')[1]}"]
    # Relative, since nvcc pastes its arguments into shell commands.
    includes = (os.path.relpath(path, folder.path) for path in folder.search.values())
    words += ["-std=c++17", *(f"-I{path}" for path in includes)]
    for path in (str(headers), *plan.system_includes(folder, source)):
        words += ["-isystem", path]
    words += [f"-D{define}" for define in folder.settings.defines]
    return [*words, *plan.options(folder, source), "-c", f"./{source.name}"]
