"""Checks that a file is a PJRT plugin, and finds what it needs in order to load."""

import fnmatch
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxwright import cuda
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.context import Context
from jaxwright.host.files import short_digest, signature_of, write_if_changed
from jaxwright.wheel import elf, manylinux, pjrt, tags
from jaxwright.wheel.overlay import OverlayFile

_CUDA_PLUGIN = "/xla_cuda_plugin.so"


@frozen
class Library:
    api_version: str | None
    platform: str
    to_bundle: dict[str, Path]
    excluded: list[str]


def check(context: Context, path: Path, exclude: Sequence[str]) -> Library:
    if not path.is_file():
        raise UsageError(f"There is no library at {path}.")
    platform = manylinux.platform_needed(path, str(path))
    if platform is None:
        raise UsageError(f"{path} is not a shared library for Linux.")

    for fault in facts.faults if (facts := elf.describe(path)) else ():
        context.console.warn(f"{path.name} {fault}.")

    needed = manylinux.libraries_needed(path, exclude)
    excluded = [name for name in needed if any(fnmatch.fnmatchcase(name, p) for p in exclude)]
    for name in (name for name, found in needed.items() if not found and name not in excluded):
        raise UsageError(
            f"{path} needs {name}, which is not found.", "Add its folder to LD_LIBRARY_PATH."
        )

    version = None
    if absent := [name for name in excluded if not needed[name]]:
        if "GetPjrtApi" not in elf.exported(path):
            raise UsageError(
                f"{path} has no GetPjrtApi, so it is not a PJRT plugin.",
                "Export that function with C linkage. For FFI kernels, use `jaxwright kernels`.",
            )
        context.console.warn(
            f"{path.name} has not been loaded to check it: {absent[0]} is not here."
        )
    else:
        version = pjrt.api_version(context, path)
        if version.major != 0:
            context.console.warn(f"{path.name} has PJRT API {version}, and JAX loads only 0.x.")
    bundled = {name: found for name, found in needed.items() if found and name not in excluded}
    return Library(version and str(version), tags.for_own_wheel([platform]), bundled, excluded)


def check_overlaid(context: Context, overlay: Iterable[OverlayFile]) -> None:
    """Checks a replacement for XLA's GPU plugin, once for each time that it is written."""
    overlay = list(overlay)
    for file in (file for file in overlay if file.installed_path.endswith(_CUDA_PLUGIN)):
        receipt = context.cache / "checked" / short_digest("plugin", str(file.source))
        signature = signature_of(file.source)
        if receipt.exists() and receipt.read_text() == signature:
            continue
        found = check(context, file.source, (*cuda.DRIVERS, *cuda.PIP_LIBRARIES))
        if found.api_version:
            context.console.say(f"{file.source} has PJRT API version {found.api_version}.")
        beside = {Path(other.installed_path).name for other in overlay}
        if lacking := sorted(found.to_bundle.keys() - beside):
            raise UsageError(
                f"{file.source} needs {lacking[0]}, which another machine may not have.",
                "Put that beside it in the overlay, and link it with an RPATH of $ORIGIN.",
            )
        write_if_changed(receipt, signature)
