"""Unpacks a source distribution."""

import contextlib
import os
import posixpath
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from jaxwright.errors import UsageError


@contextlib.contextmanager
def unpacked(sdist: Path) -> Iterator[Path]:
    """Yield the project's folder, in a temporary one."""
    if sdist.suffix == ".whl":
        raise UsageError(f"{sdist} is built already.", "`audit` and `smoke` check a wheel.")
    with tempfile.TemporaryDirectory(prefix="jaxwright-") as scratch:
        try:
            if sdist.suffix == ".zip":
                with zipfile.ZipFile(sdist) as zipped:
                    zipped.extractall(scratch)
            else:
                with tarfile.open(sdist) as archive:
                    _extract(archive, Path(scratch))
        except (EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            why = str(error).splitlines()[0].rstrip(":")
            raise UsageError(f"{sdist} is neither a folder nor a sound sdist: {why}.") from None
        entries = list(Path(scratch).iterdir())
        if len(entries) != 1 or not entries[0].is_dir():
            raise UsageError(f"{sdist} is not an sdist, which has one folder at its top.")
        yield entries[0]


def _extract(archive: tarfile.TarFile, folder: Path) -> None:
    """Nothing may lead outside. Python's own filter for that is missing from Debian 12's 3.11."""
    members = archive.getmembers()
    links = [member for member in members if member.issym() or member.islnk()]
    for member in members:
        if posixpath.normpath(member.name).partition("/")[0] in ("", ".."):
            raise tarfile.TarError(f"{member.name} leads out of it")
        if member.isfile() and (source := archive.extractfile(member)):
            path = folder / posixpath.normpath(member.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(source, file)
            path.chmod(0o755 if member.mode & 0o100 else 0o644)
            os.utime(path, (member.mtime, member.mtime))  # make compares them.
    for link in links:  # Last, so that no file is written through one.
        path = folder / posixpath.normpath(link.name)
        target = ((path.parent if link.issym() else folder) / link.linkname).resolve()
        if not all(place.is_relative_to(folder.resolve()) for place in (target, path.resolve())):
            raise tarfile.TarError(f"{link.name} leads out of it")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
