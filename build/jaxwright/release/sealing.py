"""Gives every wheel of a release the same label, and its SBOM."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from jaxwright.files import HashedFile
from jaxwright.output.publish import Built
from jaxwright.release import sbom
from jaxwright.release.matrix import Key, Matrix
from jaxwright.wheel import provenance, symbols, versions
from jaxwright.wheel.archive import fingerprint_of
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.identity import Identity


def seal(matrix: Matrix, folder: Path) -> Mapping[Key, Built]:
    """A version that the user chose is kept. Otherwise the label depends on all of the wheels."""
    plan = matrix.plans[0]
    found = {key: Identity.of(wheel.output.path) for key, wheel in matrix.wheels.items()}
    prints = sorted(fingerprint_of(wheel.archive.members.values()) for wheel in found.values())
    label = hashlib.sha256("".join(prints).encode()).hexdigest()
    toolchains = [lock for plan in matrix.plans for lock in plan.kernels.toolchains.values()]
    timestamp = versions.source_date_epoch(plan.version_settings)

    folder.mkdir()
    sealed = {}
    for key, wheel in found.items():
        built = matrix.wheels[key]
        # A checkout's own wheel has its version in code that we do not know.
        keeps_version = plan.suffix is not None or (built.origin == "source" and not wheel.project)
        version = (
            wheel.version if keeps_version else versions.with_fingerprint(wheel.version, label)
        )
        document = sbom.describe(wheel, version, toolchains)
        contents = Contents.of(wheel.archive).with_info(provenance.SBOM_NAME, document)
        path = contents.write(folder, version, timestamp)
        if built.symbols:
            moved = built.symbols.path.rename(folder / symbols.archive_name(path.name))
            built = replace(built, symbols=HashedFile(moved, built.symbols.sha256))
        sealed[key] = replace(built, output=HashedFile.of(path))
    return sealed
