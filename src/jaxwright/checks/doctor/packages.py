"""Whether the installed packages belong together, by their metadata alone."""

import collections
import shlex
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxwright import cuda
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.inspection.installation import Installation, Package
from jaxwright.checks.inspection.integrity import some
from jaxwright.checks.report import CheckFailed, CheckSkipped
from jaxwright.wheel.projects import CUDA_KINDS, Kind, Project

WITH_CUDA = "with-cuda"

_FIRST_WITH_CUDA_13 = Version("0.7.2")


def versions(doctor: DoctorContext) -> str:
    installation = doctor.installation
    packages = installation.packages
    _require_single_copies(doctor)
    jax, jaxlib = packages.get("jax"), packages.get("jaxlib")
    if not jax:
        anchor = jaxlib or next(package for package in installation.of_jax if package.project)
        fix = doctor.pip("install", f"jax=={anchor.release}")
        raise CheckFailed(f"{anchor} is installed, but jax is not", fix)

    faults, majors = [], _cuda_majors(installation)
    wheels = [package for package in installation.of_jax if package.project]
    wanted = next((r for r in installation.needs_of(jax) if r.name == "jaxlib"), None)
    if jaxlib and (not wanted or _accepts(wanted, jaxlib.version)):
        release, changes = jaxlib.release, []
    else:
        wanted = wanted or Requirement(f"jaxlib=={jax.release}")
        # Not every jax has a jaxlib of its own number, but the lowest that it accepts exists.
        fitting = [wheel.release for wheel in wheels if _accepts(wanted, wheel.version)]
        release = next(iter(fitting), lowest(wanted) or jax.release)
        changes = [f"jaxlib=={release}" if majors else _bare(wanted)]
        found = f"{jaxlib} is installed" if jaxlib else "it is not installed"
        faults.append(f"{jax} needs {_bare(wanted)}, but {found}")

    for major in [_major_to_keep(installation, majors)] if majors else ():
        for name in (Project(kind, major).name for kind in (Kind.PJRT, Kind.KERNELS)):
            if name not in packages:
                faults.append(f"{name} is not installed, and the other CUDA wheel needs it")
            elif packages[name].release != release:
                faults.append(f"{packages[name]} works only with jaxlib {packages[name].release}")
            else:
                continue
            changes.append(f"{name}=={release}")

    members = [jax, *wheels]
    if faults:
        newest = max(Version(package.release) for package in members)
        if majors == {13} and Version(release) < _FIRST_WITH_CUDA_13:
            changes = [f"jax[cuda13-local]=={newest}"]
        pins = [pin for name in ("jax", "jaxlib") for pin in pins_on(installation, name, newest)]
        installed = [f"installed: {', '.join(map(str, members))}"]
        raise CheckFailed("\n".join(faults + installed + pins), doctor.pip("install", *changes))
    return f"{', '.join(map(str, members))} belong together"


def cuda_majors(doctor: DoctorContext) -> str:
    installation = doctor.installation
    if not (majors := _cuda_majors(installation)):
        raise CheckSkipped("no CUDA plugin is installed")
    keep = _major_to_keep(installation, majors)
    if len(majors) == 1:
        return f"the CUDA wheels are all for CUDA {keep}"

    wheels = [p for p in installation.of_jax if p.project and p.project.cuda_major]
    removed = [p for p in wheels if p.project and p.project.cuda_major != keep]
    kept = _nvidia_packages(installation, keep)
    restored: dict[str, Package] = {}
    for other in (p for m in majors - {keep} for p in _nvidia_packages(installation, m)):
        # Removing one of two packages that share a file takes that file from both.
        if sharing := {p.name: p for p in kept if _libraries(p) & _libraries(other)}:
            removed.append(other)
            restored |= sharing
    commands = [doctor.pip("uninstall", *(package.name for package in removed))]
    commands += [doctor.reinstall(*restored.values())] if restored else []
    raise CheckFailed(
        f"two plugins claim the platform cuda: {', '.join(map(str, wheels))}", " && ".join(commands)
    )


