"""Gives every wheel of a release the same label, and its SBOM."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jaxwright.host.files import HashedFile
from jaxwright.jax_wheels.plan import JaxPlan, PassedThrough
from jaxwright.pipeline.built import Built, BuiltWheel
from jaxwright.pipeline.plan import WheelKey
from jaxwright.release import sbom
from jaxwright.wheel import provenance, symbols, versions
from jaxwright.wheel.archive import fingerprint_of
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo

Wheels = Mapping[WheelKey, WheelInfo]


def read(built: Built) -> Wheels:
    return {key: WheelInfo.of(path) for key, path in built.paths.items()}


def label_of(found: Wheels) -> str:
    """Return a label that depends on all of the wheels."""
    prints = sorted(fingerprint_of(wheel.archive.members.values()) for wheel in found.values())
    return versions.label_for(hashlib.sha256("".join(prints).encode()).hexdigest())


def plain_versions(plan: JaxPlan, found: Wheels) -> dict[WheelKey, Version]:
    """Return the versions outside an index. One that the user chose is kept."""
    label = label_of(found)
    return {
        # A checkout's own wheel has its version in code that we do not know.
        key: wheel.version
        if plan.suffix is not None or isinstance(plan.recipes[key], PassedThrough)
        else Version(f"{wheel.version.public}+{label}")
        for key, wheel in found.items()
    }


def stamp(
    plan: JaxPlan,
    unstamped: Built,
    found: Wheels,
    chosen: Mapping[WheelKey, Version],
    folder: Path,
) -> dict[WheelKey, BuiltWheel]:
    toolchains = [one.kernels for one in plan.sets]
    pins = {key.name: version for key, version in chosen.items()}
    stamped = {}
    for key, wheel in found.items():
        built = unstamped.wheels[key]
        # What a checkout makes records nothing, and any of the patches may have reached it.
        unrecorded = plan.patches if isinstance(plan.recipes[key], PassedThrough) else ()
        patches = wheel.provenance.patches if wheel.provenance else unrecorded
        document = sbom.describe(wheel, chosen[key], built.origin.name, toolchains, patches)
        contents = Contents.of(wheel.archive).with_info(provenance.SBOM_NAME, document)
        # Or an installer could put it beside an official wheel, or one of another release.
        path = replace(contents, pins=pins).write(folder, chosen[key], plan.timestamp)
        if built.symbols:
            moved = built.symbols.path.rename(folder / symbols.archive_name(path.name))
            built = replace(built, symbols=HashedFile(moved, built.symbols.sha256))
        stamped[key] = replace(built, output=HashedFile.of(path))
    return stamped
