"""Gets each base into place, and proves it whole once."""

import contextlib
from pathlib import Path

from jaxwright.downloads import offline, pip
from jaxwright.downloads.failures import PIP_SETTINGS
from jaxwright.downloads.locks import LockedWheel
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of, short_digest, signature_of, write_if_changed
from jaxwright.wheel.archive import read_wheel

Source = LockedWheel | Path


def path_of(context: Context, source: Source) -> Path:
    if isinstance(source, Path):
        return source
    return context.cache / "bases" / source.sha256[:16] / source.file


def is_ready(context: Context, source: Source) -> bool:
    """Whether the file is as it was when we last checked it in full."""
    path = path_of(context, source)
    with contextlib.suppress(OSError, ValueError):
        return _receipt(context, source).read_text() == signature_of(path)
    return False


def is_here(context: Context, wheel: LockedWheel) -> bool:
    """Whether it can be had with no network."""
    carried = context.offline and (context.offline / offline.WHEELS / wheel.file).is_file()
    return bool(carried) or path_of(context, wheel).is_file()


def prepare(context: Context, source: Source) -> None:
    """Download the base or check the user's file, unless that has been done."""
    if is_ready(context, source):
        return
    path = path_of(context, source)
    if isinstance(source, Path):
        signature = signature_of(path)
        with context.console.step(f"Checking {path.name}"):
            read_wheel(path).verify()
        write_if_changed(_receipt(context, source), signature)
        return
    with context.locked(path.parent / "lock", source.file):
        if not (path.exists() and sha256_of(path) == source.sha256):
            _download(context, source, path)
        write_if_changed(_receipt(context, source), signature_of(path))


def index_for(context: Context, wheel: LockedWheel) -> dict[str, str]:
    """Return the variables that `download_command` needs."""
    return pip.worker_variables(_index_url(context, wheel))


def download_command(wheel: LockedWheel, folder: Path) -> list[str]:
    return [*pip.WORKER, "download", wheel.file, wheel.sha256, str(folder)]


def _index_url(context: Context, wheel: LockedWheel) -> str:
    return context.nightly_index if wheel.is_nightly and not context.offline else ""


def _download(context: Context, wheel: LockedWheel, path: Path) -> None:
    from jaxwright.downloads import index  # Most builds download nothing.

    url = _index_url(context, wheel)
    settings = "--nightly_index" if url else PIP_SETTINGS
    with context.console.step(f"Downloading {' '.join(wheel.file.split('-')[:2])}") as report:
        index.download(context, path, wheel.sha256, index_url=url, settings=settings, report=report)


def _receipt(context: Context, source: Source) -> Path:
    return context.cache / "checked" / short_digest(repr(source))
