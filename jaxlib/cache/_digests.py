"""Hashes files, and remembers the answers so that only a first start pays."""

import contextlib
import hashlib
import mmap
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ._notes import notes_home

# File times advance in ticks. A second write within the same tick would go unnoticed.
_SETTLED_NS = 2_000_000_000
# Below this, hashing is as quick as looking the answer up.
_WORTH_A_NOTE = 1 << 16

#: Signature -> digest, for a process that asks at each compile.
_known: dict[str, str] = {}


def file_digest(path: str | Path) -> str:
    """The SHA-256 of the file's contents."""
    return file_digests([os.fspath(path)])[0]


def file_digests(paths: Sequence[str]) -> list[str]:
    """For files that are always asked for together, and so share one note."""
    statuses = [os.stat(path) for path in paths]  # noqa: PTH116 - start-up counts each 0.1 ms.
    signatures = list(map(_signature, statuses))
    note = None
    if not _known.keys() >= set(signatures) and sum(s.st_size for s in statuses) >= _WORTH_A_NOTE:
        note = _note_for(min(paths))
        _known.update(_recall(note))
    is_news = not _known.keys() >= set(signatures)
    digests = [_known.get(s) or _hash(path) for path, s in zip(paths, signatures, strict=True)]
    lines = [
        f"{signature} {_known[signature]}\n" for signature in signatures if signature in _known
    ]
    if note and is_news and lines:
        _remember(note, "".join(lines))
    return digests


def file_holds(path: Path, text: bytes) -> bool:
    """Whether the text is anywhere in the file."""
    digest = file_digest(path)
    note = _note_for(f"{digest} {text.hex()}")
    if (answer := _recall(note).get(digest)) is None:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            answer = str(data.find(text) >= 0)
        if note:
            _remember(note, f"{digest} {answer}\n")
    return answer == "True"


def _remember(note: Path, lines: str) -> None:
    # No rename is needed: a note that is torn, or mixed with another, fails its own checksum.
    with contextlib.suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_bytes(_sealed(lines.encode()))


def _hash(path: str) -> str:
    with Path(path).open("rb") as file:
        status = os.fstat(file.fileno())
        is_settled = time.time_ns() - _changed_ns(status) > _SETTLED_NS
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if is_settled:
        _known[_signature(status)] = digest
    return digest


def _signature(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{_changed_ns(status)}"


def _changed_ns(status: os.stat_result) -> int:
    # No program can set ctime, so it also shows an edit that puts the size and mtime back.
    # Windows gives the time of creation in its place.
    return status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns


def _note_for(path: str) -> Path | None:
    try:
        return notes_home() / "digests-v2" / hashlib.sha256(os.fsencode(path)).hexdigest()
    except OSError:
        return None


def _sealed(lines: bytes) -> bytes:
    return lines + hashlib.sha256(lines).hexdigest().encode()


def _recall(note: Path | None) -> dict[str, str]:
    try:
        content = note.read_bytes() if note else b""
    except OSError:
        return {}
    words = content[:-64].decode().split() if content == _sealed(content[:-64]) else []
    return dict(zip(words[::2], words[1::2], strict=True))
