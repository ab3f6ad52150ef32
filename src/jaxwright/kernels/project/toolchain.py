"""Presents our gcc and nvcc, and conda-forge's libraries, as a machine's own would look.

Our options are in scripts called `gcc` and `g++`, since not every build reads CFLAGS and LDFLAGS.
"""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from jaxwright import cuda
from jaxwright.downloads import conda, conda_parts
from jaxwright.errors import JaxwrightError
from jaxwright.host.cache import CCACHE, is_complete, mark_complete, mark_used
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.kernels import diagnostics, git
from jaxwright.kernels.project import nvcc
from jaxwright.kernels.project.plan import ProjectBuild

#: They would choose another compiler, toolkit, Python or repository, or make ccache careless.
OVERRIDDEN = re.compile(
    r"CC|CXX|AR|LD|LD(CXX)?SHARED|CUDA(CXX|HOSTCXX|_HOME|_PATH|_ROOT|Toolkit_ROOT)|NVCC_CCBIN"
    rf"|PYTHON(PATH|HOME)|CCACHE_(?!DISABLE)\w+|{git.REDIRECTING.pattern}"
)

_TARGET = "x86_64-conda-linux-gnu"
_COMPILERS = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++"}
_TOOLS = "ar as c++filt cpp gcc-ar gcc-nm gcc-ranlib ld nm objcopy objdump ranlib readelf strip"
_ARCHIVES = ("libstdc++.a", "libstdc++fs.a", "libsupc++.a", "libgcc.a", "libgcc_eh.a")
# Hidden, so that this C++ runtime stays apart from every other in the process.
_RUNTIME = ("-static-libstdc++", "-static-libgcc", f"-Wl,--exclude-libs,{':'.join(_ARCHIVES)}")
_KEEP_SYMBOLS = """for word; do
  shift
  case $word in -s | -Wl,-[sS] | -Wl,--strip-*) ;; *) set -- "$@" "$word" ;; esac
done
"""


def lay_out(
    context: Context, build: ProjectBuild, work: Path, neutral: Mapping[Path, str]
) -> dict[str, str]:
    """Make the tools in `work`, and return the variables that lead a build to them.

    `neutral` has what the compiler should write in place of each of the machine's folders.
    """
    gcc, programs = conda.prefix_of(context, build.toolchains["cxx"]), work / "bin"
    variables = {"CC": "gcc", "CXX": "g++", "LDSHARED": "gcc -shared", "LDCXXSHARED": "g++ -shared"}
    path, first = [programs, work / "env/bin"], work / "runtime"
    first.symlink_to(_runtime(context, gcc))
    (specs,) = gcc.glob("lib/gcc/*/*/builtin.specs")  # conda's own add an RPATH into the toolchain.
    before = [f"-specs={specs}", f"-L{first}", *_RUNTIME]
    before += [f"-ffile-prefix-map={folder}={name}" for folder, name in neutral.items()]
    after = []
    if lock := build.toolchains.get("packages"):
        (packages := work / "packages").symlink_to(conda.prefix_of(context, lock))
        path.append(packages / "bin")
        after = [f"-isystem{packages}/include", f"-L{packages}/lib"]
        after += [f"-Wl,-rpath-link,{packages}/lib"]
        found = {
            "CMAKE_PREFIX_PATH": [packages],
            "PKG_CONFIG_PATH": [packages / "lib/pkgconfig", packages / "share/pkgconfig"],
        }
        variables |= {name: _before(context, name, folders) for name, folders in found.items()}
        variables["CONDA_PREFIX"] = str(packages)
        for name in ("include", "lib", "share"):  # In a conda environment they are in sys.prefix.
            _link_all(work / "env" / name, packages.glob(f"{name}/*"))
    ccache, prelude = _ccache(context, build, work), ""
    if build.diagnostics:
        # ccache would change the paths by which a debugger finds the sources.
        ccache, prelude = [], _KEEP_SYMBOLS
        after += ["-g", f"-fdebug-prefix-map={work / 'source'}={build.source.tree.root}"]
        after += ["-O0"] * build.diagnostics.debug + build.diagnostics.sanitizer_options
        variables |= _for_diagnostics(context, build)
    for name, real in _COMPILERS.items():
        _script(programs / name, [*ccache, gcc / f"bin/{_TARGET}-{real}", *before], after, prelude)
        (programs / f"{_TARGET}-{name}").symlink_to(name)  # As conda's mpicc calls it.
    for name in _TOOLS.split():
        _script(programs / name, [gcc / f"bin/{_TARGET}-{name}"])
    if build.diagnostics:
        _script(programs / "strip", ["true"])
    if build.cuda_major:
        variables |= _cuda(context, build, work / "cuda", programs)
        path.insert(1, work / "cuda/bin")
    else:  # Or a build that looks for nvcc would take the machine's.
        _script(programs / "nvcc", ["sh", "-c", "echo nvcc: error: CUDA is turned off >&2; exit 1"])
    return variables | {"PATH": _before(context, "PATH", path)}


def _for_diagnostics(context: Context, build: ProjectBuild) -> dict[str, str]:
    variables = {}
    if build.diagnostics.debug:
        given = context.environ.get("NVCC_APPEND_FLAGS", "")
        variables["NVCC_APPEND_FLAGS"] = f"{given} --device-debug"
    if build.diagnostics.sanitizers:  # A build may run or import what it has compiled.
        folder = diagnostics.runtime_folder(context, build.toolchains["cxx"])
        variables["LD_LIBRARY_PATH"] = _before(context, "LD_LIBRARY_PATH", [folder])
        variables["ASAN_OPTIONS"] = "detect_leaks=0:verify_asan_link_order=0"
    return variables


