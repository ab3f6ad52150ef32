"""What the files in a cache folder are called. The names are JAX's own.

    <program>-<digest>-cache    an entry, ours or stock JAX's
    <program>-<digest>-atime    when it was last used; only under a size cap
    .lockfile                   held by whoever evicts; only under a size cap

Version 1 of the layout had its files in a subfolder. They are still read, but no longer written.
"""

import hashlib
import re

LOCK = ".lockfile"
ENTRY_SUFFIX = "-cache"
ATIME_SUFFIX = "-atime"

OLD_FOLDER = "jaxlib-v1"
OLD_ENTRIES = f"{OLD_FOLDER}/entries"
OLD_DRAFTS = f"{OLD_FOLDER}/drafts"

_ENTRY = re.compile(r"([^/\\\n]*)-([0-9a-f]{64})-cache")
_OLD_ENTRY = re.compile(rf"{OLD_ENTRIES}/([\w.-]*)-([0-9a-f]{{64}})\.entry", re.ASCII)
_LONGEST_KEY_BYTES = 255 - len(ENTRY_SUFFIX)


def entry_name(key: str) -> str:
    """The key itself where a file system can hold it, which is nearly always."""
    is_plain = re.fullmatch(r"[\w.-]*-[0-9a-f]{64}", key)
    fits = is_plain and len(key.encode()) <= _LONGEST_KEY_BYTES
    return (key if fits else _made_plain(key)) + ENTRY_SUFFIX


def old_entry_name(key: str) -> str:
    fits = len(key) <= 160 and _OLD_ENTRY.fullmatch(f"{OLD_ENTRIES}/{key}.entry")
    return f"{OLD_ENTRIES}/{key if fits else _made_plain(key)}.entry"


def names_of(key: str) -> tuple[str, str]:
    """Where an entry of this key may be, as paths from the cache folder."""
    return entry_name(key), old_entry_name(key)


def parse(name: str) -> tuple[str, str] | None:
    """The program and the digest. None if this is no entry's name, and so not ours to touch."""
    match = _ENTRY.fullmatch(name) or _OLD_ENTRY.fullmatch(name)
    return (match[1], match[2]) if match else None


def is_old(name: str) -> bool:
    return "/" in name


def atime_name(name: str) -> str:
    return name.removesuffix(ENTRY_SUFFIX) + ATIME_SUFFIX


def _made_plain(key: str) -> str:
    program = re.sub(r"[^\w.-]", "_", key.rpartition("-")[0], flags=re.ASCII)[:80]
    return f"{program}-{hashlib.sha256(key.encode(errors='replace')).hexdigest()}"
