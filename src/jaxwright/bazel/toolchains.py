"""Lays out gcc, nvcc and NVIDIA's libraries as Bazel repositories.

Each holds only what our actions read, and no byte that depends on where it was installed, so its
files have the same digests on every machine. They are hard links, not symbolic ones: a local
action cannot then find its way to a file that a remote worker would lack.
"""

import functools
import io
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from jaxwright import cuda
from jaxwright.bazel import cross, starlark
from jaxwright.downloads import conda
from jaxwright.downloads.conda_locks import CondaLock
from jaxwright.downloads.conda_parts import COMPLETE, FOR_BAZEL
from jaxwright.downloads.relocation import replace_in_c_strings
from jaxwright.host.cache import is_complete, mark_complete
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest

#: Each file or folder of a repository, by name: a Path to link to, or its contents.
Layout = Iterator[tuple[str, Path | bytes]]

_GCC_CORE = ("crt*.o", "libgcc.a", "libgcc_eh.a", "libstdc++.a")
_GLIBC_CORE = ("crt[in].o", "*_nonshared.a", "lib[cm].so", "libdl.so", "libpthread.so", "librt.so")
_NVCC_PROGRAMS = ("nvcc", "nvcc.profile", "cudafe++", "fatbinary", "ptxas")


def repository(context: Context, lock: CondaLock) -> Path:
    return conda.prefix_of(context, lock) / f"repository-{_layout_version()}"


def is_ready(context: Context, lock: CondaLock) -> bool:
    return conda.is_ready(context, lock, FOR_BAZEL) and is_complete(
        repository(context, lock) / COMPLETE
    )


def install(context: Context, lock: CondaLock) -> None:
    conda.install(context, lock, FOR_BAZEL)
    prefix, folder = conda.prefix_of(context, lock), repository(context, lock)
    with context.locked(prefix.with_name(f"{prefix.name}.lock"), prefix):
        if is_complete(folder / COMPLETE):
            return
        shutil.rmtree(folder, ignore_errors=True)
        if lock.name.endswith("gcc"):
            layout = _gcc(prefix)
        else:
            layout = _nvidia(prefix, lock) if lock.name.endswith("-libraries") else _nvcc(prefix)
        for name, content in {"name.txt": lock.folder_name.encode(), **dict(layout)}.items():
            _place(content, folder / name)
        mark_complete(folder / COMPLETE)


def _place(content: Path | bytes, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
        path.chmod(0o755)
    elif content.is_dir():
        shutil.copytree(content, path, copy_function=_link, ignore_dangling_symlinks=True)
    else:
        _link(content, path)


def _link(source: str | Path, path: str | Path) -> None:
    try:
        os.link(os.path.realpath(source), path)
    except OSError:  # Not every file system has hard links.
        shutil.copy(source, path)


@functools.cache
def _layout_version() -> str:
    """Checkouts at different commits may share a cache folder."""
    return short_digest(*(Path(file).read_bytes() for file in (__file__, cross.__file__)))


def _gcc(prefix: Path) -> Layout:
    """Its `specs` file is left out: that adds an RPATH into the toolchain."""
    (library,) = prefix.glob("lib/gcc/*-conda-linux-gnu/*")
    target = library.parent.name
    core = [path for pattern in _GCC_CORE for path in library.glob(pattern)]
    programs = [
        p for name in ("cc1", "cc1plus", "collect2") for p in prefix.glob(f"libexec/gcc/*/*/{name}")
    ]
    sysroot = prefix / target / "sysroot"
    for path in (*core, *programs, *library.glob("include*"), sysroot / "usr/include"):
        yield str(path.relative_to(prefix)), path
    yield "bin/g++", prefix / f"bin/{target}-g++"
    yield from (
        (f"{target}/bin/{name}", prefix / target / "bin" / name) for name in ("as", "objcopy")
    )
    yield f"{target}/bin/ld", _without_prefix(prefix / f"bin/{target}-ld", prefix.name)
    yield f"{target}/lib/libzstd.so.1", prefix / "lib/libzstd.so.1"  # Those three load it.

    glibc = [path for pattern in _GLIBC_CORE for path in sysroot.glob(f"usr/lib64/{pattern}")]
    named = [
        p
        for n in ("libc.so.6", "libpthread.so.0", "ld-linux-*")
        for p in sysroot.glob(f"lib64/{n}")
    ]
    for path in (*glibc, *named):
        yield f"{target}/sysroot/usr/lib/{path.name}", _with_relative_names(path)
    others = (*library.glob("lib*"), *sysroot.glob("usr/lib64/lib*"))
    for path in others:
        if path.is_file() and path not in (*core, *glibc) and not _is_shadowing(path):
            yield f"optional/{path.name}", path


def _is_shadowing(path: Path) -> bool:
    """A static glibc, or a shared C++ runtime, would be found before the ones that we link."""
    return bool(re.fullmatch(r"lib(c|m|dl|pthread|rt)\.a|libstdc\+\+\.so.*", path.name))


def _without_prefix(program: Path, folder_name: str) -> bytes:
    """conda has written the path of the installation into it, and the folder may have moved."""
    file = io.BytesIO(program.read_bytes())
    if prefix := re.search(rb"\0(/[^\0]*/%b)\0" % re.escape(folder_name.encode()), file.getvalue()):
        replace_in_c_strings(file, prefix[1], b"/nonexistent")
    return file.getvalue()


def _with_relative_names(path: Path) -> Path | bytes:
    """Behind a sandbox's links, ld would take a script's /lib64 to be the machine's."""
    content = path.read_bytes()
    return re.sub(rb"(/usr)?/lib(64)?/", b"", content) if content.startswith(b"/* GNU ld") else path


def _nvcc(prefix: Path) -> Layout:
    yield from ((f"bin/{name}", prefix / "bin" / name) for name in _NVCC_PROGRAMS)
    for name in ("lib/libgcc_s.so.1", "nvvm/bin/cicc", "nvvm/libdevice"):
        yield name, prefix / name
    for name in ("include", "lib/libcudart_static.a"):
        yield name, prefix / cuda.CONDA_FOLDER / name


def _nvidia(prefix: Path, lock: CondaLock) -> Layout:
    """We link stubs, and a wheel loads pip's packages."""
    major = int(lock.name.removeprefix("cuda").removesuffix("-libraries"))
    versions = {package.name: package.version for package in lock.packages}
    yield "include", prefix / cuda.CONDA_FOLDER / "include"
    targets = []
    for name, (library, project) in cuda.LIBRARIES.items():
        stub = f"stubs/lib{library}.so"
        yield stub, (path := prefix / cuda.CONDA_FOLDER / "lib" / stub)
        assembly, chosen = cross.stub_targets(f"{name}_stub", stub, path)
        yield f"{stub}.s", assembly
        targets.append(chosen)
        targets.append(
            starlark.call(
                "kernel_library",
                name=name,
                hdrs=["include"],
                libraries=[f":{name}_stub"],
                platform="cuda",
                system_includes=["include"],
                **(_from_pip(project, major, versions) if project else {}),
            )
        )
    loads = {"kernel_library": "defs.bzl", "library_stub": "library_stub.bzl"}
    yield "BUILD.bazel", starlark.build_file(loads, targets).encode()


def _from_pip(
    project: str, cuda_major: int, versions: Mapping[str, str]
) -> Mapping[str, list[str]]:
    folder = cuda.pip_package(project, cuda_major)[1]
    return {"requires": [cuda.requirement(project, cuda_major, versions)], "runpaths": [folder]}
