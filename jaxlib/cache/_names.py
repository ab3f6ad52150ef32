"""What the files in a cache folder are called. The names are JAX's own.

<program>-<digest>-cache    an entry, ours or stock JAX's
<program>-<digest>-atime    when it was last used; only under a size cap
.lockfile                   held by whoever evicts; only under a size cap
"""

import hashlib
import re

LOCK = ".lockfile"
ENTRY_SUFFIX = "-cache"
ATIME_SUFFIX = "-atime"

_ENTRY = re.compile(r"([^/\\\n]*)-([0-9a-f]{64})-cache")
_LONGEST_KEY_BYTES = 255 - len(ENTRY_SUFFIX)


def entry_name(key: str) -> str:
    """The key itself where a file system can hold it, which is nearly always."""
    is_plain = re.fullmatch(r"[\w.-]*-[0-9a-f]{64}", key)
    fits = is_plain and len(key.encode()) <= _LONGEST_KEY_BYTES
    return (key if fits else _made_plain(key)) + ENTRY_SUFFIX


def parse(name: str) -> tuple[str, str] | None:
    """The program and the digest. None if this is no entry's name, and so not ours to touch."""
    match = _ENTRY.fullmatch(name)
    return (match[1], match[2]) if match else None


def atime_name(name: str) -> str:
    return name.removesuffix(ENTRY_SUFFIX) + ATIME_SUFFIX


def _made_plain(key: str) -> str:
    program = re.sub(r"[^\w.-]", "_", key.rpartition("-")[0], flags=re.ASCII)[:80]
    return f"{program}-{hashlib.sha256(key.encode(errors='replace')).hexdigest()}"
