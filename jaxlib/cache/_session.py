"""Follows each compile from its key to its entry, and notes in the journal how it went."""

import collections
import contextlib
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ._entry import DamagedEntryError, Entry, EntryTooLargeError, Label
from ._files import without_scheme
from ._folder_store import FolderStore
from ._journal import Event, Journal
from ._key import Key


class Attempt:
    """One request for one key."""

    def __init__(self, key: Key) -> None:
        self.key = key
        #: Makes the outline of the program. Only a write pays for that.
        self.outline: Callable[[], bytes] = bytes
        self.cache: Cache | None = None
        self.found: Label | None = None
        self.unusable = ""
        self.compile_seconds = 0.0
        self.is_written = False
        self.write_error = ""

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        """Around JAX's read, decompression and loading of an entry."""
        try:
            yield
        except Exception as error:
            if self.found or isinstance(error, DamagedEntryError):
                self.unusable = f"The entry would not load: {error}" if self.found else str(error)
                if self.cache:
                    self.cache.discard(self.key.text)
            else:
                self.unusable = f"The cache could not be read: {error}"
            raise

    def note_hit(self, retrieval_seconds: float) -> None:
        saved = self.found.compile_seconds - retrieval_seconds if self.found else 0.0
        self._note(Event(time.time(), self.key.text, True, round(saved, 4)))

    def note_miss(self, unwritten: str) -> None:
        seconds, description = round(self.compile_seconds, 4), self.key.describe()
        reasons = self.unusable[:500], unwritten[:500]
        event = Event(time.time(), self.key.text, False, seconds, *reasons, description)
        self._note(event._replace(is_check=self.found is not None and not self.unusable))

    def _note(self, event: Event) -> None:
        if self.cache and self.cache.journal:
            self.cache.journal.record(event)


class _Attempts(threading.local):
    """JAX hands on nothing but the key's text, though always on the thread that asked for it."""

    def __init__(self) -> None:
        # With profile-guided optimization, one compile asks for up to three keys.
        self._recent: collections.deque[Attempt] = collections.deque(maxlen=4)

    def begin(self, key: Key) -> Attempt:
        self._recent.appendleft(Attempt(key))
        return self._recent[0]

    def of(self, text: str) -> Attempt:
        found = (attempt for attempt in self._recent if attempt.key.text == text)
        return next(found, None) or self.begin(Key(text, {}))


attempts = _Attempts()


class Cache:
    """A store, in the shape of JAX's CacheInterface. JAX turns its errors into warnings."""

    def __init__(self, location: str, max_size: int, bucket_path: Callable[[str], Any]) -> None:
        cap = None if max_size < 0 else max_size
        self.journal: Journal | None = None
        self._store: Any
        if "://" in location and not location.startswith("file://"):
            from ._bucket_store import BucketStore

            self.path = self._path = bucket_path(location)
            self._store = BucketStore(self.path, cap)
        else:
            self.path = self._path = Path(without_scheme(location))
            self._store = FolderStore(self.path.absolute(), cap)
            self.journal = Journal(self._store.path)
            # Now, as JAX does: XLA puts its own caches there while it compiles. If this fails,
            # so do the reads and writes, which say why.
            with contextlib.suppress(OSError):
                self._store.folder.make()

    def get(self, key: str) -> bytes | None:
        attempt = attempts.of(key)
        attempt.cache, attempt.found = self, None
        entry: Entry | None = self._store.read(key)
        if entry is None:
            return None
        attempt.found = entry.label
        return entry.payload

    def put(self, key: str, value: bytes) -> None:
        attempt = attempts.of(key)
        label = Label(key, time.time(), attempt.compile_seconds, attempt.key.describe())
        try:
            self._store.write(Entry(label, value, attempt.outline()))
        except EntryTooLargeError as error:
            attempt.write_error = str(error)
            warnings.warn(f"Not writing the cache entry {key!r}: {error}", stacklevel=1)
        except Exception as error:
            attempt.write_error = f"The write failed: {error}"
            raise
        else:
            attempt.is_written = True

    def discard(self, key: str) -> None:
        # In a read-only folder it has to stay. The error that led here is the one to report.
        with contextlib.suppress(Exception):
            self._store.discard(key)
