"""Finds which of several settings make a run fail."""

import bisect
from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")


def culprits_among(
    items: tuple[T, ...],
    failure: Callable[[tuple[T, ...]], str],
    known: Callable[[tuple[T, ...]], Mapping[T, str]] = lambda _: {},
) -> dict[T, str] | None:
    """The items without which the rest work, each with its failure. None if it fails with none.

    `failure` is empty for items that work. `known` may name culprits, which saves the search.
    """
    culprits: dict[T, str] = {}
    while failure(items):
        if not (found := known(items)):
            if failure(()):
                return None
            # The shortest failing prefix ends with a culprit, even one that needs an accomplice.
            prefixes = [items[:length] for length in range(len(items) + 1)]
            length = bisect.bisect(prefixes, False, lo=1, key=lambda part: bool(failure(part)))
            found = {items[length - 1]: failure(items[:length])}
        culprits |= found
        items = tuple(item for item in items if item not in found)
    return culprits
