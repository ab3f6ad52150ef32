"""Finds the path in JAX's repository that a diff means, whatever folders it was made in."""

import codecs
import os
from itertools import takewhile

_CODE = {"jax", "jaxlib", "jax_plugins"}
_TOPS = _CODE | {"tests", "docs", "examples", "benchmarks", "build", "ci", "third_party", ".github"}


def unquoted(text: bytes) -> str:
    """Git and diff quote an unusual name as C does."""
    if text.startswith(b'"') and text.endswith(b'"'):
        text = codecs.escape_decode(text[1:-1])[0]
    return os.fsdecode(text)


def in_repository(name: str, *, has_prefix: bool = True) -> str:
    """`name` may be a/jax/x.py, jax/x.py, or /home/me/jax/jax/x.py."""
    parts = _parts(name)
    root = _root(parts)
    return "/".join(parts[int(has_prefix and len(parts) > 1) if root is None else root :])


def of_pair(old: str, new: str) -> str:
    """Return the one file that `diff -u` was given two names for."""
    for name in (old, new) if new.startswith(old) else (new, old):
        if _root(_parts(name)) is not None:
            return in_repository(name)
    from_the_end = zip(reversed(_parts(old)), reversed(_parts(new)), strict=False)
    shared = [part for part, _ in takewhile(lambda pair: pair[0] == pair[1], from_the_end)][::-1]
    return "/".join(shared) if shared else in_repository(new)


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]


def _root(parts: list[str]) -> int | None:
    # A top-level folder with another inside it is rather the checkout, or a folder above that.
    found = [n for n, part in enumerate(parts[:-1]) if part in _TOPS and parts[n + 1] not in _TOPS]
    if found[:1] == [1] and parts[0] in ("a", "b"):
        return 1
    return next((n for n in found if parts[n] in _CODE), next(iter(found), None))
