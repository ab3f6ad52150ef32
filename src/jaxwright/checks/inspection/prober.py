"""Runs probes in child processes, so that a crash or a hang is one answer among others."""

import json
import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from jaxwright.checks.report import CheckFailed, CheckSkipped, Verdict
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.host import process
from jaxwright.host.context import Context
from jaxwright.scratch import Failure, isolating_variables

#: "module.function" in the probes package, and then its arguments.
Call = tuple[Any, ...]

PROBES = Path(__file__).with_name("probes")

_LONGEST_TIMEOUT = 10**6  # A timer cannot wait for ever.


def seconds_in(timeout: object, default: float) -> float:
    """Reads --timeout."""
    try:
        seconds = default if timeout is None else float(str(timeout))
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise UsageError(f"--timeout={timeout} is not a number of seconds above 0, such as 300.")
    return min(seconds, _LONGEST_TIMEOUT)


def is_jax_setting(variable: str) -> bool:
    """Whether it would change what a probe means."""
    is_harmless = variable == "JAX_SKIP_CUDA_CONSTRAINTS_CHECK"
    return variable.startswith(("JAX_", "JAXLIB_")) and not is_harmless


class Crashed(CheckFailed):
    """The process died."""


class TimedOut(CheckFailed):
    """The process hung, or the machine was busy."""


@frozen
class Answer:
    returned: Any = None
    verdict: Verdict | None = None
    output: str = ""  # The end of all that its process printed.
    files: Sequence[str] = ()  # The stack at a failure, innermost first.

    def value(self) -> Any:
        if self.verdict:
            raise self.verdict
        return self.returned


@frozen
class Prober:
    context: Context  # With the variables that probes may see.
    python: Sequence[str | Path]  # With its options.
    scratch: Path
    timeout: float  # For each process.
    settings: Mapping[str, str] = field(default_factory=dict)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def ask(self, *call: Any, env: Mapping[str, str] = {}, first: Call | None = None) -> Any:
        """What one probe returns, in a process of its own."""
        return self.ask_each([call], env=env, first=first)[0].value()

    def ask_each(
        self, calls: Sequence[Call], *, env: Mapping[str, str] = {}, first: Call | None = None
    ) -> list[Answer]:
        """Shares one process, and starts another after a crash.

        `first` opens each process. If it fails, its failure is the answer to every call.
        """
        answers: list[Answer] = []
        while remaining := list(calls[len(answers) :]):
            given = self._run([first, *remaining] if first else remaining, env)
            if first and (opening := given.pop(0)).verdict:
                given = [opening] * len(remaining)
            if isinstance(given[-1].verdict, TimedOut):  # Each further call might wait as long.
                given += [given[-1]] * (len(remaining) - len(given))
            answers += given
        return answers

    def _run(self, calls: Sequence[Call], env: Mapping[str, str]) -> list[Answer]:
        """At least one answer."""
        folder = self.new_folder()
        settings = {
            **isolating_variables(self.scratch),
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            # Never left to JAX, which would take hold of every accelerator.
            "JAX_PLATFORMS": "cpu",
            **self.settings,
            **env,
        }
        (folder / "calls.json").write_text(json.dumps(calls))
        self.context.console.detail(f"Probing: {', '.join(call[0] for call in calls)}")
        command = [*self.python, PROBES / "__main__.py", folder]
        result = self.context.run(command, cwd=folder, env=settings, timeout=self.timeout)

        file = folder / "answers.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        answers = [_answer(json.loads(line), result.output) for line in lines]
        if result.status or len(answers) < len(calls):
            when = " on its way out" if len(answers) == len(calls) else ""
            answers[len(calls) - 1 :] = []
            answers.append(death_of(result, self.timeout, when))
        return answers


def _answer(fields: Mapping[str, Any], output: str) -> Answer:
    if "error" in fields:
        return Answer(None, CheckFailed(fields["error"]), output, fields["files"])
    if "skip" in fields:
        return Answer(None, CheckSkipped(fields["skip"]), output)
    return Answer(fields["value"], None, output)


def death_of(result: process.ProcessResult, timeout: float, when: str = "") -> Answer:
    """The answer of a process that ended without giving one."""
    if result.timed_out:
        detail = f"Python did not finish in {timeout:g} s. Try --timeout={timeout * 5:g}."
        return Answer(None, TimedOut(detail), result.output)
    failure = replace(Failure.of(result), ending=f"Python {result.ending}{when}")
    files = [file for file, _ in failure.frames if file.startswith("/")]
    return Answer(None, Crashed(str(failure)), result.output, files)
