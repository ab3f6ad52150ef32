"""Whether the installed packages belong together, by their metadata alone."""

from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxwright import cuda
from jaxwright.checks.doctor import files
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.inspection.findings import Finding, Install, Reinstall, Uninstall
from jaxwright.checks.inspection.installation import Installation, Package
from jaxwright.checks.inspection.integrity import some
from jaxwright.checks.report import CheckSkipped
from jaxwright.wheel.distributions import CUDA_KINDS, Distribution, Kind

WITH_CUDA = "with-cuda"


def versions(doctor: DoctorContext) -> str:
    installation = doctor.installation
    members = ", ".join(str(p) for p in installation.of_jax if p.is_jax_own)
    if found := [*_second_records(installation), *_mismatches(installation)]:
        lines = [*(finding.detail for finding in found), f"These are installed: {members}."]
        raise Finding("\n".join(lines), *(step for finding in found for step in finding.steps))
    return f"{members} belong together."


def count_faults(installation: Installation) -> int:
    return len([*_mismatches(installation), *_unmet(installation)])


def _mismatches(installation: Installation) -> Iterator[Finding]:
    packages = installation.packages
    jax, jaxlib = packages.get("jax"), packages.get("jaxlib")
    if not jax:
        anchor = jaxlib or next(package for package in installation.of_jax if package.project)
        yield Finding(f"{anchor} is installed, but jax is not.", Install(f"jax=={anchor.release}"))
        return

    faults, majors = [], _cuda_majors(installation)
    wheels = [package for package in installation.of_jax if package.project]
    wanted = _jaxlib_for(installation, jax)
    # A patched jax asks for its own label. A nightly or a local build is judged without its label.
    if jaxlib and any(_accepts(wanted, v) for v in (jaxlib.version, Version(jaxlib.release))):
        release, changes = jaxlib.release, []
    else:
        # Not every jax has a jaxlib of its own number, but the lowest that it accepts exists.
        fitting = [wheel.release for wheel in wheels if _accepts(wanted, wheel.version)]
        release = next(iter(fitting), Version(lowest(wanted) or jax.release).base_version)
        changes = [f"jaxlib=={release}" if majors and "+" not in str(wanted) else _bare(wanted)]
        found = f"{jaxlib} is installed" if jaxlib else "it is not installed"
        faults.append(f"{jax} needs {_bare(wanted)}, but {found}.")

    for major in [_major_to_keep(installation, majors)] if majors else ():
        for name in (Distribution(kind, major).name for kind in (Kind.PJRT, Kind.KERNELS)):
            if name not in packages:
                faults.append(f"{name} is not installed, and the other CUDA wheel needs it.")
            elif packages[name].release != release:
                faults.append(f"{packages[name]} works only with jaxlib {packages[name].release}.")
            else:
                continue
            changes.append(f"{name}=={release}")

    if faults:
        newest = max(Version(package.release) for package in (jax, *wheels))
        pins = [pin for name in ("jax", "jaxlib") for pin in pins_on(installation, name, newest)]
        yield Finding("\n".join(faults + pins), *map(Install, changes))


def _jaxlib_for(installation: Installation, jax: Package) -> Requirement:
    """Before 0.4.30, jax names its jaxlib only in extras."""
    for extra in ("", "minimum-jaxlib"):
        for wanted in (r for r in installation.needs_of(jax, extra) if r.name == "jaxlib"):
            return Requirement(f"jaxlib>={lowest(wanted)},<={jax.release}") if extra else wanted
    return Requirement("jaxlib")


def cuda_majors(doctor: DoctorContext) -> str:
    installation = doctor.installation
    if not (majors := _cuda_majors(installation)):
        raise CheckSkipped("No CUDA plugin is installed.")
    keep = _major_to_keep(installation, majors)
    if len(majors) == 1:
        return f"The CUDA wheels are all for CUDA {keep}."

    wheels = [p for p in installation.of_jax if p.project and p.project.cuda_major]
    removed = [p for p in wheels if p.project and p.project.cuda_major != keep]
    kept = _nvidia_packages(installation, keep)
    restored: list[Package] = []
    for other in (p for m in majors - {keep} for p in _nvidia_packages(installation, m)):
        # Removing one of two packages that share a file takes that file from both.
        if sharing := [package for package in kept if package.libraries & other.libraries]:
            removed.append(other)
            restored += sharing
    detail = f"Two plugins claim the platform cuda: {', '.join(map(str, wheels))}."
    raise Finding(detail, *map(Uninstall, removed), *map(Reinstall, restored))


