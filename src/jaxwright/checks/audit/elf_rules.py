"""What a wheel's native files need in order to load, and what they should not hold."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Mapping

from jaxwright.checks.audit.findings import Findings
from jaxwright.checks.audit.metadata_rules import Claims
from jaxwright.cuda import DRIVERS
from jaxwright.host.abi import Python
from jaxwright.wheel import manylinux, tags
from jaxwright.wheel.elf import Facts

_SYSTEMS_OWN = (*DRIVERS, "libc.so.*", "libm.so.*", "libpthread.so.*", "libdl.so.*", "ld-linux*")
#: The runtimes of ROCm and of oneAPI, with the libraries that their packages bring.
_VENDORS = re.compile(
    r"lib(amdhip|amd_|hip|hsa-|roc(?!ks)|rccl|MIOpen|sycl|mkl_|ur_|ze_|umf|OpenCL|imf|intlc|irc\b|irng|svml|pti)[\w.-]*"
)
_WITH_SYCL = ("libmpi.so.12", "libhwloc.so.15")
_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")


def check(files: Mapping[str, Facts], installed: set[str], claims: Claims, found: Findings) -> None:
    """`files` and `installed` go by their paths in site-packages."""
    reached = {folder for name, elf in files.items() for folder in _folders(name, elf)}
    for name, elf in files.items():
        for fault in _platform_faults(name, files, claims):
            found.fail("elf.platform", f"{name} {fault}.")
        for fault in elf.faults:
            found.fail("elf.loading", f"{name} {fault}.")
        _check_needed(name, elf, installed, reached, claims, found)

        if _matches(elf.soname or posixpath.basename(name), _SYSTEMS_OWN):
            found.fail(
                "elf.contents", f"{name} is part of glibc or a driver, and must be the machine's."
            )
        remark = found.note if name in found.upstream else found.warn
        for folder in elf.search_path:
            if not _ORIGIN.match(folder):
                where = (
                    "on the build machine" if folder.startswith("/") else "in the current folder"
                )
                remark("elf.contents", f"{name} searches {folder!r} {where}.")
        if elf.has_debug_information:
            remark("elf.contents", f"{name} has debug information.")


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _folders(name: str, elf: Facts) -> set[str]:
    here = posixpath.dirname(name) or "."
    relative = (folder for folder in elf.search_path if _ORIGIN.match(folder))
    return {posixpath.normpath(_ORIGIN.sub(lambda _: here, folder)) for folder in relative}


def _platform_faults(name: str, files: Mapping[str, Facts], claims: Claims) -> Iterator[str]:
    elf = files[name]
    for platform in claims.platforms:
        floor = tags.glibc_floor(platform)
        if "linux" not in platform or not platform.endswith(f"_{elf.machine}"):
            yield f"is for Linux on {elf.machine}, and the tag is {platform}"
        elif platform.startswith("musl") and "libc.so.6" in elf.needed:
            yield f"needs glibc, and the tag is {platform}"
        elif floor and platform.startswith("manylinux"):
            needs = {v: manylinux.tag_for([v], elf.machine) for v in sorted(elf.versions)}
            if newer := [v for v, tag in needs.items() if (tags.glibc_floor(tag) or floor) > floor]:
                truth = manylinux.tag_for(newer, elf.machine)
                yield f"needs {', '.join(newer)}, so the tag {platform} should be {truth}"
            if elf.cpu_level > 1:
                yield f"needs an x86-64-v{elf.cpu_level} CPU, which {platform} does not promise"

    if python := tags.python_of(name):
        # A wheel for several Pythons may hold a module for each.
        stem = name.partition(".cpython-")[0]
        builds = {tags.python_of(other) for other in files if other.startswith(f"{stem}.cpython-")}
        if not python.runs(claims.tags):
            yield f"imports only on Python {python}, which the tag leaves out"
        elif len(builds) == 1 and not Python.required_by(claims.tags):
            yield f"imports only on Python {python}, and the tag allows others"


def _check_needed(
    name: str, elf: Facts, installed: set[str], reached: set[str], claims: Claims, found: Findings
) -> None:
    promised = manylinux.libraries(elf.machine)
    for library in elf.needed:
        if library in promised or _matches(library, (*DRIVERS, "ld-*", "ld64.*", "libc.musl*")):
            continue
        places = {posixpath.dirname(n) or "." for n in installed if f"/{n}".endswith(f"/{library}")}
        if "/" in library and not _ORIGIN.match(library):
            found.fail("elf.loading", f"{name} needs {library} by its path on the build machine.")
        elif places & reached or _ORIGIN.match(library):
            continue
        elif places:
            found.warn(
                "elf.loading", f"{name} needs {library}, and no RPATH leads to it in the wheel."
            )
        elif library.startswith("libpython"):
            found.fail("elf.loading", f"{name} needs {library}, which many Pythons do not have.")
        elif claims.requirements and any(
            _is_another_package(f, installed) for f in _folders(name, elf)
        ):
            found.note("elf.loading", f"{name} looks for {library} in another package.")
        elif _VENDORS.fullmatch(library) or (
            library in _WITH_SYCL and "libsycl" in str(elf.needed)
        ):
            # JAX's PJRT wheels leave it to the plugin wheel's extra to require the runtime.
            remark = found.note if name in found.upstream else found.warn
            remark(
                "elf.runtimes", f"{name} needs {library}, which is part of a GPU vendor's runtime."
            )
        elif any(platform.startswith("linux_") for platform in claims.platforms):
            found.warn("elf.loading", f"{name} needs {library}, which is not in the wheel.")
        else:
            found.fail(
                "elf.platform",
                f"{name} needs {library}, which is neither in the wheel nor promised by its tag.",
            )


def _is_another_package(folder: str, installed: set[str]) -> bool:
    if folder == "../..":  # The environment's own lib folder, where a wheel's data may go.
        return True
    top = folder.partition("/")[0]
    return top not in (".", "..") and not any(name.startswith(f"{folder}/") for name in installed)
