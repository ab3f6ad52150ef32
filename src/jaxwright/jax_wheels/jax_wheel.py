"""Writes the `jax` wheel. It is Python alone and gets no layer, so it needs no Bazel."""

from pathlib import Path

from packaging.version import Version

from jaxwright.downloads import wheels
from jaxwright.errors import UsageError
from jaxwright.host.cache import mark_used
from jaxwright.host.context import Context
from jaxwright.jax_wheels.bases import Released
from jaxwright.jax_wheels.plan import JaxPlan, JaxWheel, Layered, SetPlan
from jaxwright.wheel import overlay
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.splice import splice


def write(context: Context, plan: JaxPlan, one: SetPlan, recipe: JaxWheel, folder: Path) -> Path:
    base = recipe.base
    assert base.prebuilt is not None
    wheels.prepare(context, base.prebuilt)
    path = wheels.path_of(context, base.prebuilt)
    if isinstance(base.origin, Released):
        mark_used(path.parent)
    overlay.pack(recipe.overlay, folder / "overlay.zip")
    packed = overlay.PackedOverlay.read(folder / "overlay.zip")
    if packed.platforms_needed:
        raise UsageError(
            "An overlay has a native library in jax/, but the jax wheel is for every machine.",
            "Put it in jaxlib/.",
        )
    pins = {}
    if one.version and one.version.public != base.version.public:  # The base's own would fail.
        others = (other for other in one.wheels if isinstance(other, Layered))
        pins = {other.key.name: Version(one.version.public) for other in others}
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
