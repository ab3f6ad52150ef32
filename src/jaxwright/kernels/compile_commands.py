"""Writes `compile_commands.json`, from which editors learn how a kernel is compiled."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from jaxwright import cuda
from jaxwright.bazel import toolchains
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
#: clang includes them in every .cu file, though they are cuRAND's, or gone from CUDA 13.
_ONLY_FOR_CLANG = ("curand_mtgp32_kernel.h", "texture_fetch_functions.h")
#: The options of nvcc's that change what the code means. clang refuses most others.
_OF_THE_LANGUAGE = re.compile(r"-[DU].+|--?std=.+")


def write(
    context: Context, plan: KernelPlan, folders: Sequence[KernelFolder], jaxlib: Path
) -> None:
    members = ffi.headers_in(read_wheel(jaxlib))
    headers = context.cache / _HEADERS / short_digest(*(m.digest for m in members.values()))
    for name, member in members.items():
        write_if_changed(headers / name, member.read())
    for name in _ONLY_FOR_CLANG:
        write_if_changed(headers / "for-clang" / name, "")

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
    target = f"{plan.machine.name}-conda-linux-gnu"
    words, options = [str(gcc / f"bin/{target}-g++"), "-std=c++17"], folder.options_for(source)
    if source.suffix == ".c":
        words[1:] = ["-xc", "-std=gnu17"]
    elif source.suffix == ".cu":  # Editors parse it with clang, so this is a command of clang's.
        toolkit = toolchains.repository(context, plan.toolchains["nvcc"])
        words = ["clang++", "-xcuda", "--cuda-host-only", "-std=c++17", f"--cuda-path={toolkit}"]
        words += ["-nocudalib", "-Wno-unknown-cuda-version", "-D__CUDACC_EXTENDED_LAMBDA__"]
        words += [f"--target={target}", f"--gcc-toolchain={gcc}"]
        words += [f"-isystem{toolkit}/include/cccl", f"-idirafter{headers}/for-clang"]
        options = tuple(filter(_OF_THE_LANGUAGE.fullmatch, options))
    words.append(f"--sysroot={gcc / target / 'sysroot'}")  # clang does not know where gcc's is.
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
    return [*words, *options, "-c", f"./{source.name}"]
