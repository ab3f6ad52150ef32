"""Where a checkout keeps its tool environment, and what that holds. Standard library only."""

import os
import platform
import re
import sys
from pathlib import Path
from typing import NamedTuple

from jaxwright import PACKAGE
from jaxwright.host.files import short_digest

TOOLS_MARKER, TOOLS_SEARCH_PATH = "complete", "search-path"  # Files in the folder.
_LAYOUT = "2"  # Checkouts at different commits may share a cache folder.
_REQUIREMENTS = PACKAGE.parents[1] / "build/requirements.txt"  # Only a checkout has it.


class Pin(NamedTuple):
    version: str
    lines: str  # Of the requirements file, with the hashes.


def pinned_tools() -> dict[str, Pin]:
    text = _REQUIREMENTS.read_text(encoding="utf-8")
    entries = re.finditer(r"(?m)^([\w.-]+)==([\w.+!-]+).*\n(?: .*\n)*", text)
    return {entry[1]: Pin(entry[2], entry[0]) for entry in entries}


def tools_folder(cache: Path) -> Path:
    """Return where the launcher keeps the tool environment for the running Python."""
    pins = _REQUIREMENTS.read_bytes() if _REQUIREMENTS.is_file() else b""
    # The nodes of a mixed cluster may share a home folder.
    python = os.path.realpath(sys.executable), sys.version, platform.machine()
    digest = short_digest(_LAYOUT, pins, *python)
    return cache / "tools" / f"python3.{sys.version_info.minor}-{digest}"
