"""Writes the source distribution of a kernel folder. Its bytes depend on the files alone."""

import gzip
import io
import os
import tarfile
from pathlib import Path

from jaxwright.backend import carrying
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.kernels import compile_commands, git, pyproject, settings
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.folder_metadata import KernelProject
from jaxwright.kernels.source_tree import SourceTree
from jaxwright.wheel import ffi, names, versions
from jaxwright.wheel.overlay import is_clutter

_EARLIEST = 315619200  # 1980. Tools that make a zip of the files refuse an earlier date.


def write(project: KernelProject, kernels: KernelFolder, output: Path) -> Path:
    context, stem = Context(), f"{names.module_of(project.name)}-{project.version}"
    project.check_requires_jax(ffi.OLDEST_JAXLIB, jax_is_enough=True)
    paths = {name: kernels.path / name for name in _names(context, project, kernels, output)}
    paths |= carrying.files()
    written = {
        "PKG-INFO": project.info["METADATA"],
        pyproject.FILE_NAME: carrying.pyproject(project),
    }
    timestamp, packed = versions.source_date_epoch(context.environ), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name in sorted({*paths, *written}):
            content = written.get(name) or paths[name].read_bytes()
            entry = tarfile.TarInfo(f"{stem}/{name}")
            entry.size, entry.mtime = len(content), max(timestamp, _EARLIEST)
            entry.mode = 0o755 if name in paths and os.access(paths[name], os.X_OK) else 0o644
            archive.addfile(entry, io.BytesIO(content))
    write_if_changed(path := output / f"{stem}.tar.gz", gzip.compress(packed.getvalue(), mtime=0))
    return path


def _names(
    context: Context, project: KernelProject, kernels: KernelFolder, output: Path
) -> set[str]:
    folder, own_settings = kernels.path, kernels.path / settings.FILE_NAME
    read = [*kernels.compiled_files, *project.files, *[own_settings] * own_settings.exists()]
    needed = {Path(os.path.normpath(folder / path)) for path in read}
    shipped = {file.source for file in kernels.package}
    if outside := sorted(path for path in needed | shipped if not path.is_relative_to(folder)):
        raise UsageError(
            f"The build reads {outside[0]}, which an sdist of {folder} cannot hold.",
            "Move it into the folder, or link to it from there.",
        )
    if ignored := sorted(git.ignored(folder, needed)):
        raise UsageError(
            f"The build reads {ignored[0]}, but Git ignores that file, so no sdist may hold it.",
            "If the file is meant to be published, add it with `git add --force`.",
        )
    tree = SourceTree.read(folder, [output, folder / "dist", context.cache], alone=True)
    others = {
        name
        for name in tree.files
        if name != compile_commands.FILE_NAME
        and not (folder / name).is_symlink()  # It may lead to a file that Git ignores.
        and not any(part.startswith(".") or is_clutter(part) for part in name.split("/"))
    }
    return others | {str(path.relative_to(folder)) for path in needed | shipped}
