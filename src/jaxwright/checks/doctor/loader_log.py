"""What glibc's loader writes under LD_DEBUG=libs: the only true account of what loads, and why."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

_LINE = re.compile(r"\s*\d+:\s+(find library=|trying file=|calling init: )(.+)")


@dataclass
class LoaderLog:
    #: For each name that was searched for, the last file tried. A search stops at its first find,
    #: so this holds even libraries that then failed to load.
    tried: dict[str, str] = field(default_factory=dict)
    #: Every library that loaded, by the name of its file.
    loaded: dict[str, str] = field(default_factory=dict)


def parse(lines: Iterable[str]) -> LoaderLog:
    log, sought = LoaderLog(), ""
    for match in filter(None, map(_LINE.match, lines)):
        if match[1] == "find library=":
            sought = match[2].partition(" [")[0]
        elif match[1] == "calling init: ":
            log.loaded.setdefault(PurePosixPath(match[2]).name, match[2])
        elif sought:
            log.tried[sought] = match[2]
    return log
