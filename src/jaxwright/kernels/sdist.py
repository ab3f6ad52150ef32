"""Unpacks a source distribution."""

import contextlib
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from jaxwright.errors import UsageError

if sys.version_info >= (3, 14):
    import tarfile
else:  # Debian 12's Python has no filter that keeps members inside the folder.
    from backports.zstd import tarfile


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
                    archive.extractall(scratch, filter="data")
        except (EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            why = str(error).splitlines()[0].rstrip(":")
            raise UsageError(f"{sdist} is neither a folder nor a sound sdist: {why}.") from None
        entries = list(Path(scratch).iterdir())
        if len(entries) != 1 or not entries[0].is_dir():
            raise UsageError(f"{sdist} is not an sdist, which has one folder at its top.")
        yield entries[0]
