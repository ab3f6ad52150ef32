"""Finds the headers and libraries that kernel folders take from conda-forge or name by path."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from jaxwright.downloads.relocation import replace_in_c_strings
from jaxwright.errors import UsageError
from jaxwright.host.files import write_if_changed
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.settings import FILE_NAME


def include_folders(prefix: Path) -> list[str]:
    """From the prefix. Some packages, such as Eigen, say in a .pc file that theirs lies deeper."""
    found = ["include"]
    for listing in sorted(prefix.glob("*/pkgconfig/*.pc")):
        text = listing.read_text(errors="replace")
        found += [
            f"include/{name}" for name in re.findall(r"[/{]include(?:dir})?/([\w.+/-]+)", text)
        ]
    return [name for name in dict.fromkeys(found) if (prefix / name).is_dir()]


def libraries_of(folder: KernelFolder, prefix: Path | None) -> Iterator[Path]:
    yield from folder.library_files
    for name in folder.settings.library_names:
        paths = [prefix / f"lib/lib{name}{end}" for end in (".so", ".a")] if prefix else []
        if not (found := next(filter(Path.is_file, paths), None)):
            there = sorted(p.name[3:-3] for p in prefix.glob("lib/lib*.so")) if prefix else []
            raise UsageError(
                f"{folder.path / FILE_NAME}: none of `conda_packages` has the library {name}.",
                f"They have: {', '.join(there)}."
                if there
                else "Name its package, or give its path.",
            )
        yield found


def without_prefix(library: Path, prefix: Path | None) -> Path:
    """Return the library, or a copy of it from which the cache folder's path is gone."""
    if not (prefix and library.resolve().is_relative_to(prefix)):
        return library
    if not (copy := prefix / "without-prefix" / library.name).exists():
        content = io.BytesIO(library.read_bytes())
        replace_in_c_strings(content, os.fsencode(prefix), b"/none")
        write_if_changed(copy, content.getvalue())
    return copy
