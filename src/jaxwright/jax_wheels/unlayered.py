"""Writes a wheel that is its base and the user's changes. That needs no Bazel."""

from pathlib import Path

from packaging.version import Version

from jaxwright.downloads import wheels
from jaxwright.errors import UsageError
from jaxwright.host.cache import mark_used
from jaxwright.host.context import Context
from jaxwright.jax_wheels.bases import Released
from jaxwright.jax_wheels.plan import JaxPlan, SetPlan, Unlayered
from jaxwright.wheel import overlay
from jaxwright.wheel.distributions import JAX
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.splice import splice


def write(
    context: Context, plan: JaxPlan, one: SetPlan, recipe: Unlayered, path: Path, folder: Path
) -> Path:
    """`path` is where its base is, or is to be downloaded to."""
    base = recipe.base
    if base.prebuilt:
        wheels.prepare(context, base.prebuilt)
    if isinstance(base.origin, Released):
        mark_used(path.parent)
    overlay.pack(recipe.overlay, folder / "overlay.zip", machine=one.machine.name)
    packed = overlay.PackedOverlay.read(folder / "overlay.zip")
    pins = {}
    if base.project == JAX and packed.platforms_needed:
        raise UsageError(
            "An overlay has a native library in jax/, but the jax wheel is for every machine.",
            "Put it in jaxlib/.",
        )
    if base.project == JAX and one.version and one.version.public != base.version.public:
        # The base's own requirements would fail.
        pins = {other.key.name: Version(one.version.public) for other in one.wheels}
    return splice(
        base.project,
        WheelInfo.of(path),
        None,
        folder,
        overlay=packed,
        pins=pins,
        suffix=plan.suffix,
        timestamp=plan.timestamp,
    )
