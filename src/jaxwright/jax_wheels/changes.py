"""Reads what patches do to each set, and what its `jax` wheel is made of."""

from dataclasses import replace

from packaging.version import Version

from jaxwright.errors import BadWheelError
from jaxwright.jax_wheels import jax_base, patching
from jaxwright.jax_wheels.archives import Archives
from jaxwright.jax_wheels.bases import Base, NoBaseError, Released, default_version
from jaxwright.jax_wheels.checkout.comparison import Comparison
from jaxwright.jax_wheels.checkout.git import CannotCompare
from jaxwright.jax_wheels.facts import Facts, SetFacts
from jaxwright.jax_wheels.patching import Patching
from jaxwright.wheel.distributions import JAX, Distribution
from jaxwright.wheel.overlay import OverlayFile

Overlays = dict[Distribution, tuple[OverlayFile, ...]]


def with_patches(
    facts: Facts, archives: Archives, patches: Patching | None, comparison: Comparison | None
) -> Facts:
    patches = patches or Patching(archives.download_context, [])
    patches.check_none_is_hidden(facts.overlay_files)
    sets = []
    for one in facts.sets:
        if facts.why_jax:
            default = facts.version or facts.compiled_version or default_version(one.python)
            release = next((Version(b.version.public) for b in one.prebuilt.values()), default)
            one = replace(one, jax=_jax(facts, release, archives, comparison))
        if comparison:
            patches.check_wheels_are_built([project.kind for project in one.projects])
            one = replace(one, patched=_from_the_copy(one, patches, comparison))
        elif patches.patches and not one.no_base:  # No patch is to be blamed for a missing base.
            one = replace(one, patched=_on_the_bases(one, patches, archives))
        sets.append(one)
    return replace(
        facts,
        sets=tuple(sets),
        patches=patches.records,
        warnings=(*facts.warnings, *patches.warnings),
        notes=tuple(patches.notes),
    )


def _jax(
    facts: Facts, version: Version, archives: Archives, comparison: Comparison | None
) -> Base | None:
    """Return None if only the checkout has a jax that fits."""
    base = jax_base.users_file(facts.base_files)
    if base and base.version.base_version != version.base_version:
        raise BadWheelError(
            f"The bases do not match: {base.prebuilt} is {base.version}, not {version}.",
            "Use wheels of one version.",
        )
    if base is None:
        if comparison and not archives.locks.find_release(version):
            return None
        try:
            base = jax_base.released(archives.lock_with_jax(version))
        except NoBaseError:
            if comparison:
                return None
            raise
    if comparison and _checkouts_jax(comparison, base) is None:
        return None
    return replace(base, reason=facts.why_jax)


def _from_the_copy(one: SetFacts, patches: Patching, comparison: Comparison) -> Overlays:
    """The checkout's copy has the patches, and is compared like any checkout."""
    paths = _checkouts_jax(comparison, one.jax) if one.jax else None
    changes = {JAX: patching.changes_in(comparison.checkout, paths or ())}
    return {
        project: patching.stored(
            patches.context,
            changes.get(project, {}),
            patches.on_checkout(comparison.checkout, project),
        )
        for project in dict.fromkeys([*one.projects, *one.prebuilt])
    }


def _on_the_bases(one: SetFacts, patches: Patching, archives: Archives) -> Overlays:
    wanted = {p: archives.of_base(base) for p, base in one.prebuilt.items() if patches.changes(p)}
    base = next(iter(one.prebuilt.values()), None)
    version = base.version if base else default_version(one.python)
    may_download = bool(base and isinstance(base.origin, Released))
    return patches.on_bases(wanted, version, archives.elsewhere(version, may_download))


def _checkouts_jax(comparison: Comparison, base: Base) -> list[str] | None:
    """List how the checkout differs from the base, unless files alone cannot make that up."""
    try:
        paths = [change.path for change in comparison.changes(base.commit or "no commit")]
    except CannotCompare:
        return None
    return None if "jax/version.py" in paths else paths