def _ccache(context: Context, build: ProjectBuild, work: Path) -> list[str | Path]:
    """Return the words that run a compiler through ccache."""
    (folder := context.cache / CCACHE / "objects").mkdir(parents=True, exist_ok=True)
    mark_used(folder)
    settings = {
        "DIR": folder,
        "TEMPDIR": work / "tmp",
        "CONFIGPATH": os.devnull,
        "MAXSIZE": "2G",
        # Each build has a new folder.
        "BASEDIR": work,
        "NOHASHDIR": 1,
        # Always preprocess. The direct mode misses a new header that hides one it has seen.
        "NODIRECT": 1,
    }
    program = conda.prefix_of(context, build.toolchains["ccache"]) / "bin/ccache"
    return ["env", *(f"CCACHE_{name}={value}" for name, value in settings.items()), program]


def _runtime(context: Context, gcc: Path) -> Path:
    """Return a folder of gcc's runtimes, less the megabytes of their debug information."""
    folder = gcc / "runtime"
    with context.locked(gcc.with_name(f"{gcc.name}.lock"), gcc):
        if not is_complete(folder / conda_parts.COMPLETE):
            write_if_changed(
                folder / "libstdc++.so", "INPUT(libstdc++.a)\n"
            )  # If a build names it.
            archives = (path for name in _ARCHIVES for path in gcc.glob(f"lib/gcc/*/*/{name}"))
            for path in (*archives, gcc / "lib/libgomp.so.1"):
                objcopy = gcc / f"bin/{_TARGET}-objcopy"
                result = context.run([objcopy, "--strip-debug", path, folder / path.name])
                if result.status:
                    raise JaxwrightError(f"{path} cannot be copied: {result.last_lines(2)}")
            mark_complete(folder / conda_parts.COMPLETE)
    return folder


def _cuda(context: Context, build: ProjectBuild, root: Path, programs: Path) -> dict[str, str]:
    """In the layout of NVIDIA's installer, which is what builds look for."""
    roles = [role for role in ("packages", "nvcc", "nvidia") if role in build.toolchains]
    prefixes = [conda.prefix_of(context, build.toolchains[role]) for role in roles]
    compiler = conda.prefix_of(context, build.toolchains["nvcc"])
    targets = [prefix / cuda.CONDA_FOLDER for prefix in prefixes]
    _link_all(root / "include", (path for t in targets for path in t.glob("include/*")))
    # We link stubs, and the wheel loads pip's packages. The driver's stays apart, as is usual.
    stubs = [path for t in targets for path in t.glob("lib/stubs/*") if path.stem != "libcuda"]
    _link_all(root / "lib", [*(path for t in targets for path in t.glob("lib/*")), *stubs])
    _link_all(root / "bin", compiler.glob("bin/*"))
    (root / "lib64").symlink_to("lib")
    (root / "nvvm").symlink_to(compiler / "nvvm")
    real = (root / "bin/nvcc").rename(root / "bin/nvcc-real")  # It looks beside this name.
    options = " ".join(map(cuda.gencode, build.architectures))
    when = "always" if build.has_asked_architectures else "default"
    *settings, ccache = [""] if build.diagnostics else _ccache(context, build, root.parent)
    names = " ".join(lock.folder_name for lock in build.toolchains.values())
    # By default it would know a compiler by the date of our script, which is new in each build.
    settings += (
        ["CCACHE_COMPILERTYPE=nvcc", f"CCACHE_COMPILERCHECK=string:{names}"] if ccache else []
    )
    stand_in: list[str | Path] = [sys.executable, "-IS", nvcc.__file__, real, ccache, when, options]
    _script(
        root / "bin/nvcc", [*settings, *stand_in], prelude=f"export NVCC_CCBIN={programs}/g++\n"
    )
    for_cmake = ";".join(map(cuda.cmake_architecture, build.architectures))
    variables = {
        **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), str(root)),
        "CUDACXX": str(root / "bin/nvcc"),
        "CUDAHOSTCXX": str(programs / "g++"),
        "CUDAARCHS": for_cmake,
    }
    if build.has_asked_architectures:
        given = context.environ.get("CMAKE_ARGS", "")
        variables["CMAKE_ARGS"] = f"{given} -DCMAKE_CUDA_ARCHITECTURES={for_cmake}".strip()
    return variables


def _link_all(folder: Path, paths: Iterable[Path]) -> None:
    """The first of each name wins."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        if path.exists() and not (folder / path.name).exists():
            (folder / path.name).symlink_to(path)


def _script(
    path: Path, before: Iterable[str | Path], after: Iterable[str] = (), prelude: str = ""
) -> None:
    path.parent.mkdir(exist_ok=True)
    words = f'{shlex.join(map(str, before))} "$@" {shlex.join(after)}'
    path.write_bytes(os.fsencode(f"#!/bin/sh\n{prelude}exec {words}\n"))
    path.chmod(0o755)


def _before(context: Context, variable: str, folders: Iterable[Path]) -> str:
    return os.pathsep.join(filter(None, [*map(str, folders), context.environ.get(variable)]))
