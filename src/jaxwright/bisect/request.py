"""What the user asked `bisect` to do, checked before anything is downloaded."""

import os
import re
import sys
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host.abi import Python
from jaxwright.host.files import expand_home

BUILT_IN_MEASURES = ("time", "memory")


@frozen
class BisectRequest:
    command: tuple[str, ...]
    good: Version | None = None
    bad: Version | None = None
    requires: tuple[str, ...] = ()  # Lines of a requirements file.
    measure: str = ""
    match: str = ""
    every_release: bool = False
    timeout: float | None = None
    python: Python | None = None
    cuda_major: int | None = None
    jax_source: Path | None = None
    workaround_seconds: float = 120
    max_disk_gb: float = 10
    json: Path | None = None
    report: Path | None = None

    def __post_init__(self) -> None:
        if not self.command:
            raise UsageError(
                "bisect needs a command to run.",
                "Put it last, after two dashes: jaxwright bisect -- python my_script.py",
            )
        if self.good and self.good == self.bad and not self.every_release:
            raise UsageError(f"--good and --bad are both {self.good}.")
        if self.measure not in ("", *BUILT_IN_MEASURES) and not _groups(self.measure, "measure"):
            raise UsageError(
                f"--measure={self.measure} is not time, memory, or a pattern with a group.",
                "Put brackets around the number that the command prints: 'seconds=([0-9.]+)'",
            )
        _groups(self.match, "match")
        if self.measure == "memory" and sys.platform == "win32":
            raise UsageError("On Windows, print the memory use, and give --measure a pattern.")
        if self.measure and self.match:
            raise UsageError("--match describes a failure, so it cannot be used with --measure.")
        for name in ("timeout", "max_disk_gb"):
            if (value := getattr(self, name)) is not None and not 0 < value < 1e6:
                raise UsageError(f"--{name} must be above 0 and below a million, not {value:g}.")
        if not self.workaround_seconds >= 0:
            raise UsageError("--workaround_seconds cannot be negative.")
        for name, path in (("json", self.json), ("report", self.report)):
            if path and (path.is_dir() or not os.access(path.absolute().parent, os.W_OK)):
                raise UsageError(f"--{name}={path} is not a file that can be written.")
            if path and path.resolve() in {file.resolve() for file in self.named_files}:
                raise UsageError(f"--{name}={path} would overwrite a file that the command names.")

    @property
    def named_files(self) -> list[Path]:
        """The files that the command names, also as in `--config=FILE` or `FILE::test`."""
        words = (part for word in self.command for part in (word, *re.split(r"\s|=|::", word)))
        return [Path(word) for word in dict.fromkeys(words) if os.path.isfile(word)]  # noqa: PTH113


def version_of(text: str | None, flag: str) -> Version | None:
    try:
        return Version(text) if text else None
    except InvalidVersion:
        raise UsageError(f"{flag}={text} is not a version of JAX, such as 0.10.2.") from None


def requirement_line(text: str) -> str:
    """uv runs in another folder, so a path becomes absolute."""
    name, bracket, extras = text.partition("[")
    is_path = name.startswith((".", "~")) or name.endswith((".txt", ".whl")) or os.sep in name
    if is_path and (path := expand_home(name).resolve()).exists():
        return f"-r {path.as_uri()}" if path.suffix == ".txt" else path.as_uri() + bracket + extras
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or (is_path and not requirement.url):
        raise UsageError(f"--requires={text} is neither a requirement nor a path that exists.")
    if requirement.name.lower() in ("jax", "jaxlib"):
        raise UsageError(f"--requires={text} is not needed: bisect chooses jax and jaxlib.")
    return str(requirement)


def _groups(pattern: str, flag: str) -> int:
    try:
        return re.compile(pattern).groups
    except re.error as error:
        raise UsageError(f"--{flag}={pattern} is not a regular expression: {error}.") from None
