"""Measures, checks and prunes a cache folder, stock JAX's entries included. Needs no JAX."""

import collections
import contextlib
import heapq
import importlib
import os
import time
import zlib
from pathlib import Path
from typing import Any

from . import _entry, _ledger, _listing, _names
from ._entry import DamagedEntryError
from ._files import Folder, list_folder
from ._journal import Journal
from ._migration import SUBFOLDER

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_COSTLIEST = 5
_CHUNK = 1 << 20


class _UncheckedError(Exception):
    """Nothing is known to be wrong with the entry."""


def stats(folder: Path) -> dict[str, Any]:
    report = {"entries": 0, "bytes": 0, "stock_entries": 0, "stock_bytes": 0}
    for entry in _listing.survey(folder):
        side = "stock_" if _is_stock(folder, entry.name) else ""
        report[f"{side}entries"] += 1
        report[f"{side}bytes"] += entry.size
    journal = Journal(folder)
    totals, missed = journal.totals(), collections.defaultdict[str, list[float]](list)
    for event in journal.events():
        if not event.hit:
            missed[event.key.rpartition("-")[0]].append(event.seconds)
    costliest = heapq.nlargest(_COSTLIEST, missed, key=lambda program: sum(missed[program]))
    saved = max(totals.seconds_saved, 0)
    needed = saved + totals.seconds_compiling
    return {
        **report,
        **{name: round(value, 3) for name, value in totals._asdict().items()},
        "share_saved": round(saved / needed, 4) if needed else None,
        "costliest": [
            {"program": p, "misses": len(missed[p]), "compile_seconds": round(sum(missed[p]), 3)}
            for p in costliest
        ],
    }


def verify(folder: Path) -> dict[str, Any]:
    """Changes nothing."""
    sound, damaged, unchecked = 0, {}, {}
    for name in _listing.entry_names(folder):
        try:
            _check(name, (folder / name).read_bytes())
        except FileNotFoundError:  # Evicted meanwhile.
            continue
        except DamagedEntryError as error:
            damaged[name] = str(error)
        except (OSError, _UncheckedError) as error:
            unchecked[name] = str(getattr(error, "strerror", error))
        else:
            sound += 1
    if any(list_folder(folder / SUBFOLDER / "entries")):
        unchecked[SUBFOLDER] = "It holds entries in an older layout. Run `stats` to move them."
    return {"sound": sound, "damaged": _by_file(damaged), "unchecked": _by_file(unchecked)}


def prune(
    folder: Path,
    *,
    max_bytes: int | None = None,
    max_age_seconds: float | None = None,
    damaged: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Removes the damaged, then those unused for too long, then the least recently used."""
    bad = {item["file"] for item in verify(folder)["damaged"]} if damaged else set()
    entries = _listing.oldest_first(_listing.survey(folder))
    oldest_ns = -float("inf") if max_age_seconds is None else time.time_ns() - max_age_seconds * 1e9
    total = size = sum(entry.size for entry in entries)
    removed, failed = [], {}
    with contextlib.ExitStack() as stack:
        # Stock JAX's eviction fails if an entry goes while it holds the lock.
        if not dry_run and os.access(folder, os.W_OK) and (folder / _names.LOCK).is_file():
            stack.enter_context(_ledger.locked(Folder(folder)))
        for used_ns, freed, name in sorted(entries, key=lambda entry: entry.name not in bad):
            if name in bad or used_ns < oldest_ns or (max_bytes is not None and size > max_bytes):
                try:
                    if not dry_run:
                        _listing.remove(folder, name)
                except OSError as error:
                    failed[name] = str(error.strerror)
                else:
                    removed.append(name)
                    size -= freed
        if not dry_run:
            Journal(folder).record_removals(removed, "pruned")
            _listing.tidy(folder)
    return {
        "dry_run": dry_run,
        "removed": len(removed),
        "removed_bytes": total - size,
        "kept": len(entries) - len(removed),
        "kept_bytes": size,
        "failed": _by_file(failed),
    }


def _by_file(problems: dict[str, str]) -> list[dict[str, str]]:
    return [{"file": name, "problem": problem} for name, problem in sorted(problems.items())]


def _is_stock(folder: Path, name: str) -> bool:
    try:
        with (folder / name).open("rb", buffering=0) as file:
            return _starts_as_stock(file.read(len(_entry.SIGNATURE)))
    except OSError:
        return False


def _starts_as_stock(data: bytes) -> bool:
    """The names are alike, but JAX's files hold nothing but a zlib or zstd stream."""
    return data.startswith((b"\x78", _ZSTD_MAGIC))


def _check(name: str, data: bytes) -> None:
    if _entry.is_of_later_version(data):
        raise _UncheckedError("a later version of this cache wrote it")
    if not _starts_as_stock(data):
        _entry.decode(name, data)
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
