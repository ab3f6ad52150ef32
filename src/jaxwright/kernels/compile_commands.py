"""Writes `compile_commands.json`, from which editors learn how a kernel is compiled."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from jaxwright import cuda
from jaxwright.downloads import conda
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, write_if_changed
from jaxwright.kernels import libraries as kernel_libraries
from jaxwright.kernels.compile_plan import KernelPlan
from jaxwright.kernels.folder import CUDA, KernelFolder, Source
from jaxwright.wheel import ffi
from jaxwright.wheel.archive import read_wheel

FILE_NAME = "compile_commands.json"

_HEADERS = "jaxwright-ffi-headers"  # It also tells our file from another tool's.


def write(
    context: Context, plan: KernelPlan, folders: Sequence[KernelFolder], jaxlib: Path
) -> None:
    members = ffi.headers_in(read_wheel(jaxlib))
    headers = context.cache / _HEADERS / short_digest(*(m.digest for m in members.values()))
    for name, member in members.items():
        write_if_changed(headers / name, member.read())

    for folder in folders:
        path = folder.path / FILE_NAME
        if os.path.lexists(path) and not is_ours(path):
            context.console.note(f"{path} is another tool's, so it is left as it is.")
        elif not os.access(folder.path, os.W_OK):
            context.console.note(f"{path} is not written: the folder is read-only.")
        else:
            entries = [
                {
                    "directory": str(folder.path),
                    "file": str(folder.path / source.name),
                    "arguments": _arguments(context, plan, folder, source, headers),
                }
                for source in folder.sources_for(plan.destinations)
            ]
            write_if_changed(path, json.dumps(entries, indent=2) + "\n")


def is_ours(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and _HEADERS.encode() in path.read_bytes()


def _arguments(
    context: Context, plan: KernelPlan, folder: KernelFolder, source: Source, headers: Path
) -> list[str]:
    gcc = conda.prefix_of(context, plan.toolchains["cxx"])
    cxx = str(gcc / f"bin/{plan.machine.name}-conda-linux-gnu-g++")
    words = [cxx, "-xc", "-std=gnu17"] if source.suffix == ".c" else [cxx, "-std=c++17"]
    if source.suffix == ".cu":
        nvcc = conda.prefix_of(context, plan.toolchains["nvcc"]) / "bin/nvcc"
        words = [str(nvcc), f"-ccbin={cxx}", f"-arch=sm_{plan.architectures[-1].split('_')[1]}"]
        words.append("-std=c++17")
    # Relative, since nvcc pastes its arguments into shell commands.
    includes = (os.path.relpath(path, folder.path) for path in folder.search.values())
    words += [f"-I{path}" for path in includes]
    words += ["-isystem", str(headers)]
    roles = ["nvcc"] * (source.suffix != ".cu") + ["nvidia"] * ("nvidia" in plan.toolchains)
    for role in roles if source.platform == CUDA else ():
        prefix = conda.prefix_of(context, plan.toolchains[role])
        words += ["-isystem", str(prefix / cuda.CONDA_FOLDER / "include")]
    if plan.packages:
        prefix = conda.prefix_of(context, plan.packages)
        words += [f"-isystem{prefix / name}" for name in kernel_libraries.include_folders(prefix)]
    words += [f"-D{define}" for define in folder.settings.defines]
    return [*words, *folder.options_for(source), "-c", f"./{source.name}"]