def requirements(doctor: DoctorContext) -> str:
    if found := list(_unmet(doctor.installation)):
        lines = some([line for finding in found for line in finding.detail.splitlines()], 12)
        raise Finding(lines, *(step for finding in found for step in finding.steps))
    return "The requirements of JAX, its plugins and its dependencies are met."


def _unmet(installation: Installation) -> Iterator[Finding]:
    majors = _cuda_majors(installation)
    leaving = majors - {_major_to_keep(installation, majors)} if majors else majors
    for package in (*installation.of_jax, *installation.dependencies):
        if package.project and package.project.cuda_major in leaving:
            continue
        required = installation.needs_of(package)
        # NVIDIA's libraries may come from the system, but pip's win if they are there.
        for requirement in installation.needs_of(package, WITH_CUDA):
            name = canonicalize_name(requirement.name)
            if Distribution.named(name) and package.is_jax_own:
                continue  # `versions` has these.
            found, needs = installation.packages.get(name), f"{package} needs {_bare(requirement)}"
            if found and not _accepts(requirement, found.version):
                lines = [f"{needs}, but {found} is installed."]
                if bound := lowest(requirement):
                    lines += pins_on(installation, name, Version(bound))
            elif not found and requirement in required:
                lines = [f"{needs}, which is not installed."]
            else:
                continue
            # For a dependency, the installer decides which of the two has to move.
            wanted = package.name if found and package in installation.dependencies else ""
            yield Finding("\n".join(lines), Install(wanted or _bare(requirement)))


def pins_on(installation: Installation, name: str, version: Version) -> Iterator[str]:
    """A phrase for each package outside JAX's own set that forbids this version."""
    for package in installation.packages.values():
        for requirement in installation.needs_of(package):
            is_about = canonicalize_name(requirement.name) == name
            if is_about and not package.is_jax_own and _is_capped_below(requirement, version):
                yield f"{package} pins {_bare(requirement)}, so it has to change too."


def lowest(requirement: Requirement) -> str | None:
    bounds = [s.version for s in requirement.specifier if s.operator in (">=", "==", "~=")]
    return bounds[0].removesuffix(".*") if bounds else None


def _is_capped_below(requirement: Requirement, version: Version) -> bool:
    caps = [s for s in requirement.specifier if s.operator not in (">", ">=", "!=")]
    return not all(cap.contains(version, True) for cap in caps)


def _second_records(installation: Installation) -> Iterator[Finding]:
    """One tool over another's install, or an interrupted upgrade, leaves two for one package."""
    in_use = (*installation.of_jax, *installation.dependencies)
    for root in dict.fromkeys(package.root for package in in_use):
        stale = {
            other: package
            for package in in_use
            for other in installation.every_package
            if other.name == package.name and other.root == package.root == root
            if other != package and other.info.suffix == package.info.suffix == ".dist-info"
        }
        lines = [f"{root} holds {new}, and what is left of {old}." for old, new in stale.items()]
        names = [name for old in stale for name in (old.info.name, *(f.name for f in old.files))]
        if stale:
            yield Finding("\n".join(lines), *files.set_aside(installation, root, names))


def _cuda_majors(installation: Installation) -> set[int]:
    return {
        major
        for major in cuda.MAJORS
        if any(Distribution(kind, major).name in installation.packages for kind in CUDA_KINDS)
    }


def _major_to_keep(installation: Installation, majors: set[int]) -> int:
    """The one that matches jaxlib, then the one that other packages use, then the newer."""
    jaxlib = installation.packages.get("jaxlib")

    def merit(major: int) -> tuple[int, bool, int]:
        wheels = [installation.packages.get(Distribution(kind, major).name) for kind in CUDA_KINDS]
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
    kernels = installation.packages.get(Distribution(Kind.KERNELS, major).name)
    names = [canonicalize_name(r.name) for r in kernels.requirements] if kernels else []
    return [p for p in installation.of_nvidia if p.name in names]


def _accepts(requirement: Requirement, version: Version) -> bool:
    return requirement.specifier.contains(version, prereleases=True)


def _bare(requirement: Requirement) -> str:
    return f"{requirement.name}{requirement.specifier}"
