"""A cache key is a digest of named parts, each a set of named items.

| part | items |
|---|---|
| computation | the program, without source locations |
| compile options | all but dump options and cache paths |
| backend | its version and devices; the CPU's features, or the CUDA tools and libraries |
| flags | XLA's, from the environment, a flag file and argv |
| compression, custom hook | as JAX gives them |
| libraries | the contents of jaxlib's native libraries, and of the backend's plugin |
| JAX's key | only with key code or on a platform that we have not tested |
"""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

from ._entry import Description

logger = logging.getLogger(__name__)

Parts = Mapping[str, Mapping[str, str]]

_VERSION = 1
_LONGEST_VALUE = 1000


class Key(NamedTuple):
    #: `<program>-<digest>`, as JAX's are.
    text: str
    parts: Parts
    #: If not empty, why no entry may be stored under this key.
    obstacle: str = ""

    def describe(self) -> Description:
        """The parts, cut down for people and for storage."""
        return {
            name: {item: _shorten(value) for item, value in part.items()}
            for name, part in self.parts.items()
        }


def make_key(program: str, parts: Parts, obstacle: str = "") -> Key:
    key = Key(f"{program}-{_digest([_VERSION, parts])}", parts, obstacle)
    if logger.isEnabledFor(logging.DEBUG):
        for name, items in key.describe().items():
            logger.debug("%s: %s: %s %s", program, name, _digest(parts[name]), items)
        logger.debug("%s: key: %s", program, key.text)
    return key


def _digest(value: object) -> str:
    # JSON keeps the items apart: no two sets of them run together into the same bytes.
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _shorten(value: str) -> str:
    if len(value) > _LONGEST_VALUE:
        return f"{value[:100]}... #{_digest(value)[:10]}"
    return re.sub(r"\b([0-9a-f]{10})[0-9a-f]{54}\b", r"\1", value)
