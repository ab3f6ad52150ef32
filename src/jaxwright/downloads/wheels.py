"""Gets each base into place, and proves it whole once."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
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


def prepare(context: Context, *sources: Source) -> None:
    """Download each base or check the user's file, unless that has been done."""
    by_index = defaultdict(list)
    for source in (source for source in dict.fromkeys(sources) if not is_ready(context, source)):
        if isinstance(source, Path):
            signature = signature_of(source)
            with context.console.step(f"Checking {source.name}"):
                read_wheel(source).verify()
            write_if_changed(_receipt(context, source), signature)
        else:
            by_index[_index_url(context, source)].append(source)
    for url, wheels in by_index.items():
        _download(context, wheels, url)


def index_for(context: Context, wheel: LockedWheel) -> dict[str, str]:
    """Return the variables that `download_command` needs."""
    return pip.worker_variables(_index_url(context, wheel))


def download_command(wheel: LockedWheel, folder: Path) -> list[str]:
    return [*pip.WORKER, "download", wheel.file, wheel.sha256, str(folder)]


def _index_url(context: Context, wheel: LockedWheel) -> str:
    return context.nightly_index if wheel.is_nightly and not context.offline else ""


def _download(context: Context, wheels: Sequence[LockedWheel], url: str) -> None:
    """One pip fetches them all, because starting it takes as much work as a download."""
    from jaxwright.downloads import index  # Most builds download nothing.

    paths = {wheel: path_of(context, wheel) for wheel in wheels}
    with contextlib.ExitStack() as held:
        for folder, name in sorted({path.parent: path.name for path in paths.values()}.items()):
            held.enter_context(context.locked(folder / "lock", name))  # Every run has this order.
        if missing := {
            path: wheel.sha256
            for wheel, path in paths.items()
            if not (path.exists() and sha256_of(path) == wheel.sha256)
        }:
            names = dict.fromkeys(" ".join(path.name.split("-")[:2]) for path in missing)
            settings = "--nightly_index" if url else PIP_SETTINGS
            with context.console.step(f"Downloading {', '.join(names)}") as report:
                index.download(context, missing, index_url=url, settings=settings, report=report)
        for wheel, path in paths.items():
            write_if_changed(_receipt(context, wheel), signature_of(path))


def _receipt(context: Context, source: Source) -> Path:
    return context.cache / "checked" / short_digest(repr(source))
