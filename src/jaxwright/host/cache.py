"""Where the cache folder is, who is using it, and whether what was unpacked there is whole."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from jaxwright.errors import UsageError
from jaxwright.host.files import (
    dump_document,
    expand_home,
    load_document,
    write_if_changed,
)

if sys.platform != "win32":
    import fcntl

LISTING_SCHEMA = 1
SCRATCH = "scratch-jaxwright-"  # How our temporary folders begin, and no user's.
FAILED = "jaxwright-failed"  # Where wheels that failed a check are kept.
BISECT = "jaxwright-bisect"
CCACHE = "jaxwright-ccache"
#: What we make at the top of the cache folder. That may be shared, with such names already in it.
FOLDERS = (
    *("bases", "bazel", "checked", "checks", "disk-cache", "installs", "jaxwright-ffi-headers"),
    *("jaxwright-uv", "locks", "logs", "patched", "placeholders", "projects", "repodata"),
    *("sources", "toolchains", "tools", "workspaces", BISECT, CCACHE, FAILED),
)
MARKER = ".made-by-jaxwright"  # In each of those that a run of ours created.


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME", ""))
    # The XDG specification says to ignore a relative path.
    default = (shared if shared.is_absolute() else Path("~/.cache")) / "jaxwright"
    folder = expand_home(os.environ.get("JAXWRIGHT_CACHE_DIR") or default)
    if str(folder).startswith("~"):
        raise UsageError(
            f"The cache folder {folder} cannot be found: there is no such home folder.",
            "Set JAXWRIGHT_CACHE_DIR to a folder that you can write to.",
        )
    return folder.resolve()


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def mark_used(folder: Path) -> None:
    """Keep `clean` from taking the folder for an old one."""
    with contextlib.suppress(OSError):  # It may be another user's.
        os.utime(folder)


@contextlib.contextmanager
def in_use(cache: Path, *, alone: bool = False) -> Iterator[bool]:
    """Mark the cache folder as in use, so that `clean` keeps out. Any number of runs may.

    `clean` asks to be `alone`, without waiting, and is told whether it is.
    """
    if sys.platform == "win32":  # There a file that is in use cannot be deleted.
        yield True
        return
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"The cache folder {cache} cannot be made: {error.strerror}.",
            "Set JAXWRIGHT_CACHE_DIR to a folder that you can write to.",
        ) from None
    descriptor, is_held = os.open(cache, os.O_RDONLY), False
    # The name of a log says whose it is.
    absent = [n for n in FOLDERS if not (alone or n == "logs" or os.path.lexists(cache / n))]
    try:
        # NFS may refuse to lock a folder. Then builds go on, and `clean` takes it to be in use.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            is_held = True
        yield is_held
    finally:
        for name in absent:
            with contextlib.suppress(OSError):  # This run did not need it.
                (cache / name / MARKER).touch()
        os.close(descriptor)


def mark_complete(marker: Path) -> None:
    """Record that the folder of `marker` is fully unpacked, and what it holds."""
    listing, changed = {}, {}
    for parent, folders, files in os.walk(marker.parent):
        folders[:] = [name for name in folders if name != "__pycache__"]
        folder = os.path.relpath(parent, marker.parent)
        listing[folder], changed[folder] = "/".join([*folders, *files]), _changed(parent)
    fields = {"folders": listing, "changed": changed}
    write_if_changed(marker, dump_document(LISTING_SCHEMA, fields))


def is_complete(marker: Path) -> bool:
    """Whether the folder still has every file that it had."""
    try:
        fields = load_document(marker.read_bytes(), LISTING_SCHEMA, marker)
        root, changed, marked = marker.parent, fields.get("changed", {}), marker.stat().st_mtime_ns

        def has_all(folder: str, names: str) -> bool:
            # Listing is slow, and no file leaves a folder without changing its time. That proves
            # nothing for a time within the clock's tick that wrote the marker.
            if changed.get(folder) == _changed(path := f"{root}/{folder}") < marked:
                return True
            return set(os.listdir(path)).issuperset(names.split("/"))  # noqa: PTH208

        return all(has_all(folder, names) for folder, names in fields["folders"].items() if names)
    except (KeyError, OSError, ValueError):
        return False


def _changed(folder: str) -> int:
    """A copy may keep the mtime, and on Windows the ctime never moves."""
    status = os.stat(folder)  # noqa: PTH116
    return max(status.st_mtime_ns, status.st_ctime_ns)
