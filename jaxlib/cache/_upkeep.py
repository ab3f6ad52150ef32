"""Measures, checks and prunes a cache folder, stock JAX's entries included. Needs no JAX."""

import contextlib
import importlib
import re
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from . import _entry, _ledger
from ._entry import DamagedEntryError
from ._files import Area, list_folder
from ._journal import Journal

_STOCK_NAME = re.compile(r".*-[0-9a-f]{64}-cache", re.DOTALL)
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CHUNK = 1 << 20


class Found(NamedTuple):
    used: float
    size: int
    path: Path
    is_stock: bool


class _UncheckedError(Exception):
    """Nothing is known to be wrong with the entry."""


def stats(folder: Path) -> dict[str, Any]:
    area = Area(folder)
    ours, stock = _ledger.survey(area), list(_stock_entries(folder))
    totals = Journal(area).totals()
    return {
        "entries": len(ours),
        "bytes": sum(entry.size for entry in ours),
        "stock_entries": len(stock),
        "stock_bytes": sum(entry.size for entry in stock),
        **{name: round(value, 3) for name, value in totals._asdict().items()},
    }


def verify(folder: Path) -> dict[str, Any]:
    """Changes nothing."""
    sound, damaged, unchecked = 0, [], []
    for found in _all_entries(folder):
        name = found.path.relative_to(folder).as_posix()
        try:
            _check(found)
        except FileNotFoundError:  # Evicted meanwhile.
            continue
        except DamagedEntryError as error:
            damaged.append({"file": name, "problem": str(error)})
        except (OSError, _UncheckedError) as error:
            unchecked.append({"file": name, "problem": str(getattr(error, "strerror", error))})
        else:
            sound += 1
    return {"sound": sound, "damaged": damaged, "unchecked": unchecked}


def prune(
    folder: Path,
    *,
    max_bytes: int | None = None,
    max_age_seconds: float | None = None,
    damaged: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Removes the damaged, then those unused for too long, then the least recently used."""
    entries = _all_entries(folder)
    bad = {folder / item["file"] for item in verify(folder)["damaged"]} if damaged else set()
    oldest = -float("inf") if max_age_seconds is None else time.time() - max_age_seconds
    total = size = sum(found.size for found in entries)
    removed, failed = 0, []
    for found in sorted(entries, key=lambda found: (found.path not in bad, found.used)):
        if found.path in bad or found.used < oldest or (max_bytes is not None and size > max_bytes):
            try:
                if not dry_run:
                    _remove(found)
            except OSError as error:
                name = found.path.relative_to(folder).as_posix()
                failed.append({"file": name, "problem": error.strerror})
            else:
                removed, size = removed + 1, size - found.size
    if not dry_run:
        area = Area(folder)
        area.sweep_drafts()
        if _ledger.is_kept(area):
            # If it cannot be corrected now, a writer does so when it finds an entry gone.
            with contextlib.suppress(OSError), _ledger.locked_ledger(area) as ledger:
                ledger.recount()
    return {
        "dry_run": dry_run,
        "removed": removed,
        "removed_bytes": total - size,
        "kept": len(entries) - removed,
        "kept_bytes": size,
        "failed": failed,
    }


def _all_entries(folder: Path) -> list[Found]:
    area = Area(folder)
    ours = (
        Found(entry.used_ns / 1e9, entry.size, area.entries / entry.name, is_stock=False)
        for entry in _ledger.survey(area)
    )
    return [*ours, *_stock_entries(folder)]


def _stock_entries(folder: Path) -> Iterator[Found]:
    for found in list_folder(folder):
        if _STOCK_NAME.fullmatch(found.name):
            with contextlib.suppress(FileNotFoundError):
                status, path = found.stat(), Path(found)
                used = status.st_mtime
                with contextlib.suppress(OSError):
                    used = max(used, _stock_use_note(path).stat().st_mtime)
                yield Found(used, status.st_size, path, is_stock=True)


def _stock_use_note(path: Path) -> Path:
    """With a size cap, JAX rewrites this file at each hit."""
    return path.with_name(path.name.removesuffix("-cache") + "-atime")


def _remove(found: Found) -> None:
    found.path.unlink(missing_ok=True)
    if found.is_stock:
        _stock_use_note(found.path).unlink(missing_ok=True)


def _check(found: Found) -> None:
    data = found.path.read_bytes()
    if not found.is_stock:
        _entry.decode(found.path.name, data)
    elif data.startswith(_ZSTD_MAGIC):
        _check_zstd(data)
    else:
        _check_zlib(data)


def _check_zlib(data: bytes) -> None:
    stream = zlib.decompressobj()
    try:
        # In small bites, since each may grow a thousandfold.
        for start in range(0, len(data), _CHUNK // 16):
            stream.decompress(data[start : start + _CHUNK // 16])
    except zlib.error:
        raise DamagedEntryError("stock JAX's entry does not decompress") from None
    if not stream.eof:
        raise DamagedEntryError("stock JAX's entry is cut short")


def _check_zstd(data: bytes) -> None:
    for name in ("compression.zstd", "zstandard"):
        try:
            zstd = importlib.import_module(name)
        except ImportError:
            continue
        try:
            zstd.decompress(data)
        except zstd.ZstdError:
            raise DamagedEntryError("stock JAX's entry does not decompress") from None
        return
    raise _UncheckedError("checking it needs Python 3.14 or the package zstandard")
