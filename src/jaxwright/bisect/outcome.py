"""How one run of the user's command ended, and what that is taken to mean."""

import enum
import re
from collections.abc import Callable, Mapping
from dataclasses import field
from pathlib import Path

from jaxwright.frozen import frozen
from jaxwright.host.process import ProcessResult
from jaxwright.scratch import Failure

HANG, UNTESTABLE, NOT_INSTALLED = "a hang", "exit status 125", "no installable environment"


class Verdict(enum.StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"


@frozen
class Outcome:
    symptom: str = ""  # Empty if it passed. Two runs fail in the same way if these are equal.
    message: str = ""  # The lines of the output that say most about a failure.
    seconds: float = 0.0
    measurement: float | None = None
    matches: bool = True  # Whether the output has what --match describes.
    installed: Mapping[str, str] = field(default_factory=dict)  # The version of each package.
    log: str = ""

    @property
    def is_failure(self) -> bool:
        return self.symptom not in ("", UNTESTABLE, NOT_INSTALLED)

    @property
    def is_crash(self) -> bool:
        """A shell reports a signal as 128 and its number: here ILL, ABRT, BUS, FPE and SEGV."""
        return bool(re.fullmatch(r"SIG(?!KILL|TERM)\w+|exit status 13[24569]", self.symptom))

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.symptom, self.message]))


def symptom_of(result: ProcessResult, is_users: Callable[[str], bool]) -> str:
    if result.timed_out:
        return HANG
    if result.status < 0:
        return result.ending.rpartition(" ")[2]
    failure = Failure.of(result)
    if not failure.exception or result.status == 125:
        return f"exit status {result.status}" if result.status else ""
    # JAX has moved its exceptions between modules, and renamed this one.
    name = failure.exception.rpartition(".")[2].replace("XlaRuntimeError", "JaxRuntimeError")
    places = (f" at {Path(file).name}:{line}" for file, line in failure.frames if is_users(file))
    return name + next(places, "")
