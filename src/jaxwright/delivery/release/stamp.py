"""Gives every wheel of a release the same label, and its SBOM."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from jaxwright.delivery.release import sbom
from jaxwright.execution.built import Built, BuiltWheel
from jaxwright.host.files import HashedFile
from jaxwright.planning.plan import PassedThrough, Plan, WheelKey
from jaxwright.wheel import provenance, symbols, versions
from jaxwright.wheel.archive import fingerprint_of
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo


def stamp(plan: Plan, unstamped: Built, folder: Path) -> Mapping[WheelKey, BuiltWheel]:
    """A version that the user chose is kept. Otherwise the label depends on all of the wheels."""
    found = {key: WheelInfo.of(wheel.output.path) for key, wheel in unstamped.wheels.items()}
    prints = sorted(fingerprint_of(wheel.archive.members.values()) for wheel in found.values())
    label = hashlib.sha256("".join(prints).encode()).hexdigest()
    toolchains = [lock for one in plan.sets for lock in one.kernels.toolchains.values()]

    stamped = {}
    for key, wheel in found.items():
        built = unstamped.wheels[key]
        # A checkout's own wheel has its version in code that we do not know.
        keeps_version = plan.suffix is not None or isinstance(plan.recipes[key], PassedThrough)
        version = (
            wheel.version if keeps_version else versions.with_fingerprint(wheel.version, label)
        )
        document = sbom.describe(wheel, version, built.origin, toolchains)
        contents = Contents.of(wheel.archive).with_info(provenance.SBOM_NAME, document)
        path = contents.write(folder, version, plan.timestamp)
        if built.symbols:
            moved = built.symbols.path.rename(folder / symbols.archive_name(path.name))
            built = replace(built, symbols=HashedFile(moved, built.symbols.sha256))
        stamped[key] = replace(built, output=HashedFile.of(path))
    return stamped
