"""A wheel's software bill of materials, in CycloneDX 1.6."""

import base64
import json
import re
import uuid
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxwright import __version__
from jaxwright.downloads.conda_locks import CondaPackage
from jaxwright.jax_wheels.bases import Released
from jaxwright.kernels.compile_plan import KernelPlan
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.provenance import PatchRecord

_NATIVE = re.compile(r"\.(so(\.[0-9]+)*|dylib|dll|pyd)$")
# The conda packages whose static libraries our kernels are linked with.
_LINKED_IN = re.compile(r"(libstdcxx-devel|libgcc-devel|cuda-cudart-static)_linux-(64|aarch64)")

Component = dict[str, Any]


def wheel_url(name: str, version: object, origin: str) -> str:
    """Return a package URL. Only what comes from an official release is PyPI's project."""
    kind = "pypi" if origin == Released.name else "generic"
    return f"pkg:{kind}/{canonicalize_name(name)}@{quote(str(version), safe='')}"


def conda_url(package: CondaPackage) -> str:
    version = quote(package.version, safe="")
    return f"pkg:conda/{package.name}@{version}?channel=conda-forge&subdir={package.subdir}"


def describe(
    wheel: WheelInfo,
    version: Version,
    origin: str,
    toolchains: Iterable[KernelPlan],
    patches: Iterable[PatchRecord],
) -> str:
    """Write the SBOM. It has no date, so that the same wheel gets the same bytes."""
    own = _library(wheel.name, str(version), wheel_url(wheel.name, version, origin))
    parts = [
        *_base(wheel, origin),
        *_patches(patches),
        *_runtimes(wheel, toolchains),
        *_native_files(wheel),
    ]
    by_reference = {part["bom-ref"]: part for part in parts}
    body = {
        "metadata": {
            "component": own,
            "tools": {
                "components": [{"type": "application", "name": "jaxwright", "version": __version__}]
            },
        },
        "components": list(by_reference.values()),
        "dependencies": [{"ref": own["bom-ref"], "dependsOn": list(by_reference)}],
    }
    serial = uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(body)).urn
    head = {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial, "version": 1}
    return json.dumps(head | body, indent=2) + "\n"


def _library(name: str, version: str, url: str) -> Component:
    return {"type": "library", "bom-ref": url, "name": name, "version": version, "purl": url}


def _hashes(sha256: str) -> Component:
    return {"hashes": [{"alg": "SHA-256", "content": sha256}]}


def _base(wheel: WheelInfo, origin: str) -> Iterator[Component]:
    if wheel.provenance:
        base = wheel.provenance.base
        component = _library(base.name, base.version, wheel_url(base.name, base.version, origin))
        component["properties"] = [{"name": "jaxwright:origin", "value": origin}]
        # With --release the base has the wheel's own name and version.
        yield component | {"bom-ref": "base", **_hashes(base.sha256)}


def _patches(patches: Iterable[PatchRecord]) -> Iterator[Component]:
    for patch in patches:
        component = {"type": "file", "bom-ref": f"patch:{patch.sha256}", "name": patch.name}
        role = {"name": "jaxwright:role", "value": "patch"}
        yield component | _hashes(patch.sha256) | {"properties": [role]}


def _runtimes(wheel: WheelInfo, toolchains: Iterable[KernelPlan]) -> Iterator[Component]:
    compiled = wheel.provenance.compiled if wheel.provenance else []
    used = {name for library in compiled for name in library.toolchains}
    for plan in (plan for plan in toolchains if plan.machine.runs(wheel.tags)):
        locks = {role: lock for role, lock in plan.toolchains.items() if lock.folder_name in used}
        if (runtime := plan.cuda_runtime) and runtime.file in used:
            del locks["nvcc"]  # This wheel takes the place of the runtime in that lock.
            name, version = runtime.file.split("-")[:2]
            component = _library(
                canonicalize_name(name), version, wheel_url(name, version, Released.name)
            )
            yield component | _hashes(runtime.sha256)
        packages = (package for lock in locks.values() for package in lock.packages)
        for package in (p for p in packages if _LINKED_IN.fullmatch(p.name)):
            component = _library(package.name, package.version, conda_url(package))
            yield component | _hashes(package.sha256)


def _native_files(wheel: WheelInfo) -> Iterator[Component]:
    for name, member in sorted(wheel.archive.payload().items()):
        if _NATIVE.search(name):
            algorithm, _, digest = member.digest.partition("=")
            hashes = _hashes(base64.urlsafe_b64decode(digest + "==").hex())
            component = {"type": "file", "bom-ref": f"file:{name}", "name": name}
            yield component | (hashes if algorithm == "sha256" else {})
