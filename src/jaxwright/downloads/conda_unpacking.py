"""Unpacks conda packages. rattler's own extraction cannot leave files out."""

import contextlib
import json
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

from jaxwright.downloads.relocation import relocate

if sys.version_info >= (3, 14):
    import tarfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import tarfile

_CHUNK = 1 << 20


def unpack(package: Path, prefix: Path, left_out: str = "", *, only_new: bool = False) -> None:
    """Write the package's files into `prefix`, except those whose whole name `left_out` matches."""
    is_left_out, written, listing = re.compile(left_out).fullmatch, set(), []
    for archive in _archives(package):
        for member in archive:
            name, path = member.name, prefix / member.name
            if name == "info/paths.json" and (file := archive.extractfile(member)):
                listing = json.load(file)["paths"]
            if member.isdir() or name.startswith("info/") or is_left_out(name):
                # tarfile would pass over it 8 KB at a time.
                file = archive.extractfile(member) if member.size > _CHUNK else None
                while file and file.read(_CHUNK):
                    pass
                continue
            if os.path.lexists(path):
                if only_new:
                    continue
                _checked(member, str(prefix))
                path.unlink()  # An earlier package's file may have other names.
            archive.extract(member, prefix, filter=_checked)
            written.add(name)
    for entry in listing:
        if "prefix_placeholder" in entry and entry["_path"] in written:
            is_binary = entry.get("file_mode") == "binary"
            relocate(prefix / entry["_path"], entry["prefix_placeholder"], prefix, is_binary)


def _checked(member: tarfile.TarInfo, prefix: str) -> tarfile.TarInfo:
    """Refuse a member that leads out of the prefix, and keep the packager's user off ours."""
    member = tarfile.tar_filter(member, prefix)
    return member.replace(uid=os.getuid(), gid=os.getgid(), uname="", gname="", deep=False)


def _archives(package: Path) -> Iterator[tarfile.TarFile]:
    with contextlib.ExitStack() as held:
        if package.suffix != ".conda":
            yield held.enter_context(tarfile.open(package, "r:bz2"))
            return
        outer = held.enter_context(zipfile.ZipFile(package))
        for name in (name for name in outer.namelist() if name.endswith(".tar.zst")):
            file = held.enter_context(outer.open(name))
            yield held.enter_context(
                tarfile.TarFile(fileobj=zstd.ZstdFile(file), copybufsize=_CHUNK)
            )
