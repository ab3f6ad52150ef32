"""Cache entries in a bucket, reached through `etils.epath` as stock JAX does."""

import collections
import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from . import _entry, _migration, _names
from ._entry import Entry

_Result = TypeVar("_Result")

_DEFAULT_DEADLINE_SECONDS = 20.0
_SLOWEST_BYTES_PER_SECOND = 1e6
_REST_SECONDS = 300.0


class BucketStore:
    """A bucket makes each write atomic. It keeps no time of last use, so the oldest goes first."""

    def __init__(self, root: Any, cap: int | None = None) -> None:
        self._root = root
        self._cap = cap
        self._resting_until = 0.0
        self._sizes: collections.OrderedDict[str, int] | None = None
        self._total = 0
        self._evicting = threading.Lock()
        self._is_migrated = False

    def read(self, key: str) -> Entry | None:
        if time.perf_counter() < self._resting_until:
            return None
        if not self._is_migrated:
            self._is_migrated = True  # A failure is one warning.
            self._migrate()
        path = self._root / (name := _names.entry_name(key))
        with contextlib.suppress(FileNotFoundError):
            if self._in_time(path.exists):
                size = self._in_time(path.stat).length
                return _entry.decode(name, self._in_time(path.read_bytes, size))
        return None

    def write(self, entry: Entry) -> None:
        name, data = _names.entry_name(entry.label.key), _entry.encode(entry)
        _entry.check_fits(data, self._cap)
        if self._cap is not None:
            # First: JAX 0.10 fails every capped write if it finds an entry with no such file.
            self._put(_names.atime_name(name), time.time_ns().to_bytes(8, "little"))
        self._put(name, data)
        if self._cap is not None:
            with self._evicting:
                self._make_room(name, len(data), self._cap)

    def discard(self, key: str) -> None:
        self._remove(_names.entry_name(key))

    def _migrate(self) -> None:
        old = self._root / _migration.SUBFOLDER / "entries"
        for path in self._in_time(functools.partial(_children, old)):
            with contextlib.suppress(FileNotFoundError):  # Another process was first.
                if name := self._in_time(functools.partial(_migration.new_name, path)):
                    if self._cap is not None:
                        self._put(_names.atime_name(name), time.time_ns().to_bytes(8, "little"))
                    self._in_time(functools.partial(path.replace, self._root / name))

    def _put(self, name: str, data: bytes) -> None:
        self._in_time(lambda: (self._root / name).write_bytes(data), len(data))

    def _remove(self, name: str) -> None:
        for path in (self._root / name, self._root / _names.atime_name(name)):
            self._in_time(functools.partial(path.unlink, missing_ok=True))

    def _make_room(self, name: str, size: int, cap: int) -> None:
        """Lists the bucket once. What others write later is seen by the next process."""
        if self._sizes is None:
            self._sizes = self._list()
            self._total = sum(self._sizes.values())
        self._total += size - self._sizes.pop(name, 0)
        self._sizes[name] = size
        while self._total > cap:
            oldest, freed = self._sizes.popitem(last=False)
            self._total -= freed
            self._remove(oldest)

    def _list(self) -> collections.OrderedDict[str, int]:
        found = []
        for path in self._in_time(functools.partial(_children, self._root)):
            if _names.parse(path.name):
                with contextlib.suppress(FileNotFoundError):
                    status = self._in_time(path.stat)
                    found.append((status.mtime or 0, path.name, status.length))
        return collections.OrderedDict((name, size) for _, name, size in sorted(found))

    def _in_time(self, request: Callable[[], _Result], size: int = 0) -> _Result:
        """Client libraries retry for minutes. After one such wait, the bucket is left alone."""
        if time.perf_counter() < self._resting_until:
            raise TimeoutError("the bucket did not answer a while ago")
        results: list[_Result] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(request())
            except Exception as error:
                errors.append(error)

        seconds = _deadline_seconds() + size / _SLOWEST_BYTES_PER_SECOND
        # Not an executor, whose threads are waited for at exit.
        thread = threading.Thread(target=attempt, name="jaxlib-cache", daemon=True)
        thread.start()
        thread.join(seconds)
        if errors:
            raise errors[0]
        if not results:
            self._resting_until = time.perf_counter() + _REST_SECONDS
            raise TimeoutError(
                f"the bucket did not answer in {seconds:.0f} s (JAXLIB_CACHE_TIMEOUT), "
                f"and is left alone for {_REST_SECONDS:.0f} s"
            )
        return results[0]


def _children(folder: Any) -> list[Any]:
    return list(folder.iterdir()) if folder.exists() else []


def _deadline_seconds() -> float:
    text = os.environ.get("JAXLIB_CACHE_TIMEOUT") or str(_DEFAULT_DEADLINE_SECONDS)
    try:
        if 0 < (seconds := float(text)) <= 86_400:
            return seconds
    except ValueError:
        pass
    raise ValueError(f"JAXLIB_CACHE_TIMEOUT must be seconds, above 0 and up to 86400, not {text!r}")
