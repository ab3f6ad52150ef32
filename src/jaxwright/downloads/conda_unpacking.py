"""Unpacks conda packages. rattler's own extraction cannot leave files out."""

import contextlib
import functools
import io
import json
import os
import posixpath
import re
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from jaxwright.downloads.relocation import relocate

if sys.version_info >= (3, 14):
    import tarfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import tarfile

_CHUNK = 1 << 18


def unpack(package: Path, prefix: Path, left_out: str = "", *, only_new: bool = False) -> None:
    """Write the package's files into `prefix`, except those whose whole name `left_out` matches."""
    is_left_out, written, listing = re.compile(left_out).fullmatch, set(), []
    folder_of = functools.cache(functools.partial(_made_inside, Path(os.path.realpath(prefix))))
    for archive in _archives(package):
        for member in archive:
            name = member.name
            if name == "info/paths.json" and (file := archive.extractfile(member)):
                listing = json.load(file)["paths"]
            is_unwanted = is_left_out(name) or (member.islnk() and is_left_out(member.linkname))
            if member.isdir() or name.startswith("info/") or is_unwanted:
                # tarfile would pass over it 8 KB at a time.
                file = archive.extractfile(member) if member.size > _CHUNK else None
                while file and file.read(_CHUNK):
                    pass
                continue
            folder, base_name = posixpath.split(name)
            if os.path.lexists(path := os.path.join(folder_of(folder), base_name)):  # noqa: PTH118
                if only_new:
                    continue
                os.unlink(path)  # noqa: PTH108 (an earlier package's file may have other names)
            _write(archive, member, path, folder_of)
            written.add(name)
    for entry in listing:
        if "prefix_placeholder" in entry and entry["_path"] in written:
            is_binary = entry.get("file_mode") == "binary"
            relocate(prefix / entry["_path"], entry["prefix_placeholder"], prefix, is_binary)


def _made_inside(prefix: Path, folder: str) -> str:
    """Make a folder of the package, and return its real path, which no later link can change."""
    real = os.path.realpath(prefix / folder)
    if not Path(real).is_relative_to(prefix):
        raise ValueError(f"the package's folder {folder} leads out of {prefix}")
    Path(real).mkdir(parents=True, exist_ok=True)
    return real


def _write(
    archive: tarfile.TarFile, member: tarfile.TarInfo, path: str, folder_of: Callable[[str], str]
) -> None:
    """tarfile's own checks look up every folder for every file, which doubles the time."""
    if member.issym():
        os.symlink(member.linkname, path)  # noqa: PTH211
    elif member.islnk():
        folder, base_name = posixpath.split(member.linkname)
        shutil.copy2(Path(folder_of(folder), base_name), path, follow_symlinks=False)
    elif member.isreg():
        archive.makefile(member, path)
        os.chmod(path, member.mode & 0o755)  # noqa: PTH101
        os.utime(path, (member.mtime, member.mtime))


def _archives(package: Path) -> Iterator[tarfile.TarFile]:
    with contextlib.ExitStack() as held:
        if package.suffix != ".conda":
            yield held.enter_context(tarfile.open(package, "r:bz2"))
            return
        outer = held.enter_context(zipfile.ZipFile(package))
        for name in (name for name in outer.namelist() if name.endswith(".tar.zst")):
            file = held.enter_context(io.BufferedReader(cast(Any, outer.open(name)), _CHUNK))
            yield held.enter_context(
                tarfile.TarFile(fileobj=zstd.ZstdFile(file), copybufsize=_CHUNK)
            )
