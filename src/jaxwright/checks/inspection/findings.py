"""A finding, and the steps that mend it. Steps are data, so that equal ones are advised once."""

import os
import re
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from jaxwright.checks.inspection.installation import Package
from jaxwright.checks.report import Verdict
from jaxwright.frozen import frozen


@frozen
class Install:
    requirement: str


@frozen
class Uninstall:
    package: Package


@frozen
class Reinstall:
    """Only for a package whose files are, or are about to be, wrong."""

    package: Package
    changed: tuple[Path, ...] = field(default=(), compare=False)  # Not those that are missing.


@frozen
class SetAside:
    """Moves files and folders to where no import finds them."""

    folder: Path
    names: tuple[str, ...]


@frozen
class SetVariable:
    variable: str
    value: str = ""  # Empty unsets it.

    def value_in(self, environ: Mapping[str, str]) -> str:
        return self.value


@frozen
class DropEntry:
    variable: str
    entry: str

    def value_in(self, environ: Mapping[str, str]) -> str:
        return os.pathsep.join(e for e in entries_of(environ, self.variable) if e != self.entry)


@frozen
class PrependEntry:
    variable: str
    entry: str

    def value_in(self, environ: Mapping[str, str]) -> str:
        return os.pathsep.join(dict.fromkeys([self.entry, *entries_of(environ, self.variable)]))


@frozen
class Command:
    line: str


PackageStep = Install | Uninstall | Reinstall
VariableStep = SetVariable | DropEntry | PrependEntry
Step = PackageStep | VariableStep | SetAside | Command


class Finding(Verdict):
    """What only a person can do is said in `detail`, so that a fix is always a command."""

    def __init__(self, detail: str, *steps: Step, is_failure: bool = True) -> None:
        super().__init__(detail)
        self.status = "fail" if is_failure else "warn"
        self.steps = steps


class Unexplained(Finding):
    """Nothing on disk or in the machine is to blame, so other versions may help."""


def entries_of(environ: Mapping[str, str], variable: str) -> list[str]:
    if variable == "LD_PRELOAD":
        return re.findall("[^ :]+", environ.get(variable, ""))
    return value.split(os.pathsep) if (value := environ.get(variable)) else []


def changed(environ: Mapping[str, str], *steps: VariableStep) -> dict[str, str]:
    """The variables as they are after these steps."""
    result = dict(environ)
    for step in steps:
        result[step.variable] = step.value_in(result)
        if not result[step.variable]:
            del result[step.variable]
    return result


def unused_name(path: Path, suffix: str) -> Path:
    """A place beside `path` where nothing would be overwritten."""
    found, number = Path(f"{path}{suffix}"), 1
    while os.path.lexists(found):
        number += 1
        found = Path(f"{path}{suffix}{number}")
    return found
