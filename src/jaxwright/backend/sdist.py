"""Writes the source distribution of a kernel folder. Its bytes depend on the files alone."""

import gzip
import io
import os
import tarfile
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.kernels import compile_commands
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.folder_metadata import KernelProject
from jaxwright.kernels.source_tree import SourceTree
from jaxwright.wheel import metadata, names, versions
from jaxwright.wheel.overlay import is_clutter

_EARLIEST = 315619200  # 1980. Tools that make a zip of the files refuse an earlier date.


def write(project: KernelProject, folder: Path, output: Path) -> Path:
    context, stem = Context(), f"{names.module_of(project.name)}-{project.version}"
    kernels = KernelFolder.read(folder, distribution=project.name)
    needed = {path for source in kernels.sources for path in source.files.values()}
    needed |= {*kernels.library_files, *(file.source for file in kernels.package)}
    needed = {Path(os.path.normpath(path)) for path in needed}
    if outside := sorted(path for path in needed if not path.is_relative_to(kernels.path)):
        raise UsageError(
            f"The build reads {outside[0]}, which an sdist of {kernels.path} cannot hold.",
            "Move it into the folder, or link to it from there.",
        )
    listing = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard"]
    ignored = os.fsdecode(context.output_of(listing, cwd=folder) or b"").split("\0")
    left_out = {"PKG-INFO", compile_commands.FILE_NAME, *ignored}
    files = {str(path.relative_to(kernels.path)) for path in needed}
    files |= {
        name
        for name in SourceTree.read(
            folder, [output, folder / "dist", context.cache], alone=True
        ).files
        if name not in left_out
        and not any(part.startswith(".") or is_clutter(part) for part in name.split("/"))
    }
    # The wheel also requires the JAX that built it, and NVIDIA's libraries.
    core = metadata.with_lines(
        project.info["METADATA"].decode(), ["Dynamic: Requires-Dist", "Dynamic: Provides-Extra"]
    )
    timestamp, packed = versions.source_date_epoch(context.environ), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name in sorted({*files, "PKG-INFO"}):
            content = core.encode() if name == "PKG-INFO" else (folder / name).read_bytes()
            entry = tarfile.TarInfo(f"{stem}/{name}")
            entry.size, entry.mtime = len(content), max(timestamp, _EARLIEST)
            entry.mode = 0o755 if os.access(folder / name, os.X_OK) else 0o644
            archive.addfile(entry, io.BytesIO(content))
    write_if_changed(path := output / f"{stem}.tar.gz", gzip.compress(packed.getvalue(), mtime=0))
    return path
