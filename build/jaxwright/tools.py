"""The Python that runs Bazel's packaging actions, and the tools that it must have."""

import contextlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxwright import describe_python, process
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.files import short_digest
from jaxwright.wheel.tags import Python

PACKAGING_TOOLS = ("auditwheel", "build", "packaging", "pyelftools", "setuptools", "wheel")


@dataclass(frozen=True)
class ToolPython:
    executable: Path
    python: Python
    digest: str  # Changes when the interpreter or a tool does.

    @classmethod
    def find(cls, console: Console, supplied: str | None) -> "ToolPython":
        """The interpreter that `--python_bin_path` names, or else the running one."""
        if supplied:
            executable = executable_named(supplied, "--python_bin_path")
            facts = describe(console, executable, *PACKAGING_TOOLS)
        else:
            executable = Path(os.environ.get("JAXWRIGHT_PLANNED_PYTHON", sys.executable))
            facts = describe_python.describe(PACKAGING_TOOLS)

        python = Python.described_by(facts)
        if python.minor < 11:
            raise UsageError(f"{executable} is Python {python}; the tools need 3.11 or later.")
        if missing := [name for name, version in facts["packages"].items() if version is None]:
            hint = f"Run: {shlex.join([str(executable), '-m', 'pip', 'install', *missing])}"
            if supplied:
                hint += f"\nOr pass --python_version={python} instead, to use our own tools."
            raise UsageError(f"{executable} lacks {', '.join(missing)}.", hint)
        return cls(executable, python, short_digest(json.dumps(facts)))


def executable_named(name: str, flag: str) -> Path:
    """Links are not followed: a virtual environment's python is one."""
    found = shutil.which(Path(name).expanduser() if name.startswith("~") else name)
    if found is None:
        raise UsageError(f"{flag}={name} is not an executable file.")
    return Path(found).absolute()


def describe(console: Console, executable: Path, *packages: str) -> describe_python.Facts:
    facts: describe_python.Facts = ask(console, executable, ["-I"], packages, "minor")
    return facts


def ask(
    console: Console, executable: Path, options: Sequence[str], arguments: Sequence[str], key: str
) -> Any:
    command = [str(executable), "-B", *options, describe_python.__file__, *arguments]
    with contextlib.suppress(OSError):
        # A .pth file or a sitecustomize may print too.
        for line in reversed(process.run(console, command, timeout=60).output.splitlines()):
            with contextlib.suppress(ValueError):
                if isinstance(facts := json.loads(line), dict) and key in facts:
                    return facts
    raise UsageError(f"{executable} is not a working Python, version 3.8 or later.")