def requirements(doctor: DoctorContext) -> str:
    installation = doctor.installation
    faults, wanted, count = [], [], 0
    for package in installation.of_jax:
        required = installation.needs_of(package)
        # NVIDIA's libraries may come from the system, but pip's win if they are there.
        for requirement in installation.needs_of(package, WITH_CUDA):
            name = canonicalize_name(requirement.name)
            if Project.named(name) and (package.project or package.name == "jax"):
                continue  # `versions` has these.
            count += 1
            found = installation.packages.get(name)
            if found and not _accepts(requirement, found.version):
                faults.append(f"{package} needs {_bare(requirement)}, but {found} is installed")
                if bound := lowest(requirement):
                    faults += pins_on(installation, name, Version(bound))
            elif not found and requirement in required:
                faults.append(f"{package} needs {_bare(requirement)}, which is not installed")
            else:
                continue
            wanted.append(_bare(requirement))
    if faults:
        raise CheckFailed(some(faults, 12), doctor.pip("install", *dict.fromkeys(wanted)))
    return f"all {count} requirements of JAX and its plugins are met"


def pins_on(installation: Installation, name: str, version: Version) -> Iterator[str]:
    """A phrase for each package outside JAX's own set that forbids this version."""
    for package in installation.packages.values():
        for requirement in installation.needs_of(package):
            is_own = package.project or package.name == "jax"
            is_about = canonicalize_name(requirement.name) == name
            caps = [s for s in requirement.specifier if s.operator not in (">", ">=", "!=")]
            if is_about and not is_own and not all(s.contains(version, True) for s in caps):
                yield f"{package} pins {_bare(requirement)}, and has to change too"


def lowest(requirement: Requirement) -> str | None:
    bounds = [s.version for s in requirement.specifier if s.operator in (">=", "==", "~=")]
    return bounds[0].removesuffix(".*") if bounds else None


def _require_single_copies(doctor: DoctorContext) -> None:
    """An interrupted upgrade leaves two records for one set of files."""
    names = {package.name for package in doctor.installation.of_jax}
    copies = collections.defaultdict(list)
    for package in doctor.installation.every_package:
        if package.name in names and package.info.suffix == ".dist-info":
            copies[package.root, package.name].append(package)
    for (root, name), found in copies.items():
        if len(found) > 1:
            newest = max(found, key=lambda package: package.version)
            stale = [package.info for package in found if package is not newest]
            raise CheckFailed(
                f"{root} holds {name} more than once: {', '.join(p.info.name for p in found)}",
                f"{shlex.join(['rm', '-r', *map(str, stale)])} && {doctor.reinstall(newest)}",
            )


def _cuda_majors(installation: Installation) -> set[int]:
    return {
        major
        for major in cuda.MAJORS
        if any(Project(kind, major).name in installation.packages for kind in CUDA_KINDS)
    }


def _major_to_keep(installation: Installation, majors: set[int]) -> int:
    """The one that matches jaxlib, then the one that other packages use, then the newer."""
    jaxlib = installation.packages.get("jaxlib")

    def merit(major: int) -> tuple[int, bool, int]:
        wheels = [installation.packages.get(Project(kind, major).name) for kind in CUDA_KINDS]
        libraries = {package.name for package in _nvidia_packages(installation, major)}
        is_used = any(
            canonicalize_name(requirement.name) in libraries
            for name, package in installation.packages.items()
            if not name.startswith("nvidia-")
            for requirement in installation.needs_of(package)
        )
        return (
            sum(bool(w and jaxlib and w.release == jaxlib.release) for w in wheels),
            is_used,
            major,
        )

    return max(majors, key=merit) if len(majors) > 1 else min(majors)


def _nvidia_packages(installation: Installation, major: int) -> list[Package]:
    kernels = installation.packages.get(Project(Kind.KERNELS, major).name)
    names = [canonicalize_name(r.name) for r in kernels.requirements] if kernels else []
    return [p for p in installation.of_nvidia if p.name in names]


def _libraries(package: Package) -> set[str]:
    return {file.name for file in package.files if ".so" in file.name}


def _accepts(requirement: Requirement, version: Version) -> bool:
    return requirement.specifier.contains(version, prereleases=True)


def _bare(requirement: Requirement) -> str:
    return f"{requirement.name}{requirement.specifier}"
