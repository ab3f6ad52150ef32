"""Asks a PJRT library for its API version, in a child process."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from jaxwright.errors import UsageError
from jaxwright.host import process
from jaxwright.host.context import Context
from jaxwright.wheel import describe_pjrt

_TIMEOUT = 60


class ApiVersion(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


def api_version(context: Context, library: Path) -> ApiVersion:
    """Raises UsageError if the library does not load, crashes, or is no plugin."""
    answers = []

    def on_line(line: str) -> bool:
        if line.startswith(('{"error": ', '{"major": ')):
            answers.append(json.loads(line))
        return False

    # Through a link, $ORIGIN would be the link's folder.
    command: process.Command = [sys.executable, "-IBS", describe_pjrt.__file__, library.resolve()]
    result = context.run(command, timeout=_TIMEOUT, on_line=on_line)
    if not answers:
        raise UsageError(
            f"{library} fails on loading: Python {result.ending}.", result.last_lines(5)
        )
    if "error" in answers[-1]:
        raise UsageError(f"{library} {answers[-1]['error']}.")
    return ApiVersion(**answers[-1])
