"""What a search established. It is the result of `api.bisect`, and the JSON file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from jaxwright.bisect.outcome import Verdict
from jaxwright.frozen import frozen
from jaxwright.host.files import dump_document

SCHEMA = 1


@frozen
class Run:
    """One run of the command."""

    build: str
    installed: Mapping[str, str]  # The version of each package. It is empty for a folder or URL.
    settings: Mapping[str, str]  # The variables that were tried as a workaround.
    verdict: Verdict
    symptom: str | None
    measurement: float | None
    seconds: float
    log: str  # The end of the output.


@dataclass
class Findings:
    """A value that was not established is None."""

    python: str
    last_good: str | None = None
    first_bad: str | None = None
    suspects: list[str] | None = None  # If skips hide the first bad release, it is one of these.
    fixed_in: str | None = None
    component: str | None = None
    commit: str | None = None
    diagnosed: str | None = None  # The bad release that `workarounds` and `stack` are about.
    workarounds: list[dict[str, str]] | None = None
    requirement: str | None = None
    stack: list[str] | None = None
    summary: list[str] = field(default_factory=list)  # All of this in sentences.
    report: Path | None = None  # The Markdown file.
    runs: list[Run] = field(default_factory=list)

    def dumps(self) -> str:
        return dump_document(SCHEMA, asdict(self) | {"report": self.report and str(self.report)})
