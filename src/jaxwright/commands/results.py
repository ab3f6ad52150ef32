"""What the functions of `jaxwright.api` return."""

from pathlib import Path

from jaxwright.checks.report import Report
from jaxwright.frozen import frozen


@frozen
class PlannedWheel:
    """A wheel that a build would make."""

    name: str
    python: str | None  #: Such as "3.12", or None if it suits any.
    origin: str  #: Of its base: "release", "nightly", "file" or "source", or else "none".
    reason: str  #: What decided the origin, when there was a choice.


@frozen
class Plan:
    """What a build would do."""

    wheels: tuple[PlannedWheel, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    text: str  #: What `--dry_run` prints.


@frozen
class Wheel:
    """A wheel that was made."""

    path: Path  #: With `editable`, its folder.
    name: str
    version: str
    sha256: str
    origin: str  #: As for `PlannedWheel`.
    reason: str


@frozen
class BuildResult:
    """What a build made."""

    wheels: tuple[Wheel, ...]  #: Empty with `dry_run` or `configure_only`.
    report: Report | None  #: Of the checks, if any were run.
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
