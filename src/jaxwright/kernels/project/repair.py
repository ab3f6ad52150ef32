"""Makes the wheel that a project built fit for other machines."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from jaxwright import cuda
from jaxwright.downloads import conda
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.kernels.project.backend import Backend
from jaxwright.wheel import bundling, elf, fatbin, grafting, manylinux, metadata, tags
from jaxwright.wheel.archive import Member
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.names import installed_name


@dataclass
class Repaired:
    contents: Contents
    bundled: list[str] = field(default_factory=list)
    architectures: list[str] = field(default_factory=list)
    has_native_code: bool = False
    needed: set[str] = field(default_factory=set)  # The libraries that the build's own files load.
    newer_than_our_glibc: list[str] = field(default_factory=list)  # The files that raise its tag.


def repair(context: Context, backend: Backend, built: WheelInfo) -> Repaired:
    work, project = backend.work, backend.project
    contents = Contents.of(built.archive)
    native = _native_files(contents, work / "as built")
    if not native:
        return Repaired(contents)
    own = {posixpath.basename(name) for name in contents.payload}
    from_pip = _in_required_packages(backend, built)
    needed = {library for _, facts in native.values() for library in facts.needed}
    left_to_the_machine = [*project.exclude, manylinux.SANITIZERS]
    excluded = [*cuda.DRIVERS, *cuda.SONAMES, *left_to_the_machine, *(needed & {*own, *from_pip})]
    search = [*_library_folders(context, backend)]
    true_tags = tags.for_files(built.tags, contents.payload, f"linux_{tags.ARCHITECTURE}")
    (bare := work / "bare").mkdir()
    path = contents.with_tags(true_tags).write(bare, built.version)
    uncompressed = "--zip-compression-level=0"  # We compress its libraries, on every core.
    repaired, platform = bundling.repair(context, path, search, excluded, work, uncompressed)

    contents = Contents.of(repaired.archive)
    native = _native_files(contents, work / "repaired")
    folders = {posixpath.basename(n): posixpath.dirname(installed_name(n)) for n in native}
    result = Repaired(contents, sorted({*folders} - own), has_native_code=True, needed=needed)
    for library in result.bundled:
        if any(fnmatch.fnmatchcase(library, pattern) for pattern in cuda.OTHER_SONAMES):
            raise JaxwrightError(
                f"The build links NVIDIA's {library}, and we know of no pip package that has it.",
                f"It is never bundled. --exclude='{library.partition('-')[0]}.so*' leaves it to "
                "the machine.",
            )
    requirements, gpus, usual = {}, set(), tags.for_own_wheel([])
    for name, (file, facts) in native.items():
        if tags.for_own_wheel([manylinux.tag_for(facts.versions, facts.machine)]) != usual:
            result.newer_than_our_glibc.append(name)
        places = []
        for library in facts.needed:
            if library in folders or library in from_pip:
                places.append({**from_pip, **folders}[library])
            elif nvidias := cuda.project_of(library):
                major = project.cuda_major or cuda.DEFAULT_MAJOR
                places.append(cuda.pip_package(nvidias, major)[1])
                requirements[nvidias] = cuda.requirement(nvidias, major, _versions(backend))
            elif any(fnmatch.fnmatchcase(library, pattern) for pattern in left_to_the_machine):
                platform = f"linux_{tags.ARCHITECTURE}"  # manylinux would be a false promise.
        _set_search_path(file, installed_name(name), facts, places)
        with file.open("rb") as opened:
            gpus |= set(fatbin.architectures_of(opened))
        contents.payload[name] = Member.from_file(name, file, 0o755, work / "spool")
    for name in contents.payload.keys() - native.keys():
        original = built.archive.members.get(name)
        if original and original.digest == contents.payload[name].digest:
            contents.payload[name] = original
    core = metadata.with_requirements(contents.info["METADATA"].text(), [*requirements.values()])
    result.contents = contents.with_info("METADATA", core).with_tags(
        tags.for_files(built.tags, contents.payload, platform)
    )
    result.architectures = sorted(gpus, key=lambda gpu: (int(re.sub(r"\D", "", gpu)), gpu))
    return result


def _native_files(contents: Contents, folder: Path) -> dict[str, tuple[Path, elf.Facts]]:
    folder.mkdir()
    found = {}
    for number, (name, member) in enumerate(contents.payload.items()):
        if next(member.chunks(), b"").startswith(elf.MAGIC):
            with (path := folder / str(number)).open("wb") as file:
                file.writelines(member.chunks())
            if manylinux.platform_needed(path, name) and (facts := elf.describe(path)):
                found[name] = path, facts
    return found


def _library_folders(context: Context, backend: Backend) -> Iterator[Path]:
    """Where the build may have found a library. CMake removes the RPATH that would say."""
    yield from (backend.work / "packages/lib", backend.work / "runtime")
    yield conda.prefix_of(context, backend.project.toolchains["cxx"]) / "lib"
    yield backend.work / "cuda/lib"
    libraries = (*backend.folder.rglob("lib*.so*"), *backend.environment.folder.rglob("lib*.so*"))
    yield from dict.fromkeys(path.parent for path in libraries)


def _in_required_packages(backend: Backend, built: WheelInfo) -> dict[str, str]:
    """The libraries that pip will install with the wheel, and their folders from site-packages."""
    requirements = map(Requirement, built.requirements)
    required = {canonicalize_name(r.name) for r in requirements if "extra" not in str(r.marker)}
    return {
        file.name: str(file.parent)
        for package in distributions(path=[str(backend.environment.site_packages)])
        if canonicalize_name(package.name) in required
        for file in package.files or ()
        if ".so" in file.name
    }


def _versions(backend: Backend) -> Mapping[str, str]:
    locks = backend.project.toolchains.values()
    return {package.name: package.version for lock in locks for package in lock.packages}


def _set_search_path(file: Path, name: str, facts: elf.Facts, places: Sequence[str]) -> None:
    """Keep the relative entries, and add one for each of `places`, which start at site-packages."""
    deep = "/lib/python/site-packages"  # So that a place may lie above it.
    here = posixpath.dirname(f"{deep}/{name}")
    steps = (posixpath.relpath(f"{deep}/{place}", here) for place in places)
    kept = [entry for entry in facts.search_path if entry.startswith(("$ORIGIN", "${ORIGIN}"))]
    wanted = list(dict.fromkeys([*kept, *(f"$ORIGIN/{s}".removesuffix("/.") for s in steps)]))
    if wanted != facts.search_path:
        grafting.set_search_path(file, wanted)
