"""Hashes large files, and remembers the answers so that only a first start pays."""

import contextlib
import hashlib
import os
import sys
import time
from pathlib import Path

# File times advance in ticks. A second write within the same tick would go unnoticed.
_SETTLED_NS = 2_000_000_000
# Below this, hashing is as quick as looking the answer up.
_WORTH_REMEMBERING = 1 << 20

# For a process that asks at each compile, and may have no home folder to leave notes in.
_known: dict[str, str] = {}


def file_digest(path: Path) -> str:
    """The SHA-256 of the file's contents."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        # No program can set ctime, so it also shows an edit that puts the size and mtime back.
        # Windows gives the time of creation instead.
        changed_ns = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
        signature = f"{status.st_dev} {status.st_ino} {status.st_size} {changed_ns}"
        if digest := _known.get(signature):
            return digest
        note = _note_for(path) if status.st_size >= _WORTH_REMEMBERING else None
        if note and (digest := _recall(note, signature)):
            _known[signature] = digest
            return digest
        settled = time.time_ns() - changed_ns > _SETTLED_NS
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if settled:
        _known[signature] = digest
    if note and settled:
        # No rename is needed: a torn note does not parse, and is then written again.
        with contextlib.suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(f"{signature} {digest}\n")
    return digest


def _note_for(path: Path) -> Path | None:
    try:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    except RuntimeError:  # No home folder.
        return None
    return cache / "jaxlib" / "digests-v1" / hashlib.sha256(os.fsencode(path)).hexdigest()


def _recall(note: Path, signature: str) -> str | None:
    try:
        noted, _, digest = note.read_text().rpartition(" ")
    except (OSError, ValueError):
        return None
    return digest[:64] if noted == signature and digest[64:] == "\n" else None
