"""Saves a report where `--json` and `--junit` ask."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from jaxwright.checks.report import Report
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.files import write_if_changed


@frozen
class ReportFiles:
    command: str
    json: Path | None
    junit: Path | None

    def __post_init__(self) -> None:
        for path in (self.json, self.junit):
            if path and path.is_dir():
                raise UsageError(f"{path} is a folder. Name the file to write.")
        if self.json and self.json == self.junit and _stream(self.json) is None:
            raise UsageError(f"--json and --junit both name {self.json}.")

    def save(self, report: Report, more: Mapping[str, object] = {}) -> Report:
        if self.json:
            _write(self.json, report.to_json(more))
        if self.junit:
            _write(self.junit, report.to_junit(f"jaxwright {self.command}"))
        return report


def _stream(path: Path) -> int | Path | None:
    """Return what to write into, if `path` is not a plain file that may be replaced.

    /dev/stdout leads to whatever the shell redirected it to, such as a log that must be kept.
    """
    named = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]+)", str(path))
    for descriptor in [int(named[1])] if named else [1, 2]:
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return path if path.exists() and not path.is_file() else None


def _write(path: Path, text: str) -> None:
    if (stream := _stream(path)) is None:
        write_if_changed(path.resolve(), text.encode())
        return
    with open(stream, "wb", closefd=isinstance(stream, Path)) as file:
        file.write(text.encode())
