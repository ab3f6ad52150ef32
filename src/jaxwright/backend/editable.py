"""Turns a project's wheel into an editable one: its kernels, a link to its Python, and a guard."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxwright.backend import editable_guard
from jaxwright.host.files import dump_document
from jaxwright.kernels import settings
from jaxwright.kernels.folder import KernelFolder
from jaxwright.wheel import names
from jaxwright.wheel.archive import Member
from jaxwright.wheel.contents import Contents
from jaxwright.wheel.info import WheelInfo


def digests(folder: KernelFolder) -> dict[str, str | None]:
    """Take these before the build, so that an edit during the build counts as a later one."""
    paths = {folder.path / settings.FILE_NAME, *folder.compiled_files}
    return {path: editable_guard.digest_of(path) for path in sorted(map(str, paths))}


def write(
    wheel: WheelInfo,
    folder: KernelFolder,
    sources: Mapping[str, str | None],
    config_settings: Sequence[str],
    output: Path,
) -> Path:
    contents, module = Contents.of(wheel.archive), names.module_of(wheel.name)
    modules, lines = [names.plugin_package(wheel.name).replace("/", ".")], []
    for package in folder.package_folders:
        for name in [name for name in contents.payload if name.startswith(f"{package.name}/")]:
            del contents.payload[name]
        modules.append(package.name)
        lines.append(bytes(package.parent))
    guard = f"__editable___{module}_guard"
    lines.append(f"import {guard}; {guard}.install(*{modules!r})".encode())
    words = ["pip", "install", "-e", str(folder.path), *(f"-C{one}" for one in config_settings)]
    record = {"name": wheel.name, "command": shlex.join(words), "sources": sources}
    files = {
        f"__editable__.{module}.pth": b"\n".join([*lines, b""]),
        f"{guard}.py": Path(editable_guard.__file__).read_bytes(),
        f"{guard}.json": dump_document(editable_guard.SCHEMA, record).encode(),
    }
    contents.payload.update({name: Member.from_bytes(name, data) for name, data in files.items()})
    return contents.write(output, wheel.version)
