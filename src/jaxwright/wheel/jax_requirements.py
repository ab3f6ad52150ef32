"""What a wheel or a build requires of jax and jaxlib."""

from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import Specifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxwright.errors import JaxwrightError
from jaxwright.wheel import metadata

NAMES = ("jax", "jaxlib")
_FROM_BELOW = (">=", ">", "==", "~=")


def among(requirements: Iterable[Requirement]) -> list[Requirement]:
    return [one for one in requirements if canonicalize_name(one.name) in NAMES]


def lower_bound(requirements: Iterable[Requirement]) -> Version | None:
    """Of those that always apply, if any does. One with a marker may be for another Python."""
    bound = floor_of(among(requirements))
    return None if bound == Version("0") else bound


def floor_of(requirements: Sequence[Requirement]) -> Version:
    """The same for any requirements, with 0 for no bound."""
    always = [one for one in requirements if not one.marker]
    bounds = [max(_bounds(one.specifier), default=Version("0")) for one in always or requirements]
    return (max if always else min)(bounds, default=Version("0"))


def pin_in(requirements: Iterable[Requirement]) -> Requirement | None:
    pins = (r for r in among(requirements) if any(s.operator == "==" for s in r.specifier))
    return next(pins, None)


def raised(core: str, oldest: Version) -> tuple[str, list[str]]:
    """Return METADATA that allows no JAX before `oldest`, and the requirements that allowed one."""
    weaker = []

    def raise_one(line: str) -> str:
        requirement = Requirement(line)
        bounds = _bounds(requirement.specifier)
        if not among([requirement]) or requirement.url or any(b >= oldest for b in bounds):
            return line
        weaker.append(f"{requirement.name}{requirement.specifier}")
        kept = [one for one in requirement.specifier if one.operator not in (">=", ">")]
        if any(one.operator != "!=" and not one.contains(oldest) for one in kept):
            raise JaxwrightError(
                f"The wheel requires {line}, but its handlers need jaxlib {oldest} or later.",
                "Build with an older jaxlib's headers, or correct the project's requirement.",
            )
        requirement.specifier = SpecifierSet(",".join([f">={oldest}", *map(str, kept)]))
        return str(requirement)

    core = metadata.edit(core, "Requires-Dist", raise_one)
    found = among(map(Requirement, metadata.read(core).get("requires_dist", ())))
    if not found:
        return metadata.with_requirements(core, [f"{n}>={oldest}" for n in NAMES]), ["any JAX"]
    always = {canonicalize_name(one.name) for one in found if not one.marker}
    # A jax may accept the jaxlib before its own, and pip would upgrade a lone jaxlib by itself.
    missing = [f"{name}>={oldest}" for name in NAMES if always and name not in always]
    return metadata.with_requirements(core, missing), list(dict.fromkeys(weaker))


def _bounds(specifiers: Iterable[Specifier]) -> list[Version]:
    below = (one for one in specifiers if one.operator in _FROM_BELOW)
    return [Version(one.version.removesuffix(".*")) for one in below]
