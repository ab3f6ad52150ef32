"""What wheels that are installed together must agree on."""

import itertools
import re
from collections.abc import Sequence

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name

from jaxwright import cuda
from jaxwright.checks.audit.findings import Findings
from jaxwright.checks.audit.metadata_rules import Claims
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.wheel import machines
from jaxwright.wheel.distributions import Distribution, Kind

_SYSTEM_MARKERS = ("os_name", "sys_platform", "platform_system", "platform_machine")
_SYSTEMS = {
    r"[a-z]*linux[0-9_]*_([a-z]\w*)": ("posix", "linux", "Linux"),
    r"macosx[0-9_]*_([a-z]\w*)": ("posix", "darwin", "Darwin"),
    r"win_(\w+)": ("nt", "win32", "Windows"),
}


@frozen
class Audited:
    claims: Claims
    installed: set[str]
    found: Findings


def check(wheels: Sequence[Audited]) -> None:
    """The wheels may be several sets, for different Pythons, machines or CUDA releases."""
    for first, second in itertools.permutations(wheels, 2):
        if not _go_together(first.claims, second.claims):
            continue
        one, another, other = first.claims, second.claims, second.found.wheel
        for requirement in one.requirements:
            is_about_it = canonicalize_name(requirement.name) == another.name
            is_met = requirement.specifier.contains(another.version, prereleases=True)
            if is_about_it and not is_met and _applies(requirement, one.tags | another.tags):
                first.found.fail(
                    "set.versions", f"METADATA requires {requirement}, and the set has {other}."
                )
        if wheels.index(first) > wheels.index(second):
            continue
        of_jax = [project for c in (one, another) if (project := Distribution.named(c.name))]
        if one.name == another.name:
            # One release may have a general wheel beside a special one: installers choose.
            if one.version != another.version or one.tags & another.tags:
                text = f"{other} is {one.name} too, for the same machines"
                first.found.fail("set.versions", text)
            continue
        if len(of_jax) == 2 and one.version.public != another.version.public:
            first.found.fail("set.versions", f"It is of another release of JAX than {other}.")
        if len({project.cuda_major for project in of_jax} - {None}) == 2:
            continue  # Each may ship a kernel folder's package.
        for name in sorted(first.installed & second.installed):
            first.found.fail("set.files", f"{name} is also in {other}.")

    projects = [Distribution.named(wheel.claims.name) for wheel in wheels]
    pjrts = {project.cuda_major for project in projects if project and project.kind is Kind.PJRT}
    for wheel, project in zip(wheels, projects, strict=True):
        if project and project.kind is Kind.KERNELS and pjrts and project.cuda_major not in pjrts:
            wheel.found.fail("set.versions", "The set's PJRT wheel is for another CUDA release.")


def _go_together(first: Claims, second: Claims) -> bool:
    platforms = {*first.platforms} & {*second.platforms} or "any" in (
        *first.platforms,
        *second.platforms,
    )
    on_one_machine = platforms or any(
        target.runs(first.tags) and target.runs(second.tags) for target in machines.BY_NAME.values()
    )
    pythons = {Python.required_by(claims.tags) for claims in (first, second)} - {None}
    majors = {cuda.major_of_label(claims.version.local) for claims in (first, second)} - {None}
    return bool(on_one_machine) and len(pythons) < 2 and len(majors) < 2


def _applies(requirement: Requirement, tags: frozenset[Tag]) -> bool:
    """Where the wheels run, and not here. Extras may well ask for another version."""
    known: dict[str, str] = {}
    if python := Python.required_by(tags):
        known |= {
            "python_version": f"3.{python.minor}",
            "python_full_version": f"3.{python.minor}.0",
        }
    for platform in sorted(tag.platform for tag in tags):
        for pattern, values in _SYSTEMS.items():
            if match := re.fullmatch(pattern, platform):
                machine = match[1].replace("amd64", "AMD64")
                known |= dict(zip(_SYSTEM_MARKERS, (*values, machine), strict=True))
    try:
        return not requirement.marker or requirement.marker.evaluate({"extra": "", **known})
    except (KeyError, UndefinedComparison, UndefinedEnvironmentName):
        return False
