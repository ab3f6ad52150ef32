"""What a compile for aarch64 needs, beside the tools of a native compile.

nvcc and CUDA's headers serve both processors. Only gcc and CUDA's static runtime differ. That
runtime comes from NVIDIA's wheel, which has the version of the runtime in nvcc's own lock.
"""

import re
from pathlib import Path

from jaxwright import cuda
from jaxwright.bazel import starlark
from jaxwright.downloads import wheels
from jaxwright.downloads.conda_locks import SCHEMA, CondaLock, parse_lock
from jaxwright.downloads.locks import LockedWheel, Locks
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import dump_document, write_if_changed
from jaxwright.wheel import elf
from jaxwright.wheel.archive import read_wheel
from jaxwright.wheel.machines import AARCH64

GCC = "aarch64-gcc"  # The name of its lock.
PLATFORM = "//jaxlib/tools/toolchains:linux_aarch64"
RUNTIMES_FILE = "aarch64-cuda-runtimes.json"

_LIBRARY = "libcudart_static.a"
_FUNCTION = re.compile(r"(?!_(init|fini|end|edata|_bss_start)$)\w+")  # Those are the linker's own.


def cuda_runtime(locks: Locks, nvcc: CondaLock) -> LockedWheel:
    def pinned(fields: dict[str, dict[str, str]]) -> list[LockedWheel]:
        return [LockedWheel(file, sha256) for file, sha256 in fields["wheels"].items()]

    project, version = _runtime_of(nvcc)
    for wheel in parse_lock(*locks.files[RUNTIMES_FILE], pinned):
        if wheel.file.startswith(f"{project.replace('-', '_')}-{version}-"):
            return wheel
    raise UsageError(
        f"nvcc {nvcc.version} needs {project} {version} for aarch64, which is not pinned.",
        "Run: jaxwright lock --toolchains",
    )


def pin_runtimes(context: Context, compilers: list[CondaLock]) -> str:
    """Return the text of their lock."""
    from jaxwright.downloads import index  # Most builds ask no index.

    wanted, pinned = dict(map(_runtime_of, compilers)), {}
    for project, files in index.list_files(context, list(wanted)).items():
        hashed = (f for f in files if f.name.endswith(".whl") and f.sha256)
        listed = (LockedWheel(f.name, f.sha256) for f in hashed if f"-{wanted[project]}-" in f.name)
        if wheel := next((wheel for wheel in listed if AARCH64.runs(wheel.tags)), None):
            pinned[wheel.file] = wheel.sha256
        else:
            context.console.warn(
                f"The index has no {project} {wanted[project]} for aarch64, so that CUDA release "
                "cannot be cross-compiled."
            )
    return dump_document(SCHEMA, {"wheels": pinned})


def runtime_repository(context: Context, runtime: LockedWheel) -> Path:
    return wheels.path_of(context, runtime).with_name("repository")


def unpack_runtime(context: Context, runtime: LockedWheel) -> None:
    """The wheel must have been downloaded."""
    members = read_wheel(wheels.path_of(context, runtime)).payload()
    library = next((m for name, m in members.items() if name.endswith(f"/{_LIBRARY}")), None)
    if library is None:
        raise UsageError(f"{runtime.file} has no {_LIBRARY}, so CUDA kernels cannot be linked.")
    folder = runtime_repository(context, runtime)
    write_if_changed(folder / _LIBRARY, library.read())
    write_if_changed(folder / "name.txt", runtime.file)


def stub_targets(name: str, stub: str, path: Path) -> tuple[bytes, str]:
    """Return assembly with the functions of NVIDIA's stub, and the target that chooses a stub.

    `stub` is the name of `path` in its repository. The assembly goes beside it, with `.s` added.
    """
    facts, functions = elf.describe(path), filter(_FUNCTION.fullmatch, elf.exported(path))
    lines = (f".globl {f}\n.type {f}, %function\n{f}: ret\n" for f in functions)
    soname = facts.soname if facts else None
    target = starlark.call(
        "library_stub", name=name, assembly=f"{stub}.s", soname=soname, x86_64=stub
    )
    return "".join(lines).encode(), target


def _runtime_of(nvcc: CondaLock) -> tuple[str, str]:
    """Return the name and version of the pip package."""
    versions = {package.name: package.version for package in nvcc.packages}
    project = cuda.pip_package("cuda-runtime", int(nvcc.version.partition(".")[0]))[0]
    return project, versions.get("cuda-cudart-static", nvcc.version)
